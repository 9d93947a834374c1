# Searches for TD3's learning rate and discount on Pendulum.
# Use with: rlrun -m --config-dir examples/search +experiment=pendulum
defaults:
  - override /algo: td3
  - override /env: Pendulum-v1
  - override /hydra/sweeper: optuna

total_steps: 10_000
algo:
  hidden: [64, 64]

hydra:
  sweeper:
    n_trials: 20
    params:
      algo.lr: tag(log, interval(1e-4, 1e-2))
      algo.gamma: choice(0.95, 0.98, 0.99)
