match: {algo: [redq, droq], env: [Hopper-v4, Hopper-v5]}
algo: {target_entropy: -1}
