match: {algo: [redq, droq], env: [Ant-v4, Ant-v5]}
algo: {target_entropy: -4}
