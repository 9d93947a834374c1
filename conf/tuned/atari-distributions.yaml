match: {algo: [c51, qr_dqn], env: [ALE/*, "*NoFrameskip-v?"]}
algo:
  lr: 2.5e-4
  eps: 3.125e-4
  warmup_steps: 50_000
  target_every: 2500
  max_grad_norm: 10.0
  exploration: {decay_steps: 1_000_000}
