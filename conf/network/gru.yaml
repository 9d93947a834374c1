# Memory: a GRU in front of each network that takes the observation.
class: gru
size: 64                  # of the cell's output
window: 16                # consecutive steps that are learned from together, and that gradients pass through
burn_in: 8                # in replay, the steps before a window that only bring the state up to date
previous_action: true     # whether the cell also gets the action that led to the observation
previous_reward: false    # ... and the reward, which a saved policy must then be given
