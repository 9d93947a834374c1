# Prioritized replay (Schaul et al. 2016). Options: _common.yaml.
class: prioritized
prioritized: true         # sample by priority
