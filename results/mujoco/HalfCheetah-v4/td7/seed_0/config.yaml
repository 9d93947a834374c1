seed: 0
total_steps: 100000
out: outputs
name: null
resume: true
tuned: none
profile: false
eval:
  every: 5000
  episodes: 10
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
  id: HalfCheetah-v4
  kwargs: {}
  wrappers: []
  train_wrappers: []
  max_episode_steps: null
  normalize_obs: false
buffer:
  class: prioritized
  name: prioritized
  capacity: 1000000
  n_step: 1
  prioritized: true
  alpha: 0.4
  eps: 0.0
  demo_eps: 0.0
  min_error: 1.0
  importance_weights: false
  beta: 0.4
  beta_steps: 1000000
  refresh_every: 250
reward:
  class: env
  name: env
device:
  name: auto
  threads: 1
  fast: true
  graphs: auto
algo:
  class: td7
  name: td7
  actions: continuous
  lr: 0.0003
  gamma: 0.99
  batch_size: 256
  hidden:
  - 256
  - 256
  warmup_steps: 25000
  learning_starts: 25000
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
  actor_lr: 0.0003
  critic_lr: 0.0003
  actor_hidden:
  - 256
  - 256
  critic_hidden:
  - 256
  - 256
  activation: relu
  critic_activation: elu
  value_loss: huber
  tau: 1.0
  target_every: 250
  actor_every: 2
  actor_starts: 0
  actor_lr_decay: 1.0
  actor_max_grad_norm: null
  target_noise: 0.2
  target_noise_clip: 0.5
  embedding: 256
  encoder_hidden:
  - 256
  - 256
  encoder_lr: 0.0003
  assessment:
    enabled: true
    episodes: 1
    late_episodes: 20
    late_after: 750000
    late_discount: 0.9
  actor_output: tanh
  exploration:
    noise: gaussian
    schedule: constant
    start: 0.1
    end: 0.1
    decay_steps: 100000
    ou_theta: 0.15
