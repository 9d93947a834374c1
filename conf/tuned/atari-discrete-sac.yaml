# CleanRL's.
match: {algo: [discrete_sac], env: [ALE/*, "*NoFrameskip-v?"]}
algo:
  hidden: [512]
  eps: 1.0e-4
  warmup_steps: 20_000
  updates_per_step: 0.25
  tau: 1.0
  target_every: 2000
  entropy_share: 0.89
