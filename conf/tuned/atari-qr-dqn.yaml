match: {algo: [qr_dqn], env: [ALE/*, "*NoFrameskip-v?"]}
algo: {lr: 5.0e-5}
