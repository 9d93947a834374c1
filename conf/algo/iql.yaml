# Implicit Q-learning (Kostrikov et al. 2022), at its locomotion settings. More options: _common.yaml.
class: iql
actions: continuous
offline_steps: all        # a number goes on online after that many
lr: 3.0e-4                # learning rate
actor_lr: ${.lr}          # the actor's alone
lr_schedule: auto         # the actor's falls along a half cosine if offline_steps is all. constant, linear or cosine: all rates
lr_horizon: 1_000_000     # steps in which it falls to 0; null keeps it
critic_lr: ${.lr}         # that of the critics and the value network
gamma: 0.99               # discount
batch_size: 256           # rows in each update
hidden: [256, 256]        # widths of the hidden layers
actor_hidden: ${.hidden}  # the actor's alone
critic_hidden: ${.hidden} # those of the critics and the value network
critics: 2                # how many; the smallest target value counts
activation: relu          # relu, elu, tanh, silu, gelu or mish
warmup_steps: 0           # steps of random actions at the start
value_loss: mse           # mse or huber
tau: 0.005                # how far the targets move
target_every: 1           # updates between target moves
actor_every: 1            # updates between actor updates
actor_starts: 0           # updates before the actor's first
expectile: 0.7            # of the critics' values that the value network learns; AntMaze takes 0.9
inverse_temperature: 3.0  # an action's weight is exp(this times its advantage) ...; AntMaze takes 10
largest_weight: 100.0     # ... up to this
return_span: null         # scales all rewards so that the dataset's best and worst returns lie this far apart
