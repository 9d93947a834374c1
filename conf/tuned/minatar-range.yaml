# Its rewards are not clipped, and its episodes long.
match:
  algo: [c51, rainbow, der]
  env: [MinAtar/*]
  algo.reward_clip: null
  algo.reward_scale: 1.0
  algo.reward_shift: 0.0
  algo.terminal_reward: null
  reward.class: env
algo: {value_range: [-100.0, 100.0]}
