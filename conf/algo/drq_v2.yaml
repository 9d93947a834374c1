# @package _global_
# DrQ-v2 (Yarats et al. 2022), for images. More options: _common.yaml.
defaults:
  - override /network: drq
  - _self_

algo:
  class: drq_v2
  actions: continuous
  lr: 1.0e-4                # learning rate
  actor_lr: ${.lr}          # the actor's alone
  critic_lr: ${.lr}         # that of the critics and the encoder
  gamma: 0.99               # discount
  batch_size: 256           # rows in each update
  features: 50              # what the actor and the critics each reduce the encoder's output to
  hidden: [1024, 1024]      # widths of the hidden layers after that
  actor_hidden: ${.hidden}  # the actor's alone
  critic_hidden: ${.hidden} # the critics' alone
  critics: 2                # how many; the target and the actor take the smallest value
  activation: relu          # relu, elu, tanh, silu, gelu or mish
  warmup_steps: 2000        # steps of random actions at the start
  updates_per_step: 0.5
  value_loss: mse           # mse or huber
  tau: 0.01                 # how far the targets move
  target_every: 1           # updates between target moves
  actor_every: 1            # updates between actor updates
  actor_starts: 0           # updates before the actor's first
  actor_output: tanh        # tanh, or clip for a clipped linear output
  shift: 4                  # in updates, images move by up to this many pixels each way
  noise_clip: 0.3           # in updates, actions get the exploration's noise, within this bound
  exploration:              # noise on the actions, in the [-1, 1] scale; see td3.yaml
    noise: gaussian
    schedule: linear
    start: 1.0
    end: 0.1
    decay_steps: 100_000    # the paper's medium tasks take 500,000 and its hard ones 2,000,000
    ou_theta: 0.15

buffer:
  n_step: 3
