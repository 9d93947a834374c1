# Dropout Q-functions (Hiraoka et al. 2022): REDQ with two regularised critics. More options: redq.yaml.
defaults:
  - redq
name: droq                # what tuned settings and reports call it
critics: 2                # how many
critic_layer_norm: true   # layer_norm for the critics alone
critic_dropout: 0.01      # chance of dropping each of their hidden units, in every pass
