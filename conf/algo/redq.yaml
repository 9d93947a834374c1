# Randomised ensembled double Q-learning (Chen et al. 2021). More options: sac.yaml.
defaults:
  - sac
class: redq
critics: 10               # how many; the actor maximises their mean
subset: 2                 # the target is the smallest of this many, drawn afresh for each update
updates_per_step: 20      # of the critics
actor_every: ${.updates_per_step} # updates between actor updates
critic_layer_norm: ${.layer_norm} # layer_norm for the critics alone
critic_dropout: 0.0       # chance of dropping each of their hidden units, in every pass
entropy_per_dimension: -1.0 # times the action's dimensions, the entropy to steer toward if target_entropy is null
entropy_in_target: true   # false leaves the entropy bonus out of the critics' target, as for sparse rewards
