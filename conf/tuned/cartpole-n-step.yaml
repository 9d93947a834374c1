match: {algo: [c51, qr_dqn, rainbow], env: [CartPole-v1]}
buffer:
  uniform: {n_step: 6}
  prioritized: {n_step: 6}
