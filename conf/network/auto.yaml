# The algorithm's own networks, behind convolutions where there are images.
class: auto
