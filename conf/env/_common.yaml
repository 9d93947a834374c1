# Options of every environment. An id needs no file of its own: env=LunarLander-v3 just works.
id: ???                   # a Gymnasium id, my_module:Name-v0, or a class or function as my_module:MyEnv
kwargs: {}                # passed to the environment; on the command line, env.kwargs.x=1
wrappers: []              # each a name, or {class: name, ...its arguments}; see docs/environments.md
train_wrappers: []        # the same, applied in training only
max_episode_steps: null   # the time limit; null keeps the environment's own
normalize_obs: null       # true standardises by running statistics, within 10 unless unclipped; also bounds, dataset or false
standardize: null         # fields that are standardised in any case, images too; null finds those at no usable scale
frame_stack: 1            # frames in an observation; where there are images, only they are stacked
action_repeat: 1          # steps for which each action is held
pixels: false             # true observes the rendered image ...
pixel_size: 84            # ... as a square of this many pixels
channels: auto            # an image's axis of channels, by its shape. first or last also makes a small 3-D grid an image
mission: null             # whether MiniGrid's mission is an input; null keeps one that varies
own_startup: null         # whether each copy's constructor draws its own numbers, and episodes' seeds reach its generators; null finds out
atari: null               # the protocol of an ALE game: sticky, classic or 100k; null is the bare game
clears_on_seed: null      # whether a seed makes it forget its state, which is then put back; null finds out
actor_sees: null          # the keys of a Dict observation that the actor gets; null is all but the robot libraries' privileged one
critic_sees: null         # those that the critics get; null is all
action_mask: auto         # where the legal actions are named: auto, none, or a key, attribute or method
action_bounds: null       # [low, high], each a number or a list, in place of a Box's infinite bounds
check_goals: true         # under HER, refuses a compute_reward that ignores the goal or disagrees with what steps pay
count: 1                  # training environments; steps count over all of them
vector: auto              # auto takes the task's own batched form, where it has one that is the same task; or copies
stagger: 0                # cuts first episodes at lengths spread up to this; null is the time limit, or else 1000, if lanes reset singly
parallel: false           # true spreads copies over a process for each core
timeout_seconds: 300      # how long such a process may take to answer
