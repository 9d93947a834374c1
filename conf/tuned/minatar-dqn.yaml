# Young and Tian (2019).
match: {algo: [dqn], env: [MinAtar/*]}
total_steps: 5_000_000
algo:
  hidden: [128]
  batch_size: 32
  double: false
  warmup_steps: 5000
  target_every: 1000
  optimizer: centered_rmsprop
  exploration: {end: 0.1, decay_steps: 105_000}  # 100,000 after the warm-up
buffer:
  uniform: {capacity: 100_000}
  prioritized: {capacity: 100_000}
