# FlashSAC (Kim et al. 2026), with its MuJoCo settings. More options: _common.yaml.
class: flashsac
actions: continuous
lr: 3.0e-4                # learning rate
actor_lr: ${.lr}          # the actor's alone
critic_lr: ${.lr}         # the critics' alone
gamma: 0.99               # discount
batch_size: 512           # rows in each update
warmup_steps: 10_000      # steps of random actions at the start
critics: 2                # how many; the target takes the smallest value
actor_every: 2            # updates between actor updates
hidden: [256, 256]        # the critics' width, once for each block; inside, a block is four times as wide
critic_hidden: ${.hidden} # the same
actor_hidden: [128, 128]  # the actor's
temperature: 0.01         # weight of the entropy; its first value if it is learned
learn_temperature: true   # false keeps it fixed
temperature_lr: ${.lr}    # its learning rate
temperature_loss: linear  # its loss is in proportion to its logarithm (log) or to itself (linear)
target_entropy: null      # the entropy it steers toward; null is that of a Gaussian of deviation 0.15
tau: 0.01                 # how far the targets move
target_every: 1           # updates between target moves
atoms: 101                # returns that a critic's distribution can hold ...
value_limit: 5.0          # ... evenly spaced from minus this to this; rewards are scaled to fit
lr_schedule: cosine       # how each rate falls: cosine or linear ...
lr_horizon: 1_000_000     # ... over this many of its optimiser's own steps ...
lr_end_share: 0.5         # ... to this share of its first value, where it stays
longest_hold: 16          # exploration noise is held for k steps, up to this, with odds of 1 / k^2
