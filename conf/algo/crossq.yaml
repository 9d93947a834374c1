# CrossQ (Bhatt et al. 2024): SAC with batch renormalisation and no targets. More options: _common.yaml.
class: crossq
actions: continuous
lr: 1.0e-3                # learning rate
actor_lr: ${.lr}          # the actor's alone
critic_lr: ${.lr}         # the critics' alone
gamma: 0.99               # discount
batch_size: 256           # rows in each update
warmup_steps: 5000        # steps of random actions at the start
critics: 2                # how many; the target takes the smallest value
actor_every: 3            # updates between actor updates
actor_starts: 0           # updates before the actor's first
hidden: [2048, 2048]      # widths of the critics' hidden layers
critic_hidden: ${.hidden} # the same
actor_hidden: [256, 256]  # the actor's
betas: [0.5, 0.999]       # how slowly Adam's two moments forget
value_loss: mse           # mse or huber
temperature: 1.0          # weight of the entropy; its first value if it is learned
learn_temperature: true   # false keeps it fixed
temperature_lr: ${.lr}    # its learning rate
temperature_loss: linear  # its loss is in proportion to its logarithm (log) or to itself (linear)
target_entropy: null      # the entropy it steers toward; null is minus the number of action dimensions
temperature_betas: [0.9, 0.999] # betas for the temperature alone
renorm_momentum: 0.01     # how far running statistics move at each pass
renorm_warmup: 100_000    # a layer's passes of plain batch norm before renormalisation
