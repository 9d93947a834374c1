match: {algo: [munchausen_dqn], env: [ALE/*, "*NoFrameskip-v?"]}
algo: {lr: 5.0e-5, eps: 3.125e-4}
