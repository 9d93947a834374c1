match: {algo: [dac], env: [Pendulum-v1]}
total_steps: 15_000
eval: {every: 2500, episodes: 50}  # the start decides much of the return: a mean of 10 episodes is off by 30
algo: {hidden: [64, 64]}
reward:
  adversarial: {hidden: [64, 64]}
