match: {algo: [redq, droq], env: [Humanoid-v4, Humanoid-v5]}
algo: {target_entropy: -2}
