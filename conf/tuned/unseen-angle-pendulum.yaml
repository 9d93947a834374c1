match: {algo: [td3, sac], env: [Pendulum-v1], env.wrappers: "*Hide*"}
total_steps: 30_000
eval: {every: 10_000, episodes: 30}
algo: {gamma: 0.95, updates_per_step: 0.5}
network:
  gru: {size: 32, previous_reward: true}  # as in Ni et al. 2022
