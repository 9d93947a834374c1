# Solves 50 bits as well as 15. The one layer of 256 of Andrychowicz et al. (2017) needs over a million steps for 50.
match: {algo: [dqn], env: [BitFlip-v0]}
total_steps: 30_000
eval: {episodes: 100}
env: {normalize_obs: bounds}
algo:
  lr: 5.0e-4
  batch_size: 128
  hidden: [512]
  dueling: true
  value_loss: mse
  updates_per_step: 0.125
  tau: 0.05
  target_every: 1
  exploration: {start: 0.9, end: 0.1, decay_steps: 300_000}  # random walks reach the distant goals
buffer:
  her: {clip_targets: true}
