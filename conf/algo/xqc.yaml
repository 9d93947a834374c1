# XQC (Palenicek et al. 2025), for episodes of 1,000 steps. More options: _common.yaml.
class: xqc
actions: continuous
lr: 3.0e-4                # learning rate
actor_lr: ${.lr}          # the actor's alone
critic_lr: ${.lr}         # the critics' alone
gamma: 0.995              # discount; the authors take 1 - 5 / an episode's steps, within 0.95 and 0.995
batch_size: 256           # rows in each update
warmup_steps: 5000        # steps of random actions at the start
critics: 2                # how many; the target takes the smallest value
updates_per_step: 2       # of the critics
actor_every: 3            # updates between actor updates
hidden: [512, 512, 512, 512]  # the critics' widths
critic_hidden: ${.hidden} # the same
actor_hidden: [256, 256, 256, 256]  # the actor's
temperature: 0.01         # weight of the entropy; its first value if it is learned
learn_temperature: true   # false keeps it fixed
temperature_lr: ${.lr}    # its learning rate
temperature_loss: linear  # its loss is in proportion to its logarithm (log) or to itself (linear)
target_entropy: null      # the entropy it steers toward; null is minus half the number of action dimensions
tau: 0.005                # how far the targets move
target_every: 1           # updates between target moves
atoms: 101                # returns that a critic's distribution can hold ...
value_limit: 5.0          # ... evenly spaced from minus this to this; rewards are divided by the returns' deviation, or more if their mean would not fit
lr_schedule: linear       # how each rate falls: cosine or linear ...
lr_horizon: 2_000_000     # ... over this many of its optimiser's own steps ...
lr_end_share: 0.1         # ... to this share of its first value, where it stays
