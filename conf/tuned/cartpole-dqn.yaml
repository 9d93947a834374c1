match: {algo: [dqn], env: [CartPole-v1]}
total_steps: 50_000
eval: {every: 2500}
algo:
  lr: 1.0e-3
  lr_decay: 0.5
  lr_decay_every: 10_000
  hidden: [64, 64]
  batch_size: 128
  target_every: 100
  exploration: {decay_steps: 10_000}
buffer:
  uniform: {n_step: 3}
  prioritized: {n_step: 3}
