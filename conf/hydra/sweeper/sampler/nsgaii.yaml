# A genetic algorithm. The options are those of Optuna's class.
_target_: optuna.samplers.NSGAIISampler
seed: 0
population_size: 50
mutation_prob: null
crossover_prob: 0.9
swapping_prob: 0.5
constraints_func: null
