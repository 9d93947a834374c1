match: {algo: [pqn], env: [CartPole-v1, Acrobot-v1]}
total_steps: ${for_envs:500_000,8000}
algo:
  lr_horizon: ${for_envs:500_000,8000}
  q_lambda: 0.95
  reward_scale: 0.1
  exploration:
    end: 0.2
    decay_steps: ${for_envs:100_000,1600}
