# The network of Andrychowicz et al. (2017), with a dueling head.
match: {algo: [dqn], env: [BitFlip-v0]}
total_steps: 30_000
eval: {episodes: 100}
algo:
  lr: 1.0e-3
  gamma: 0.98
  batch_size: 128
  hidden: [256]
  dueling: true
  value_loss: mse
  updates_per_step: 0.125
  tau: 0.05
  target_every: 1
  exploration: {schedule: constant, start: 0.2}
buffer:
  her: {clip_targets: true}
