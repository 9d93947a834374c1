# Twin delayed DDPG (Fujimoto et al. 2018). More options: _common.yaml.
class: td3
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
activation: relu          # relu, elu, tanh, silu, gelu or mish
warmup_steps: 25_000      # steps of random actions at the start
value_loss: mse           # mse or huber
tau: 0.005                # how far the targets move; 1 is a hard copy
target_every: ${.actor_every} # updates between target moves
actor_every: 2            # updates between actor updates
actor_starts: 0           # updates before the actor's first
actor_lr_decay: ${.lr_decay}            # lr_decay for the actor alone
actor_max_grad_norm: ${.max_grad_norm}  # max_grad_norm for the actor alone
target_noise: 0.2         # standard deviation of the noise on target actions
target_noise_clip: 0.5    # bound on that noise
actor_output: tanh        # tanh, or clip for a clipped linear output
exploration:              # noise on the actions, in the [-1, 1] scale
  noise: gaussian         # gaussian, or ou for Ornstein-Uhlenbeck with a time step of 1
  schedule: constant      # of the noise's standard deviation: constant, linear or exponential
  start: 0.1              # its value at step 0, and throughout if constant
  end: 0.1                # its final value
  decay_steps: 100_000    # linear: steps to reach the end; exponential: the time constant
  ou_theta: 0.15          # ou: the share of the noise that fades at each step
