# The latest rollout of an on-policy algorithm, such as ppo.
class: rollout
capacity: ${oc.select:algo.rollout_steps,2048}  # one rollout
