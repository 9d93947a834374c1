# DQN with a categorical distribution of returns (Bellemare et al. 2017). More options: dqn.yaml.
defaults:
  - dqn
class: c51
double: false             # the online network picks the action that the target network values
atoms: 51                 # returns that a distribution can hold ...
value_range: null         # ... evenly spaced over this range; null widens it to whatever the rewards so far can sum to
