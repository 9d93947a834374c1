match: {algo: [dqfd], env: [CartPole-v1]}
total_steps: 10_000
eval: {every: 2500}
algo: {lr: 1.0e-3, hidden: [64, 64], target_every: 100, pretrain_updates: 5000}
