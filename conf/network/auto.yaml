# The algorithm's own networks.
class: auto
