match: {algo: [discrete_sac], env: [CartPole-v1]}
algo: {tau: 0.05, temperature: 0.2, entropy_share: 0.8}  # a good policy must go on seeing failures
