match: {algo: [td3, ddpg, sac], env: [Pendulum-v1]}
total_steps: 20_000
eval: {every: 2500, episodes: 50}  # the start decides much of the return: a mean of 10 episodes is off by 30
algo: {lr: 1.0e-3, gamma: 0.98, hidden: [64, 64], batch_size: 128, warmup_steps: 1000}
