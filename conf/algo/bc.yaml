# @package _global_
# Behaviour cloning: squared error for continuous actions, cross-entropy for discrete ones. More options: _common.yaml.
algo:
  class: bc
  actions: any
  offline_steps: all
  lr: 3.0e-4                # learning rate
  batch_size: 256           # rows in each update
  hidden: [256, 256]        # widths of the hidden layers
  activation: relu          # relu, elu, tanh, silu, gelu or mish
  gamma: 0.99               # has no effect
  warmup_steps: 0
env:
  normalize_obs: dataset
