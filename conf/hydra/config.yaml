# How a sweep (-m) runs. Of Hydra's settings, rlrun uses only these two.
defaults:
  - /hydra/launcher: basic
  - /hydra/sweeper: basic
