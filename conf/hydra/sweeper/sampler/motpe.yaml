# An older name of tpe, with the options that it had.
_target_: optuna.samplers.MOTPESampler
seed: 0
consider_prior: true
prior_weight: 1.0
consider_magic_clip: true
consider_endpoints: false
n_startup_trials: 10
n_ehvi_candidates: 24
