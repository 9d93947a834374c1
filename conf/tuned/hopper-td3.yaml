# At the default rate TD3 starts slowly here. This is the paper's own.
match: {algo: [td3], env: [Hopper-v4, Hopper-v5]}
algo: {lr: 1.0e-3}
