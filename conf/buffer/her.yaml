# Hindsight experience replay (Andrychowicz et al. 2017), for goal tasks. More options: _common.yaml.
class: her
strategy: future          # where new goals come from: future, final or episode
relabel_ratio: 4.0        # relabelled rows to each real one
clip_targets: false       # true clips value targets to the returns that reward_range allows
reward_range: [-1.0, 0.0] # the task's smallest and largest reward
