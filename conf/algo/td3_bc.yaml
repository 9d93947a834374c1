# @package _global_
# TD3+BC (Fujimoto and Gu 2021). More options: td3.yaml.
defaults:
  - td3
  - _self_

algo:
  class: td3_bc
  offline_steps: all
  warmup_steps: 0
  q_weight: 2.5             # of the value against the cloning loss, once divided by its mean size (alpha)
env:
  normalize_obs: dataset
