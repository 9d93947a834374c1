match: {algo: [redq, droq], env: [HalfCheetah-v4, HalfCheetah-v5, Walker2d-v4, Walker2d-v5]}
algo: {target_entropy: -3}
