# Linear layers with an activation between them. Images are flattened.
class: mlp
