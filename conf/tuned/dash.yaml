match: {algo: [td3, ddpg, sac, dac], env: [Dash-v0]}
total_steps: 10_000
eval: {every: 1000}
algo: {lr: 1.0e-3, hidden: [64, 64], warmup_steps: 1000}
reward:
  adversarial: {hidden: [64, 64]}
