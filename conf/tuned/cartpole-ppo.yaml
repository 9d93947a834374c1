match: {algo: [ppo], env: [CartPole-v1]}
total_steps: ${for_envs:51_200,800}
eval:
  every: ${for_envs:2560,40}
algo:
  rollout_steps: ${whole_rounds:${for_envs:512,16}}
  epochs: 10
