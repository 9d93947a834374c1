# The authors', under our protocol.
match: {algo: [pqn], env: [ALE/*, "*NoFrameskip-v?"]}
env: {count: 128, vector: auto}
algo:
  epochs: 2
  batch_size: ${for_envs:128,1}
  lr: 2.5e-4
  lr_schedule: constant
  lr_horizon: 50_000_000
  hidden: [512]
  exploration: {end: 0.001, decay_steps: 5_000_000}
