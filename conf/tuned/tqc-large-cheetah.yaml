match: {algo: [tqc_large], env: [HalfCheetah-v4, HalfCheetah-v5]}
algo: {dropped: 0}
