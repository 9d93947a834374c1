# Soft actor-critic (Haarnoja et al. 2018). More options: _common.yaml.
# tuned/any-task-sac.yaml raises critic_lr and temperature_lr to 1e-3, each unless you set it or lr. sac_paper keeps 3e-4.
class: sac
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
warmup_steps: 5000        # steps of random actions at the start
value_loss: mse           # mse or huber
tau: 0.005                # how far the targets move; 1 is a hard copy
target_every: 1           # updates between target moves
actor_every: 1            # updates between actor updates
actor_starts: 0           # updates before the actor's first
actor_lr_decay: ${.lr_decay}            # lr_decay for the actor alone
actor_max_grad_norm: ${.max_grad_norm}  # max_grad_norm for the actor alone
temperature: 1.0          # weight of the entropy; its first value if it is learned
learn_temperature: true   # false keeps it fixed
temperature_lr: ${.lr}    # its learning rate
temperature_loss: log     # its loss is in proportion to its logarithm (log) or to itself (linear)
target_entropy: null      # the entropy it steers toward; null is minus the number of action dimensions
