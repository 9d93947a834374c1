# The environment's reward within a limit.
class: clipped_reward:ClippedReward
name: clipped
limit: 1.0                # the largest size of a reward
