seed: 0
total_steps: 60
out: outputs
name: dqfd
resume: true
tuned: none
profile: false
eval:
  every: 30
  episodes: 2
  max_steps: 10000
checkpoint:
  every_seconds: 120.0
  keep_buffer: true
log:
  every: 20
  tensorboard: false
demos:
  path: bits.npz
  episodes: null
  subsample: 1
  allow_pickle: false
  sha256: d46b0bbc8c6bae8a9d1d0c9fcdf5ae8ad70d1dee35fb7f460839d4b9da86f38a
env:
  id: BitFlip-v0
  kwargs:
    n_bits: 4
  wrappers: []
  train_wrappers: []
  max_episode_steps: null
  normalize_obs: false
buffer:
  class: prioritized
  name: prioritized
  capacity: 100
  n_step: 10
  prioritized: true
  alpha: 0.4
  eps: 0.001
  demo_eps: 1.0
  min_error: 0.0
  importance_weights: true
  beta: 0.6
  beta_steps: 1000000
  refresh_every: null
reward:
  class: env
  name: env
device:
  name: cpu
  threads: 1
  fast: true
  graphs: false
algo:
  class: dqfd
  name: dqfd
  actions: discrete
  lr: 0.00025
  gamma: 0.99
  batch_size: 8
  hidden:
  - 8
  warmup_steps: 20
  learning_starts: 20
  min_episodes: 0
  train_every: 1
  updates_per_step: 1.0
  optimizer: adam
  max_grad_norm: null
  lr_decay: 1.0
  lr_decay_every: 100000
  layer_norm: false
  reward_scale: 1.0
  terminal_reward: null
  activation: relu
  value_loss: huber
  tau: 1.0
  target_every: 500
  double: true
  dueling: false
  noisy: false
  noisy_sigma: 0.5
  exploration:
    schedule: constant
    start: 0.01
    end: 0.05
    decay_steps: 50000
  pretrain_updates: 5
  n_step_weight: 1.0
  margin_weight: 1.0
  l2_weight: 1.0e-05
  margin: 0.8
