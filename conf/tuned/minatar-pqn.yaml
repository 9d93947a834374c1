# The authors', over half their 10 million steps.
match: {algo: [pqn], env: [MinAtar/*]}
total_steps: 5_000_000
env: {count: 128}
eval: {every: 250_000}
algo:
  epochs: 2
  batch_size: ${for_envs:128,1}
  lr_horizon: 5_000_000
  hidden: [128]
  exploration: {decay_steps: 500_000}
