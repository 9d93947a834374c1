# @package _global_
# Parallelised Q-network (Gallici et al. 2025), sized for vector observations. More options: _common.yaml.
defaults:
  - override /buffer: rollout
  - _self_

# From 32 environments on, a rollout has 32 steps of each, in 8 minibatches, and from 125 on a run has 250 rollouts.
total_steps: ${for_envs:1_000_000,8000}
algo:
  class: pqn
  actions: discrete
  rollout_steps: ${whole_rounds:${for_envs:1024,32}}  # steps, over all environments, that are collected, learned from and dropped
  epochs: 4                 # passes over them
  batch_size: ${for_envs:128,4}  # rows in each update
  lr: 5.0e-4                # learning rate ...
  lr_schedule: linear       # ... which is constant, or falls to 0 along a line or a half cosine ...
  lr_horizon: ${for_envs:1_000_000,8000}  # ... over this many steps, whatever total_steps is; null keeps it constant
  rectify: true             # warms the rate up, as RAdam does
  max_grad_norm: 10.0
  gamma: 0.99               # discount
  q_lambda: 0.65            # how far returns look ahead
  hidden: [128, 128]        # widths of the hidden layers
  activation: relu          # relu, elu, tanh, silu, gelu or mish
  layer_norm: true          # of convolutions too. It stands in for a target network
  warmup_steps: 0
  exploration:              # epsilon, the chance of a random action
    schedule: linear        # constant, linear or exponential
    start: 1.0              # its value at step 0, and throughout if constant
    end: 0.05               # its final value
    decay_steps: ${for_envs:200_000,1600}  # linear: steps to reach the end; exponential: the time constant

env:
  count: 32
eval:
  every: ${for_envs:20_480,160}
