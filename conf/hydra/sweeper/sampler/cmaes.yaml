# An evolution strategy, for ranges of numbers. The options are those of Optuna's class.
_target_: optuna.samplers.CmaEsSampler
seed: 0
x0: null
sigma0: null
independent_sampler: null
warn_independent_sampling: true
consider_pruned_trials: false
restart_strategy: null
inc_popsize: 2
use_separable_cma: false
source_trials: null
