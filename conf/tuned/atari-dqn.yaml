# Dopamine's.
match: {algo: [dqn, dqfd], env: [ALE/*, "*NoFrameskip-v?"]}
algo: {lr: 6.25e-5, eps: 1.5e-4, value_loss: mse, double: false}
