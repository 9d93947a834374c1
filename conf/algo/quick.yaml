# @package _global_
# A small variant of TD7, for the least CPU time to a good score with continuous actions. More options: td7.yaml.
defaults:
  - td7
  - _self_

algo:
  class: quick
  hidden: [64, 64]          # widths of the hidden layers
  embedding: 64             # width of the state and state-action embeddings
  batch_size: 128           # rows in each update
  lr: 2.0e-3                # learning rate
  lr_schedule: linear       # how it falls: constant, linear or cosine ...
  lr_horizon: 700_000       # ... over this many steps ...
  lr_end_share: 0.1         # ... to this share of its first value, where it stays
  warmup_steps: 5000        # steps of random actions at the start
  updates_per_step: 0.25    # one for each step of the four lanes
  target_every: 10          # updates between target moves
  tau: 0.2                  # how far the targets move
  policy_tau: 0.04          # how far the policy that acts moves toward the actor then; 1 is no average
  value_unit: 5.0           # a critic's output of 1 is this many times the rewards' root mean square
  pessimism: 0.5            # the target's place between the critics' mean, at 0, and the smallest, at 1
  saturation_cost: 0.1      # weight of the squared excess of the actor's unbounded outputs over 2.5
  n_step_needs_termination: true  # one-step targets, on a task whose episodes only time out
  assessment: {episodes: 3}  # least length of an assessment
  exploration: {start: 0.2, end: 0.2}  # the noise's standard deviation

buffer:
  n_step: 3
  min_error: 0.1            # in the critics' unit
  refresh_every: 100

env:
  count: 4
  normalize_obs: true
