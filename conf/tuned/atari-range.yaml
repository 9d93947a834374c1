# The published range, for clipped rewards.
match: {algo: [c51, rainbow, der], env: [ALE/*, "*NoFrameskip-v?"]}
algo: {value_range: [-10.0, 10.0]}
