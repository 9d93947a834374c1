# Saved by rlrun, down to the line '# end'.
seed: 1
total_steps: 200000
out: outputs
name: null
resume: true
tuned: none
profile: false
eval:
  every: 5000
  episodes: 10
  max_steps: 10000
  'on': copy
  envs: {}
  epsilon: 0.0
  success: last
checkpoint:
  every_seconds: 120.0
  keep_buffer: true
log:
  every: 1000
  tensorboard: false
  wandb: false
  mlflow: false
stop:
  at_return: null
  at_success: null
  patience: null
  after_minutes: null
callbacks: []
init:
  from: null
  buffer: false
  paired: false
  sha256: null
demos:
  path: null
  episodes: null
  subsample: 1
  rescale_actions: false
  allow_pickle: false
  sha256: null
env:
  id: Hopper-v4
  kwargs: {}
  wrappers: []
  train_wrappers: []
  max_episode_steps: null
  normalize_obs: false
  frame_stack: 1
  action_repeat: 1
  pixels: false
  pixel_size: 84
  channels: null
  atari: null
  action_mask: none
  action_bounds: null
  count: 1
  parallel: false
  timeout_seconds: 300.0
device:
  name: auto
  threads: 1
  fast: true
  graphs: auto
  precision: float32
buffer:
  class: uniform
  name: uniform
  capacity: 1000000
  n_step: 1
  demo_share: null
  prioritized: false
  alpha: 0.6
  eps: 1.0e-06
  demo_eps: 1.0e-06
  min_error: 0.0
  importance_weights: true
  beta: 0.4
  beta_steps: 1000000
  refresh_every: null
reward:
  class: env
  name: env
network:
  class: auto
  name: auto
  convolutions: null
  padding: 0
algo:
  class: sac
  name: sac
  actions: continuous
  lr: 0.0003
  gamma: 0.99
  batch_size: 256
  hidden:
  - 256
  - 256
  warmup_steps: 5000
  learning_starts: 5000
  offline_steps: 0
  min_episodes: 0
  train_every: 1
  updates_per_step: 1.0
  optimizer: adam
  betas:
  - 0.9
  - 0.999
  eps: 1.0e-08
  weight_decay: 0.0
  max_grad_norm: null
  lr_decay: 1.0
  lr_decay_every: 100000
  layer_norm: false
  reward_clip: null
  reward_shift: 0.0
  reward_scale: 1.0
  terminal_reward: null
  actor_lr: 0.0003
  critic_lr: 0.0003
  actor_hidden:
  - 256
  - 256
  critic_hidden:
  - 256
  - 256
  critics: 2
  activation: relu
  value_loss: mse
  tau: 0.005
  target_every: 1
  actor_every: 1
  actor_starts: 0
  actor_lr_decay: 1.0
  actor_max_grad_norm: null
  temperature: 1.0
  learn_temperature: true
  temperature_lr: 0.0003
  temperature_loss: log
  target_entropy: null
# end
