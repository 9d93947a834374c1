# Options of every algorithm, your own included. Each algorithm's file sets those marked ???.
class: ???                # a built-in algorithm, or my_module:MyClass
name: ${.class}           # what tuned settings and reports call it
actions: ???              # continuous, discrete or any
lr: ???                   # learning rate
gamma: ???                # discount
batch_size: ???           # rows in each update
hidden: ???               # widths of the hidden layers
warmup_steps: ???         # steps of random actions at the start

learning_starts: ${.warmup_steps}  # steps before the first update
offline_steps: 0          # the first steps, or all, are one update each from demos.path, with no interaction
min_episodes: 0           # episodes that must end before the first update
train_every: 1            # steps, over all environments, between bursts of updates
updates_per_step: 1.0     # a burst has train_every x updates_per_step updates; fractions carry over

optimizer: adam           # adam, adamw, rmsprop, centered_rmsprop, or a torch optimiser as my_module:MyClass
betas: [0.9, 0.999]       # how slowly Adam's two moments forget. centered_rmsprop takes the second; rmsprop keeps 0.99
eps: 1.0e-8               # added to the optimiser's denominator
weight_decay: 0.0         # adamw shrinks the weights by lr times this; the others add it as L2 to the gradient
max_grad_norm: null       # clips each optimiser's gradient to this norm, so all critics' together
lr_decay: 1.0             # multiplies the learning rate ...
lr_decay_every: 100_000   # ... every this many steps
lr_schedule: constant     # linear or cosine lets the rate fall ...
lr_horizon: null          # ... over this many steps, whatever total_steps is ...
lr_end_share: 0.0         # ... to this share of its first value, where it stays
layer_norm: false         # normalises each hidden layer before its activation

reward_clip: null         # bounds each step's reward from the environment, in learning only
reward_shift: 0.0         # is added to it
reward_scale: 1.0         # multiplies the reward that is learned from
terminal_reward: null     # replaces the environment's reward on termination, in training only
