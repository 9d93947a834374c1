# @package _global_
# Deep Q-learning from demonstrations (Hester et al. 2018). More options: dqn.yaml.
defaults:
  - dqn
  - override /buffer: prioritized
  - _self_

algo:
  class: dqfd
  warmup_steps: 0         # the pre-trained policy acts from the start
  pretrain_updates: 10_000  # updates on the demonstrations alone, before step 0
  n_step_weight: 1.0      # weight of the n-step loss (lambda 1)
  margin_weight: 1.0      # weight of the large-margin loss (lambda 2)
  l2_weight: 1.0e-5       # weight of the squared parameters (lambda 3)
  margin: 0.8             # how far the demonstrated action must lead
  exploration:            # epsilon stays at 0.01
    schedule: constant
    start: 0.01

buffer:
  n_step: 10
  alpha: 0.4
  beta: 0.6
  eps: 0.001
  demo_eps: 1.0
