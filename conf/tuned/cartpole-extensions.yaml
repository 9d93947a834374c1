match: {algo: [c51, qr_dqn, munchausen_dqn, rainbow, der, discrete_sac], env: [CartPole-v1]}
total_steps: 50_000
eval: {every: 2500}
env: {normalize_obs: true}
algo:
  lr: 1.0e-3
  lr_decay: 0.5
  lr_decay_every: 15_000
  hidden: [64, 64]
  batch_size: 128
  updates_per_step: 0.25
