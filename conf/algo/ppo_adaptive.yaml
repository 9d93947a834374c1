# @package _global_
# PPO as the robot libraries run it (rsl_rl, at Isaac Lab's ANYmal-C settings). More options: ppo.yaml.
defaults:
  - ppo
  - _self_

# From 64 environments on, a rollout has 24 steps of each, in 4 minibatches, and a run has 1,500 rollouts.
# In rsl_rl's names, rollout_steps is num_envs x num_steps_per_env, batch_size is that / num_mini_batches, total_steps
# is that x max_iterations, and clip and value_clip are both clip_param. None of these follows another.
total_steps: ${for_envs:2_304_000,36_000}
algo:
  name: ppo_adaptive
  rollout_steps: ${whole_rounds:${for_envs:1536,24}}
  batch_size: ${for_envs:384,6}
  epochs: 5
  lr: 1.0e-3
  lr_schedule: constant
  lr_horizon: null
  desired_kl: 0.01
  eps: 1.0e-8
  max_grad_norm: 1.0
  clip_apart: true
  hidden: [512, 256, 128]
  activation: elu
  value_weight: 1.0
  entropy_weight: 0.005
  normalize_advantage: rollout
  normalize_reward: false
eval:
  every: ${for_envs:76_800,1200}
