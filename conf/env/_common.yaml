# Options of every environment. An id needs no file of its own: env=LunarLander-v3 just works.
id: ???                   # a Gymnasium id, my_module:Name-v0, or a class or function as my_module:MyEnv
kwargs: {}                # passed to the environment; on the command line, env.kwargs.x=1
wrappers: []              # each a name, or {class: name, ...its arguments}; see docs/environments.md
train_wrappers: []        # the same, applied in training only
max_episode_steps: null   # the time limit; null keeps the environment's own
normalize_obs: false      # true standardises by running statistics, within 10 unless unclipped; also bounds or dataset
frame_stack: 1            # frames in an observation; where there are images, only they are stacked
action_repeat: 1          # steps for which each action is held
pixels: false             # true observes the rendered image ...
pixel_size: 84            # ... as a square of this many pixels
channels: null            # first or last: an image's axis of channels. Setting it also makes a small 3-D grid an image
atari: null               # the protocol of an ALE game: sticky, classic or 100k; null is the bare game
action_mask: none         # where the legal actions are named: none, auto, or a key or method
action_bounds: null       # [low, high], each a number or a list, in place of a Box's infinite bounds
count: 1                  # training environments; steps count over all of them
parallel: false           # true gives each a process
timeout_seconds: 300      # how long such a process may take to answer
