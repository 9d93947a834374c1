match: {algo: [sac, td3, ddpg], env: [FetchReach-v4]}
total_steps: 25_000
eval: {every: 2500, episodes: 20}
env: {normalize_obs: true}
algo: {lr: 1.0e-3, gamma: 0.95, hidden: [64, 64], warmup_steps: 1000}
