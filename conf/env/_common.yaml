# Options of every environment. An id needs no file of its own: env=LunarLander-v3 just works.
id: ???                   # a Gymnasium id, my_module:Name-v0, or a class as my_module:MyEnv
kwargs: {}                # passed to the environment; on the command line, env.kwargs.x=1
wrappers: []              # each a name, or {class: name, ...its arguments}; see docs/environments.md
train_wrappers: []        # the same, applied in training only
max_episode_steps: null   # the time limit; null keeps the environment's own
normalize_obs: false      # true standardises by running statistics, within 10 unless unclipped; bounds scales the space to [-1, 1]
