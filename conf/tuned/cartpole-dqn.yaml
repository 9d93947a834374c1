match: {algo: [dqn], env: [CartPole-v1]}
total_steps: 50_000
eval: {every: 2500}
env: {normalize_obs: true}  # unscaled, some seeds never learn to stop the cart's slow drift
algo:
  lr: 1.0e-3
  lr_decay: 0.5
  lr_decay_every: 15_000
  hidden: [64, 64]
  dueling: true
  batch_size: 128
  value_loss: mse
  updates_per_step: 0.25
  target_every: 50
  exploration: {end: 0.2, decay_steps: 10_000}  # a good policy must go on seeing failures
buffer:
  uniform: {n_step: 6}
  prioritized: {n_step: 6}
