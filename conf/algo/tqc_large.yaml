# TQC at the paper's size. More options: tqc.yaml.
defaults:
  - tqc
name: tqc_large           # what tuned settings and reports call it
critics: 5                # how many
critic_hidden: [512, 512, 512] # the critics' hidden layers
warmup_steps: 5000        # steps of random actions at the start
