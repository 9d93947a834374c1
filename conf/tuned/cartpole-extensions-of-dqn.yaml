match: {algo: [c51, qr_dqn, munchausen_dqn, rainbow, der], env: [CartPole-v1]}
algo:
  target_every: 50
  exploration: {end: 0.2, decay_steps: 10_000}  # a good policy must go on seeing failures
