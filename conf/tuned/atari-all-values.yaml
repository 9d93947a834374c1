match: {algo: [dqn, dqfd, c51, qr_dqn, munchausen_dqn, rainbow], env: [ALE/*, "*NoFrameskip-v?"]}
algo:
  hidden: [512]
  batch_size: 32
  warmup_steps: 20_000
  updates_per_step: 0.25
  target_every: 2000
  exploration: {end: 0.01, decay_steps: 250_000}
