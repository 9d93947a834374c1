match: {algo: [munchausen_dqn], env: [CartPole-v1]}
algo: {dueling: true, value_loss: mse, target_every: 25}  # single steps carry values back slowly
