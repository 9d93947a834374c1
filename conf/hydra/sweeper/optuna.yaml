# Searches for the settings with the highest final return. Needs the "optuna" extra; see docs/search.md.
defaults:
  - /hydra/sweeper/sampler: tpe

_target_: hydra_plugins.hydra_optuna_sweeper.optuna_sweeper.OptunaSweeper
direction: maximize
n_trials: 20    # raise it to extend a finished search
n_jobs: 4       # trials proposed together; the next ones wait for their scores
params: {}      # the search space, such as {algo.lr: "tag(log, interval(1e-4, 1e-2))"}
