# Munchausen DQN (Vieillard et al. 2020). More options: dqn.yaml.
defaults:
  - dqn
class: munchausen_dqn
double: false             # its target has no maximum to split
temperature: 0.03         # of the softmax policy in the target
bonus_weight: 0.9         # multiplies the temperature times the action's log-probability ...
lowest_bonus: -1.0        # ... which is first raised to at least this
