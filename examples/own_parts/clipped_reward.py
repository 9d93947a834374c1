"""The environment's reward within a limit: a reward source of your own."""

from torch import Tensor

from rl_runner import RewardSource, Transitions


class ClippedReward(RewardSource):
    def rewards(self, steps: Transitions) -> Tensor:
        clipped = steps.reward.clamp(-self.options.limit, self.options.limit)
        self.log(clipped_reward=clipped)
        return clipped
