# @package _global_
# TD3 with learned embeddings, priorities and policy checkpoints (Fujimoto et al. 2023).
# More options: _common.yaml.
defaults:
  - override /buffer: prioritized

algo:
  class: td7
  actions: continuous
  lr: 3.0e-4                # learning rate
  actor_lr: ${.lr}          # the actor's alone
  critic_lr: ${.lr}         # the critics' alone
  gamma: 0.99               # discount
  batch_size: 256           # rows in each update
  hidden: [256, 256]        # widths of the hidden layers
  actor_hidden: ${.hidden}  # the actor's alone
  critic_hidden: ${.hidden} # the critics' alone
  critics: 2                # how many; the target takes the smallest value
  activation: relu          # of the actor: relu, elu, tanh, silu, gelu or mish
  critic_activation: elu    # of the critics and the encoders
  warmup_steps: 25_000      # steps of random actions at the start
  value_loss: huber         # mse or huber
  tau: 1.0                  # how far the targets move; 1 is a hard copy
  target_every: 250         # updates between target moves
  actor_every: 2            # updates between actor updates
  actor_starts: 0           # updates before the actor's first
  actor_lr_decay: ${.lr_decay}            # lr_decay for the actor alone
  actor_max_grad_norm: ${.max_grad_norm}  # max_grad_norm for the actor alone
  target_noise: 0.2         # standard deviation of the noise on target actions
  target_noise_clip: 0.5    # bound on that noise
  embedding: 256            # width of the state and state-action embeddings
  encoder_hidden: ${.hidden}  # widths of the encoders' hidden layers
  encoder_lr: ${.lr}        # the encoders' learning rate
  assessment:               # policy checkpoints
    enabled: true           # false trains at every step and evaluates the current policy
    episodes: 1             # least length of an assessment at first
    late_episodes: 20       # its length ...
    late_after: 750_000     # ... after this many updates
    late_discount: 0.9      # then the score to beat falls once, by 1 minus this of its size
  actor_output: tanh        # tanh, or clip for a clipped linear output
  exploration:              # noise on the actions, in the [-1, 1] scale
    noise: gaussian         # gaussian, or ou for Ornstein-Uhlenbeck with a time step of 1
    schedule: constant      # of the noise's standard deviation: constant, linear or exponential
    start: 0.1              # its value at step 0, and throughout if constant
    end: 0.1                # its final value
    decay_steps: 100_000    # linear: steps to reach the end; exponential: the time constant
    ou_theta: 0.15          # ou: the share of the noise that fades at each step

buffer:                   # priority max(|td|, 1)^0.4, without importance weights
  alpha: 0.4
  eps: 0.0
  min_error: 1.0
  importance_weights: false
  refresh_every: ${algo.target_every}
