# Rehearses a SLURM sweep on this machine, signals and requeueing included. Needs the "slurm" extra.
_target_: LocalLauncher
timeout_min: 10080          # a job saves and is requeued 30 seconds before this, at most 3 times
gpus_per_node: null         # null is 1 with device=cuda, or else 0
