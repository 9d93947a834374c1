# Kaiser et al. (2020): the score is the final policy's.
match: {algo: ["*"], env: [ALE/*, "*NoFrameskip-v?"], env.atari: [100k]}
total_steps: 100_000
eval: {every: 100_000, episodes: 100, first_episodes: 2}
