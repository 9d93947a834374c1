match: {algo: [discrete_sac], env: [CartPole-v1]}
algo: {tau: 0.02, temperature: 0.2}
