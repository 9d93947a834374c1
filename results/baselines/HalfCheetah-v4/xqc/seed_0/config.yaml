# Saved by rlrun, down to the line '# end'.
seed: 0
total_steps: 50000
out: outputs
name: null
resume: true
tuned: none
settled: true
profile: false
eval:
  every: 5000
  episodes: 10
  first_episodes: null
  at_once: 16
  actions: greedy
  max_steps: 10000
  cut: refused
  'on': copy
  envs: {}
  epsilon: 0.0
  success: last
checkpoint:
  every_seconds: 120.0
  keep_buffer: true
log:
  every: 1000
  info: []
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
  zero_rows: null
  ends: null
  allow_pickle: false
  sha256: null
env:
  id: HalfCheetah-v4
  kwargs: {}
  wrappers: []
  train_wrappers: []
  max_episode_steps: null
  normalize_obs: false
  standardize: []
  frame_stack: 1
  action_repeat: 1
  pixels: false
  pixel_size: 84
  channels: null
  mission: false
  own_startup: false
  atari: null
  clears_on_seed: false
  actor_sees: null
  critic_sees: null
  action_mask: none
  action_bounds: null
  check_goals: true
  count: 1
  vector: copies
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
  class: xqc
  name: xqc
  actions: continuous
  lr: 0.0003
  gamma: 0.995
  batch_size: 256
  hidden:
  - 512
  - 512
  - 512
  - 512
  warmup_steps: 5000
  learning_starts: 5000
  offline_steps: 0
  min_episodes: 0
  train_every: 1
  updates_per_step: 2.0
  optimizer: adam
  betas:
  - 0.9
  - 0.999
  eps: 1.0e-08
  weight_decay: 0.0
  max_grad_norm: null
  lr_decay: 1.0
  lr_decay_every: 100000
  lr_schedule: linear
  lr_horizon: 2000000
  lr_end_share: 0.1
  layer_norm: false
  reward_clip: null
  reward_shift: 0.0
  reward_scale: 1.0
  terminal_reward: null
  actor_lr: 0.0003
  critic_lr: 0.0003
  critics: 2
  actor_every: 3
  critic_hidden:
  - 512
  - 512
  - 512
  - 512
  actor_hidden:
  - 256
  - 256
  - 256
  - 256
  temperature: 0.01
  learn_temperature: true
  temperature_lr: 0.0003
  temperature_loss: linear
  target_entropy: null
  tau: 0.005
  target_every: 1
  atoms: 101
  value_limit: 5.0
# end
