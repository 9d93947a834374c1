match: {algo: [discrete_sac], env: [CartPole-v1]}
algo:
  tau: 0.05
  temperature: 0.2
  entropy_share: 0.9  # a good policy must go on seeing failures
  updates_per_step: 0.5
  batch_size: 64
  lr_decay_every: 20_000
buffer:
  uniform: {n_step: 10}
  prioritized: {n_step: 10}
