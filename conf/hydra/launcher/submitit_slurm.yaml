# Runs a sweep as SLURM job arrays. Needs the "slurm" extra; see docs/clusters.md.
_target_: SlurmLauncher
name: rlrun
timeout_min: 240            # of one allocation; a run that needs longer saves and is requeued
signal_delay_s: 120         # time for saving, before the allocation ends
max_num_timeout: 20         # how often a job is requeued after a time-out; pre-emptions do not count
array_parallelism: 256      # most jobs at once; -j replaces it
cpus_per_task: null         # null follows device.threads
mem_gb: null                # null is worked out from the size of the replay; 0 leaves it to the cluster
gpus_per_node: null         # null is 1 with device=cuda, unless gres or gpus_per_task is set
setup: null                 # a list of shell commands to run first, such as "module load cuda"

# As for sbatch; null leaves it to the cluster.
partition: null
account: null
qos: null
constraint: null
exclude: null
comment: null
gres: null
gpus_per_task: null
cpus_per_gpu: null
mem_per_cpu: null
mem_per_gpu: null
additional_parameters: {}   # any other option of sbatch, such as {mail-type: FAIL}
