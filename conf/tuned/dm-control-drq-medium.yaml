# The paper's tasks of medium difficulty.
match:
  algo: [drq_v2]
  env:
    - dm_control/acrobot-swingup-v0
    - dm_control/cartpole-swingup_sparse-v0
    - dm_control/cheetah-run-v0
    - dm_control/finger-turn_easy-v0
    - dm_control/finger-turn_hard-v0
    - dm_control/hopper-hop-v0
    - dm_control/quadruped-run-v0
    - dm_control/quadruped-walk-v0
    - dm_control/reacher-easy-v0
    - dm_control/reacher-hard-v0
    - dm_control/walker-run-v0
algo:
  exploration: {decay_steps: 500_000}
