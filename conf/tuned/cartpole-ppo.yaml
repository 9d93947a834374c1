match: {algo: [ppo], env: [CartPole-v1]}
total_steps: 51_200
eval: {every: 2560}
algo: {rollout_steps: 512}
