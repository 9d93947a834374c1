# @package _global_
# Discriminator-actor-critic (Kostrikov et al. 2019): TD3 on a reward learned from demonstrations.
# More options: td3.yaml and reward/adversarial.yaml.
defaults:
  - td3
  - override /reward: adversarial
  - _self_

algo:
  name: dac
  lr: 1.0e-3              # learning rate
  batch_size: 100         # rows in each update
  warmup_steps: 1000      # steps of random actions at the start
  actor_starts: 1000      # updates before the actor's first
  actor_lr_decay: 0.5     # multiplies the actor's learning rate every lr_decay_every steps
  actor_max_grad_norm: 40.0  # clips the actor's gradient to this norm
