match: {algo: [rainbow], env: [ALE/*, "*NoFrameskip-v?"]}
algo: {lr: 6.25e-5, eps: 1.5e-4}
buffer:
  prioritized: {beta_steps: 50_000_000}
