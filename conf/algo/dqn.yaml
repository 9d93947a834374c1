# Deep Q-network (Mnih et al. 2015), sized for vector observations. More options: _common.yaml.
class: dqn
actions: discrete
lr: 2.5e-4                # learning rate
gamma: 0.99               # discount
batch_size: 64            # rows in each update
hidden: [256, 256]        # widths of the hidden layers
activation: relu          # relu, elu, tanh, silu, gelu or mish
warmup_steps: 1000        # steps of random actions at the start
value_loss: huber         # mse or huber
tau: 1.0                  # how far the target moves; 1 is a hard copy
target_every: 500         # updates between target moves
double: true              # the online network picks the action that the target network values
dueling: false            # separate outputs for the state's value and the actions' advantages
noisy: false              # factorised noisy layers in place of epsilon-greedy
noisy_sigma: 0.5          # their first noise scale, before division by the root of the layer's inputs
exploration:              # epsilon, the chance of a random action
  schedule: linear        # constant, linear or exponential
  start: 1.0              # its value at step 0, and throughout if constant
  end: 0.05               # its final value
  decay_steps: 50_000     # linear: steps to reach the end; exponential: the time constant
