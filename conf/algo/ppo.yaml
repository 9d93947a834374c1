# @package _global_
# Proximal policy optimisation (Schulman et al. 2017), at CleanRL's MuJoCo settings. More options: _common.yaml.
defaults:
  - override /buffer: rollout
  - _self_

# for_envs:A,B is A, or B for each environment if that is more; from_envs:N,A,B is A, or B from N environments on. So
# from 128 on, a run has 500 rollouts with 16 steps of each, in 32 minibatches. Epochs fall from 10 to 6 at 256 and to 4
# at 512: with more, a balanced pole collapses, and with fewer, LunarLander is not learned in time.
# In CleanRL's names, rollout_steps is num_envs x num_steps (its batch_size), batch_size is that / num_minibatches,
# clip and value_clip are both clip_coef, and value_weight is half of vf_coef. To anneal as it does, set lr_horizon
# to total_steps.
total_steps: ${for_envs:1_000_000,8000}
algo:
  class: ppo
  actions: any
  rollout_steps: ${whole_rounds:${for_envs:2048,16}}  # steps, over all environments, that are collected, learned from and dropped
  epochs: ${from_envs:256,10,${from_envs:512,6,4}}  # passes over them
  batch_size: ${for_envs:64,0.5}  # rows in each update
  lr: 3.0e-4                # learning rate ...
  lr_schedule: linear       # ... which is constant, or falls to 0 along a line or a half cosine ...
  lr_horizon: ${for_envs:1_000_000,8000}  # ... over this many steps, whatever total_steps is; null keeps it constant
  desired_kl: null          # before each update, the rate falls if the KL is over twice this, and rises if it is under half
  max_kl: null              # a rollout is dropped after the first update whose approx_kl is over this
  eps: 1.0e-5
  max_grad_norm: 0.5        # of both networks together ...
  clip_apart: false         # ... or of each on its own
  gamma: 0.99               # discount
  gae_lambda: 0.95          # how far advantages look ahead
  hidden: [64, 64]          # widths of the hidden layers
  actor_hidden: ${.hidden}  # the actor's alone
  critic_hidden: ${.hidden} # the value network's alone
  activation: tanh          # relu, elu, tanh, silu, gelu or mish
  distribution: gaussian    # of continuous actions; or beta, which keeps within their bounds
  actor_output: clip        # the Gaussian's mean is the network's output, or its tanh, as TD3's and BC's are
  log_std: null             # the first log deviation, in the [-1, 1] scale. null: 0, or a deviation of 1 in the task's units where the range is over 10
  clip: 0.2                 # how far from 1 the ratio of probabilities is worth moving
  value_clip: 0.2           # how far a value is worth moving: the larger of the clipped and the plain error counts. null for none
  value_weight: 0.25        # of the mean squared value error, as Stable-Baselines3's vf_coef is
  entropy_weight: 0.0       # of the entropy bonus
  normalize_advantage: true # standardises the advantages of each minibatch; rollout, those of the whole rollout
  normalize_reward: true    # in learning, divides rewards by the discounted return's deviation, or a fifth of their mean if more, and clips at 10
  warmup_steps: 0

env:
  normalize_obs: true
  stagger: ${from_envs:64,0,null}
eval:
  every: ${for_envs:20_480,160}
