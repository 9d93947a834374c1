# SAC with its paper's rate of 3e-4 throughout, on every task. More options: sac.yaml.
defaults:
  - sac
name: sac_paper           # what tuned settings and reports call it
