# The environment's own reward.
class: env
