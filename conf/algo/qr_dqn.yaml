# DQN with quantiles of the return (Dabney et al. 2018). More options: dqn.yaml.
defaults:
  - dqn
class: qr_dqn
double: false             # the online network picks the action that the target network values
quantiles: 200            # outputs for each action
