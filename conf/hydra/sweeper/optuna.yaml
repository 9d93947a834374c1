# Searches for the settings with the highest final return. Needs the "optuna" extra; see docs/search.md.
defaults:
  - /hydra/sweeper/sampler: tpe

_target_: OptunaSweeper
direction: maximize
n_trials: 20    # raise it to extend a finished search
n_jobs: 4       # trials proposed together; the next ones wait for their scores
params: {}      # the search space, such as {algo.lr: "tag(log, interval(1e-4, 1e-2))"}

prune: false              # true stops trials whose evaluation curve lags behind those of earlier trials
prune_keep_percent: 50    # a trial goes on while its best return so far would be among this share of them
prune_after_trials: 4     # none is pruned until this many have a score
prune_after_steps: null   # nor before this step; null is a quarter of total_steps
