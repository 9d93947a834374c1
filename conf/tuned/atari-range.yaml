# The published range, for clipped rewards.
match:
  algo: [c51, rainbow, der]
  env: [ALE/*, "*NoFrameskip-v?"]
  algo.reward_clip: 1.0
  algo.reward_scale: 1.0
  algo.reward_shift: 0.0
  algo.terminal_reward: null
  reward.class: env
algo: {value_range: [-10.0, 10.0]}
