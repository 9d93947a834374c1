match: {algo: [td3, ddpg, sac], env: [Pendulum-v1]}
total_steps: 20_000
eval: {every: 1000}
algo: {lr: 1.0e-3, gamma: 0.98, hidden: [64, 64], warmup_steps: 1000}
