# CleanRL's, except that the actor and the value network have an encoder each.
match: {algo: [ppo], env: [ALE/*, "*NoFrameskip-v?"]}
total_steps: 10_000_000
env: {count: 8, normalize_obs: null}
algo:
  rollout_steps: ${whole_rounds:${for_envs:1024,16}}
  epochs: 4
  batch_size: ${for_envs:256,4}
  lr: 2.5e-4
  lr_horizon: 10_000_000
  hidden: [512]
  activation: relu
  clip: 0.1
  value_clip: 0.1
  entropy_weight: 0.01
  normalize_reward: false
