# Linear layers with an activation between them.
class: mlp
