# Saved by rlrun, down to the line '# end'.
seed: 0
total_steps: 100000
out: outputs
name: null
resume: true
tuned: none
settled: true
profile: false
eval:
  every: 100000
  episodes: 100
  first_episodes: 2
  at_once: 16
  actions: greedy
  max_steps: 27000
  cut: refused
  'on': copy
  envs: {}
  epsilon: 0.001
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
  id: ALE/KungFuMaster-v5
  kwargs: {}
  wrappers: []
  train_wrappers: []
  max_episode_steps: null
  normalize_obs: false
  standardize: []
  frame_stack: 4
  action_repeat: 4
  pixels: false
  pixel_size: 84
  channels: null
  mission: false
  own_startup: false
  atari: 100k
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
  class: prioritized
  name: prioritized
  capacity: 1000000
  n_step: 10
  demo_share: null
  prioritized: true
  alpha: 0.5
  eps: 1.0e-06
  demo_eps: 1.0e-06
  min_error: 0.0
  importance_weights: true
  beta: 0.4
  beta_steps: 100000
  refresh_every: null
reward:
  class: env
  name: env
network:
  class: auto
  name: auto
  convolutions:
  - - 32
    - 5
    - 5
  - - 64
    - 5
    - 5
  padding: 0
algo:
  class: c51
  name: der
  actions: discrete
  lr: 0.0001
  gamma: 0.99
  batch_size: 32
  hidden:
  - 256
  warmup_steps: 1600
  learning_starts: 1600
  offline_steps: 0
  min_episodes: 0
  train_every: 1
  updates_per_step: 1.0
  optimizer: adam
  betas:
  - 0.9
  - 0.999
  eps: 0.00015
  weight_decay: 0.0
  max_grad_norm: 10.0
  lr_decay: 1.0
  lr_decay_every: 100000
  lr_schedule: constant
  lr_horizon: null
  lr_end_share: 0.0
  layer_norm: false
  reward_clip: 1.0
  reward_shift: 0.0
  reward_scale: 1.0
  terminal_reward: null
  activation: relu
  value_loss: huber
  tau: 1.0
  target_every: 2000
  double: true
  dueling: true
  noisy: true
  noisy_sigma: 0.1
  exploration:
    schedule: linear
    start: 1.0
    end: 0.05
    decay_steps: 50000
  atoms: 51
  value_range:
  - -10.0
  - 10.0
# end
