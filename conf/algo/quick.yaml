# @package _global_
# A small TD7, for the least CPU time to a good score with continuous actions. More options: td7.yaml.
defaults:
  - td7
  - _self_

algo:
  name: quick               # what tuned settings and reports call it
  hidden: [64, 64]          # widths of the hidden layers
  embedding: 64             # width of the state and state-action embeddings
  batch_size: 128           # rows in each update
  lr: 2.0e-3                # learning rate
  warmup_steps: 5000        # steps of random actions at the start
  updates_per_step: 0.25    # one for each step of the four lanes
  target_every: 100         # updates between target moves
  n_step_needs_termination: true  # one-step targets, on a task whose episodes only time out
  exploration: {start: 0.2, end: 0.2}  # the noise's standard deviation

buffer:
  n_step: 3

env:
  count: 4
  normalize_obs: true
