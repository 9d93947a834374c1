match: {algo: [qr_dqn], env: [CartPole-v1]}
algo: {quantiles: 25}
