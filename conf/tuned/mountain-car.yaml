match: {algo: [dqn], env: [MountainCar-v0]}
total_steps: 100_000
env: {normalize_obs: bounds}  # the velocity is a tenth of the position in size; unscaled, nothing is learned
algo:
  lr: 1.0e-3
  batch_size: 128
  hidden: [64, 64]
  updates_per_step: 0.25
  target_every: 100
  exploration: {decay_steps: 10_000}
buffer:
  uniform: {n_step: 4}
  prioritized: {n_step: 4}
