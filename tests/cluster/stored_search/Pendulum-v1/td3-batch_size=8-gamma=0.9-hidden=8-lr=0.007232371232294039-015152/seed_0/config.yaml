seed: 0
total_steps: 100
out: outputs
name: null
resume: true
tuned: none
profile: false
eval:
  every: 5000
  episodes: 1
  max_steps: 10000
checkpoint:
  every_seconds: 120.0
  keep_buffer: false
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
  id: Pendulum-v1
  kwargs: {}
  wrappers: []
  train_wrappers: []
  max_episode_steps: null
  normalize_obs: false
buffer:
  class: uniform
  name: uniform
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
reward:
  class: env
  name: env
device:
  name: auto
  threads: 1
  fast: true
  graphs: auto
algo:
  class: td3
  name: td3
  actions: continuous
  lr: 0.007232371232294039
  gamma: 0.9
  batch_size: 8
  hidden:
  - 8
  warmup_steps: 40
  learning_starts: 40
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
  actor_lr: 0.007232371232294039
  critic_lr: 0.007232371232294039
  actor_hidden:
  - 8
  critic_hidden:
  - 8
  activation: relu
  value_loss: mse
  tau: 0.005
  target_every: 2
  actor_every: 2
  actor_starts: 0
  actor_lr_decay: 1.0
  actor_max_grad_norm: null
  target_noise: 0.2
  target_noise_clip: 0.5
  actor_output: tanh
  exploration:
    noise: gaussian
    schedule: constant
    start: 0.1
    end: 0.1
    decay_steps: 100000
    ou_theta: 0.15
