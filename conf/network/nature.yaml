# DQN's encoder (Mnih et al. 2015).
class: auto
name: nature
convolutions: [[32, 8, 4], [64, 4, 2], [64, 3, 1]]
