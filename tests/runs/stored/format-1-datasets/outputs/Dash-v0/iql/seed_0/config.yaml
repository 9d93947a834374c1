# Saved by rlrun, down to the line '# end'.
seed: 0
total_steps: 60
out: outputs
name: iql
resume: true
tuned: none
profile: false
eval:
  every: 30
  episodes: 2
  max_steps: 10000
  'on': copy
  envs: {}
  epsilon: 0.0
  success: last
checkpoint:
  every_seconds: 120.0
  keep_buffer: true
log:
  every: 20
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
  path: /lab/dash.npz
  episodes: null
  subsample: 1
  rescale_actions: false
  allow_pickle: false
  sha256: 990c669c7b801048f139fa765965abfea87c4bc5a63ec162563e28f277976620
env:
  id: Dash-v0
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
  name: cpu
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
  class: iql
  name: iql
  actions: continuous
  lr: 0.0003
  gamma: 0.99
  batch_size: 8
  hidden:
  - 8
  warmup_steps: 0
  learning_starts: 0
  offline_steps: all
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
  lr_horizon: 1000000
  critic_lr: 0.0003
  actor_hidden:
  - 8
  critic_hidden:
  - 8
  critics: 2
  activation: relu
  value_loss: mse
  tau: 0.005
  target_every: 1
  actor_every: 1
  actor_starts: 0
  expectile: 0.7
  inverse_temperature: 3.0
  largest_weight: 100.0
  return_span: null
# end
