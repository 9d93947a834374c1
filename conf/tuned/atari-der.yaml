match: {algo: [der], env: [ALE/*, "*NoFrameskip-v?"]}
total_steps: 100_000
env: {atari: 100k}
eval: {every: 100_000, episodes: 100, first_episodes: 2}
network:
  auto: {convolutions: [[32, 5, 5], [64, 5, 5]]}
buffer:  # Dopamine's returns; the paper has twenty steps
  uniform: {n_step: 10}
  prioritized: {n_step: 10}
