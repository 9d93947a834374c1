# A block with a skip connection for each of the algorithm's hidden widths.
class: residual
expansion: 1              # a block's inner layer is this many times its width
