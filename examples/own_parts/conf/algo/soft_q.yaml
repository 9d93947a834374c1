# Soft Q-learning for discrete actions.
class: soft_q:SoftQ
name: soft_q
actions: discrete
lr: 1.0e-3
gamma: 0.99
batch_size: 64
hidden: [64, 64]
warmup_steps: 500
tau: 0.01                 # how far the target moves at each update
temperature: 0.1          # weight of the entropy
