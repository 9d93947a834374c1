# Saved by rlrun, down to the line '# end'.
seed: 1
total_steps: 32768000
out: outputs
name: null
resume: true
tuned: none
settled: true
profile: false
eval:
  every: 655360
  episodes: 10
  first_episodes: null
  at_once: batch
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
  id: envpool/HalfCheetah-v4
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
  count: 4096
  vector: auto
  stagger: 1000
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
  capacity: 65536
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
  class: ppo
  name: ppo
  actions: any
  lr: 0.0003
  gamma: 0.99
  batch_size: 2048
  hidden:
  - 64
  - 64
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
  eps: 1.0e-05
  weight_decay: 0.0
  max_grad_norm: 0.5
  lr_decay: 1.0
  lr_decay_every: 100000
  lr_schedule: linear
  lr_horizon: 32768000
  lr_end_share: 0.0
  layer_norm: false
  reward_clip: null
  reward_shift: 0.0
  reward_scale: 1.0
  terminal_reward: null
  rollout_steps: 65536
  epochs: 4
  desired_kl: null
  max_kl: null
  clip_apart: false
  gae_lambda: 0.95
  actor_hidden:
  - 64
  - 64
  critic_hidden:
  - 64
  - 64
  activation: tanh
  distribution: gaussian
  actor_output: clip
  log_std: 0.0
  clip: 0.2
  value_clip: 0.2
  value_weight: 0.25
  entropy_weight: 0.0
  normalize_advantage: true
  normalize_reward: true
# As saved: {"algo.lr": 0.0003, "algo.hidden": [64, 64], "algo.warmup_steps": 0, "algo.learning_starts": 0, "algo.max_grad_norm": 0.5, "algo.lr_decay": 1.0, "algo.actor_hidden": [64, 64], "algo.critic_hidden": [64, 64]}
# end
