# @package _global_
# Data-efficient Rainbow (van Hasselt et al. 2019). On Atari it has its own encoder. More options: rainbow.yaml.
defaults:
  - rainbow
  - _self_

total_steps: 100_000
algo:
  name: der
  lr: 1.0e-4
  eps: 1.5e-4
  batch_size: 32
  hidden: [256]
  warmup_steps: 1600
  target_every: 2000

buffer:
  n_step: 20
  beta_steps: 100_000
