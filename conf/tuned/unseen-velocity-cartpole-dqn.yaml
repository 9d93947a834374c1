match: {algo: [dqn], env: [CartPole-v1], env.wrappers: "*Hide*"}
total_steps: 150_000
env: {count: 4}
eval: {every: 25_000}
algo: {lr_decay_every: 50_000, updates_per_step: 0.125}
network:
  gru: {size: 32}
