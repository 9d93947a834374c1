# From 64 environments on: fewer and larger updates, from a high rate that falls.
match: {algo: [ppo], env: [CartPole-v1], env.count: [64, "6[5-9]", "[7-9]?", "???*"], algo.lr_schedule: [linear]}
eval:
  every: ${for_envs:10_240,160}
algo:
  rollout_steps: ${for_envs:2048,32}
  batch_size: ${for_envs:256,4}
  lr: 3.0e-3
  lr_horizon: ${for_envs:1_000_000,800}
  value_clip: null
