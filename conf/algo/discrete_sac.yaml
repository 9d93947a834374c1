# Soft actor-critic for discrete actions (Christodoulou 2019). More options: sac.yaml.
defaults:
  - sac
class: discrete_sac
actions: discrete
batch_size: 64            # rows in each update
warmup_steps: 1000        # steps of random actions at the start
entropy_share: 0.5        # the entropy it steers toward, as a share of a uniform choice among the legal actions
