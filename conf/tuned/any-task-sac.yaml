# The critics and the temperature learn faster than in the paper. Setting algo.lr sets all three rates.
match: {algo: [sac], env: ["*"]}
algo: {critic_lr: 1.0e-3, temperature_lr: 1.0e-3}
