# Saved by rlrun, down to the line '# end'.
seed: 2
total_steps: 5000000
out: outputs
name: null
resume: true
tuned: none
settled: true
profile: false
eval:
  every: 250000
  episodes: 30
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
  id: MinAtar/Breakout-v0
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
  channels: last
  mission: false
  own_startup: false
  atari: null
  clears_on_seed: false
  actor_sees: null
  critic_sees: null
  action_mask: none
  action_bounds: null
  check_goals: true
  count: 128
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
  class: rollout
  name: rollout
  capacity: 4096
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
  class: pqn
  name: pqn
  actions: discrete
  lr: 0.0005
  gamma: 0.99
  batch_size: 128
  hidden:
  - 128
  warmup_steps: 0
  learning_starts: 0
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
  max_grad_norm: 10.0
  lr_decay: 1.0
  lr_decay_every: 100000
  lr_schedule: linear
  lr_horizon: 5000000
  lr_end_share: 0.0
  layer_norm: true
  reward_clip: null
  reward_shift: 0.0
  reward_scale: 1.0
  terminal_reward: null
  rollout_steps: 4096
  epochs: 2
  rectify: true
  q_lambda: 0.65
  activation: relu
  exploration:
    schedule: linear
    start: 1.0
    end: 0.05
    decay_steps: 500000
# end
