# DQN with a distribution over returns.
defaults: [dqn]
class: categorical_dqn:CategoricalDQN
name: categorical_dqn
atoms: 51                 # returns that the distribution can hold ...
support: [-10.0, 10.0]    # ... evenly spaced over this range, which must cover the task's values
