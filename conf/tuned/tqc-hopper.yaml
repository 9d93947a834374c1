match: {algo: [tqc, tqc_large], env: [Hopper-v4, Hopper-v5]}
algo: {dropped: 5}
