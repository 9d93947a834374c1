# @package _global_
# Rainbow (Hessel et al. 2018): C51 with five more of DQN's extensions. More options: c51.yaml.
defaults:
  - c51
  - override /buffer: prioritized
  - _self_

algo:
  name: rainbow
  double: true
  dueling: true
  noisy: true
  noisy_sigma: 0.1        # as in DeepMind's code; the paper says 0.5
  max_grad_norm: 10.0

buffer:
  n_step: 3
  alpha: 0.5
