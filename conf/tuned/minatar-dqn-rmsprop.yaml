# Young and Tian (2019). Adam would barely move at this eps.
match: {algo: [dqn], env: [MinAtar/*], algo.optimizer: centered_rmsprop}
algo: {betas: [0.9, 0.95], eps: 0.01}
