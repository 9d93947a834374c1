# Proposes settings at random.
_target_: optuna.samplers.RandomSampler
seed: 0                 # the same seed proposes the same trials
