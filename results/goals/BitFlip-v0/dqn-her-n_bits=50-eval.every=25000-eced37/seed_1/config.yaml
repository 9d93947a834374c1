seed: 1
total_steps: 300000
out: outputs
name: null
resume: true
tuned: none
profile: false
eval:
  every: 25000
  episodes: 100
  max_steps: 10000
checkpoint:
  every_seconds: 120.0
  keep_buffer: true
log:
  every: 1000
  tensorboard: false
demos:
  path: null
  episodes: null
  subsample: 1
  allow_pickle: false
  sha256: null
env:
  id: BitFlip-v0
  kwargs:
    n_bits: 50
  wrappers: []
  train_wrappers: []
  max_episode_steps: null
  normalize_obs: bounds
buffer:
  class: her
  name: her
  capacity: 1000000
  n_step: 1
  prioritized: false
  alpha: 0.6
  eps: 1.0e-06
  demo_eps: 1.0e-06
  min_error: 0.0
  importance_weights: true
  beta: 0.4
  beta_steps: 1000000
  refresh_every: null
  strategy: future
  relabel_ratio: 4.0
  clip_targets: true
  reward_range:
  - -1.0
  - 0.0
reward:
  class: env
  name: env
device:
  name: auto
  threads: 1
  fast: true
  graphs: false
algo:
  class: dqn
  name: dqn
  actions: discrete
  lr: 0.0005
  gamma: 0.99
  batch_size: 128
  hidden:
  - 512
  warmup_steps: 1000
  learning_starts: 1000
  min_episodes: 0
  train_every: 1
  updates_per_step: 0.125
  optimizer: adam
  max_grad_norm: null
  lr_decay: 1.0
  lr_decay_every: 100000
  layer_norm: false
  reward_scale: 1.0
  terminal_reward: null
  activation: relu
  value_loss: mse
  tau: 0.05
  target_every: 1
  double: true
  dueling: true
  noisy: false
  noisy_sigma: 0.5
  exploration:
    schedule: linear
    start: 0.9
    end: 0.1
    decay_steps: 300000
