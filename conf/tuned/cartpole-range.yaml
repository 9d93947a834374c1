# Its discounted returns, as long as nothing changes them.
match:
  algo: [c51, rainbow, der]
  env: [CartPole-v1]
  algo.gamma: 0.99
  algo.reward_clip: null
  algo.reward_scale: 1.0
  algo.reward_shift: 0.0
  algo.terminal_reward: null
  reward.class: env
  env.action_repeat: 1
  env.kwargs: {}
  env.wrappers: [[]]
  env.train_wrappers: [[]]
algo: {value_range: [0.0, 100.0]}
