match: {algo: [ppo], env: [popgym-RepeatPrevious*]}
total_steps: 100_000
env: {count: 32, normalize_obs: false}
eval: {every: 25_000}
algo:
  batch_size: 256
  epochs: 4
  lr: 3.0e-3
  lr_horizon: 200_000
  gamma: 0.9
  gae_lambda: 0.5
  value_clip: null
network:
  gru: {size: 32, previous_action: false}
