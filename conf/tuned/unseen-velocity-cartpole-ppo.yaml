match: {algo: [ppo], env: [CartPole-v1], env.wrappers: "*Hide*"}
total_steps: 100_000
env: {count: 8}
eval: {every: 20_000}
algo:
  rollout_steps: ${whole_rounds:${for_envs:512,16}}
  batch_size: 256
  lr: 2.0e-3
  lr_horizon: 100_000
  gae_lambda: 0.9
  hidden: [64]
  activation: relu
  value_clip: null
network:
  gru: {size: 32}
