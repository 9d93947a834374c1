match: {algo: [munchausen_dqn], env: [CartPole-v1]}
# Single steps carry values back slowly, so it updates more often.
algo: {dueling: true, value_loss: mse, updates_per_step: 1.0, batch_size: 64, target_every: 100}
