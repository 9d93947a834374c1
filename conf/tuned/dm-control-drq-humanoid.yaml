match: {algo: [drq_v2], env: [dm_control/humanoid-*]}
algo: {lr: 8.0e-5, features: 100, exploration: {decay_steps: 2_000_000}}
