defaults:
  - env: Hopper-v4
  # These come before algo, so that an algorithm can pick its own.
  - buffer: uniform
  - reward: env
  - network: auto
  - device: auto
  - algo: td3
  - _self_

seed: 0                   # seeds the networks, exploration, replay and both environments
total_steps: 1_000_000    # environment steps; raise it to extend a finished run
out: outputs              # results go to <out>/<env>/<experiment>/
name: null                # the experiment's folder; null makes a label from the settings
resume: true              # false starts over and moves the old run aside
tuned: auto               # auto applies the matching files of tuned/; none turns them off
settled: false            # filled in: true once what the settings leave open has been decided from the task
profile: false            # true prints where the run's time went

eval:
  every: 5000             # steps between evaluations; step 0 and the last step are always evaluated
  episodes: 10            # episodes in each evaluation; 0 for no evaluation
  first_episodes: null    # at most this many at step 0
  at_once: null           # episodes played side by side; null is 16 for a suite's task, or a simulator's batch
  actions: auto           # greedy or sampled: how the policy is scored, saved and exported. auto samples where it learns chances of choices
  max_steps: 10_000       # the longest evaluation episode of a task that has no time limit ...
  cut: refused            # ... which ends the run if it goes on; scored counts its return so far
  "on": copy              # a copy of the environment; process makes it in another; training_env waits for an episode's end
  envs: {}                # further environments by name: each an id, or what differs from env, as in eval.envs.heavy.kwargs.g=15
  epsilon: 0.0            # the chance of a random action
  success: auto           # an episode succeeds at its last step, or at any. auto: last for is_success, any for success

checkpoint:
  every_seconds: 120      # time between checkpoints
  keep_buffer: true       # false deletes the saved replay once the run finishes; it then cannot be extended

log:
  every: 1000             # steps over which train.csv averages the losses
  info: []                # keys or globs of the step's info, with / for nesting, whose means are logged as info/...
  tensorboard: false      # true also writes TensorBoard events
  wandb: false            # true also sends the run to Weights & Biases
  mlflow: false           # true also sends it to MLflow

stop:
  at_return: null         # finishes the run at the first evaluation with at least this mean return
  at_success: null        # the same for the success rate
  patience: null          # finishes it after this many evaluations in a row without a new best return
  after_minutes: null     # saves it as interrupted after this long; repeat the command to go on

callbacks: []             # each my_module:MyCallback, or {class: my_module:MyCallback, ...its arguments}

init:
  from: null              # a run whose networks and normaliser this one starts from; ${seed} in the path pairs seeds
  buffer: false           # true takes its replay too
  paired: false           # filled in: whether the path has ${seed}
  sha256: null            # filled in from the source; when set, the source must match

demos:
  path: null              # a demonstration file, or a Minari dataset's id or folder
  episodes: null          # use only the first N episodes
  subsample: 1            # keep every k-th transition
  # Where the file leaves one of the next three in doubt, null refuses it.
  rescale_actions: null   # true stretches actions stored in [-1, 1], as in SB3's buffers, to the task's bounds
  zero_rows: null         # rows of zeros, or unpaid ones after every end, are padding or steps
  ends: null              # episodes that may have been cut are terminated or truncated
  allow_pickle: false     # true reads pickled arrays, which can run code: only for files you trust
  sha256: null            # filled in from the file's content; when set, the file must match
