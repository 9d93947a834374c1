seed: 1
total_steps: 10000
out: outputs
name: dqfd
resume: true
tuned: none
profile: false
eval:
  every: 2500
  episodes: 10
  max_steps: 10000
checkpoint:
  every_seconds: 120.0
  keep_buffer: true
log:
  every: 1000
  tensorboard: false
demos:
  path: sb2_cartpole.npz
  episodes: 5
  subsample: 1
  allow_pickle: false
  sha256: a366ac6a67d96c60246d2e1f67d0fe5cbf8e51b2ed9657fd93d34483ac928e07
env:
  id: CartPole-v1
  kwargs: {}
  wrappers: []
  train_wrappers: []
  max_episode_steps: null
  normalize_obs: false
buffer:
  class: prioritized
  name: prioritized
  capacity: 1000000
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
  name: auto
  threads: 1
  fast: true
  graphs: false
algo:
  class: dqfd
  name: dqfd
  actions: discrete
  lr: 0.001
  gamma: 0.99
  batch_size: 64
  hidden:
  - 64
  - 64
  warmup_steps: 0
  learning_starts: 0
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
  target_every: 100
  double: true
  dueling: false
  noisy: false
  noisy_sigma: 0.5
  exploration:
    schedule: constant
    start: 0.01
    end: 0.05
    decay_steps: 50000
  pretrain_updates: 5000
  n_step_weight: 1.0
  margin_weight: 1.0
  l2_weight: 1.0e-05
  margin: 0.8
