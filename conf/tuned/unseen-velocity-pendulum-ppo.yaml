match: {algo: [ppo], env: [Pendulum-v1], env.wrappers: "*Hide*"}
total_steps: 200_000
env: {count: 16}
eval: {every: 50_000, episodes: 30}
algo:
  rollout_steps: ${whole_rounds:${for_envs:1024,16}}
  batch_size: 256
  lr: 1.0e-3
  lr_horizon: 200_000
  gamma: 0.95
  gae_lambda: 0.9
  log_std: -0.7
  activation: relu
  value_clip: null
network:
  gru: {size: 32}
