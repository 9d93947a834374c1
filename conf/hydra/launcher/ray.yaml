# Runs a sweep's jobs as Ray tasks. Needs the "ray" extra; see docs/clusters.md.
_target_: RayLauncher
ray:
  init:                       # arguments of ray.init
    address: null             # host:port of the head; null joins a running Ray if there is one, or else starts one
    include_dashboard: false
  remote:                     # arguments of ray.remote, for each job
    num_cpus: null            # null follows device.threads
    num_gpus: null            # null is 1 with device=cuda, and with auto if the cluster has GPUs; 0.25 shares one
    max_retries: 3            # how often a job whose worker or node died is resumed
