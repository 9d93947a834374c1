# Saved by rlrun, down to the line '# end'.
seed: 1
total_steps: 860000
out: outputs
name: null
resume: true
tuned: none
settled: true
profile: false
eval:
  every: 20000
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
  id: Humanoid-v4
  kwargs: {}
  wrappers: []
  train_wrappers: []
  max_episode_steps: null
  normalize_obs: true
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
  count: 4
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
  n_step: 3
  demo_share: null
  prioritized: true
  alpha: 0.4
  eps: 0.0
  demo_eps: 0.0
  min_error: 0.1
  importance_weights: false
  beta: 0.4
  beta_steps: 1000000
  refresh_every: 100
reward:
  class: env
  name: env
network:
  class: auto
  name: auto
  convolutions: null
  padding: 0
algo:
  class: quick
  name: quick
  actions: continuous
  lr: 0.002
  gamma: 0.99
  batch_size: 128
  hidden:
  - 64
  - 64
  warmup_steps: 5000
  learning_starts: 5000
  offline_steps: 0
  min_episodes: 0
  train_every: 1
  updates_per_step: 0.25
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
  lr_horizon: 700000
  lr_end_share: 0.1
  layer_norm: false
  reward_clip: null
  reward_shift: 0.0
  reward_scale: 1.0
  terminal_reward: null
  actor_lr: 0.002
  critic_lr: 0.002
  actor_hidden:
  - 64
  - 64
  critic_hidden:
  - 64
  - 64
  critics: 2
  activation: relu
  critic_activation: elu
  value_loss: huber
  tau: 0.2
  target_every: 10
  actor_every: 2
  actor_starts: 0
  actor_lr_decay: 1.0
  actor_max_grad_norm: null
  target_noise: 0.2
  target_noise_clip: 0.5
  n_step_needs_termination: true
  embedding: 64
  encoder_hidden:
  - 64
  - 64
  encoder_lr: 0.002
  assessment:
    enabled: true
    episodes: 3
    late_episodes: 20
    late_after: 750000
    late_discount: 0.9
  actor_output: tanh
  exploration:
    noise: gaussian
    schedule: constant
    start: 0.2
    end: 0.2
    decay_steps: 100000
    ou_theta: 0.15
  policy_tau: 0.04
  value_unit: 5.0
  pessimism: 0.5
  saturation_cost: 0.1
# end
