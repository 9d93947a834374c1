# Proposes settings like those that have scored well.
_target_: optuna.samplers.TPESampler
seed: 0                 # the same seed proposes the same trials
n_startup_trials: 10    # drawn at random, before scores count
n_ei_candidates: 24     # candidates compared for each proposal
multivariate: false     # true models the keys jointly
