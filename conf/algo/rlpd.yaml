# @package _global_
# RL with prior data (Ball et al. 2023): REDQ with layer norm, and half of each batch from demos.path.
# More options: redq.yaml.
defaults:
  - redq
  - _self_

total_steps: 250_000
algo:
  name: rlpd
  critic_layer_norm: true
  entropy_per_dimension: -0.5
  temperature_loss: linear
buffer:
  demo_share: 0.5
