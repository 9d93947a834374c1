# After Obando-Ceron and Castro (2021).
match: {algo: [c51, qr_dqn, munchausen_dqn, rainbow], env: [MinAtar/*]}
total_steps: 10_000_000
algo:
  hidden: [128]
  batch_size: 32
  eps: 3.125e-4
  updates_per_step: 0.25
  target_every: 250
  exploration: {end: 0.01, decay_steps: 250_000}
buffer:
  uniform: {capacity: 100_000}
  prioritized: {capacity: 100_000}
