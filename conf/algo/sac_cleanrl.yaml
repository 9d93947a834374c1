# SAC whose critics and temperature learn at 1e-3, as CleanRL's do, so lr is the actor's alone. More options: sac.yaml.
defaults:
  - sac
name: sac_cleanrl         # what tuned settings and reports call it
critic_lr: 1.0e-3         # the critics' learning rate
temperature_lr: 1.0e-3    # the temperature's
