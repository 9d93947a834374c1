"""Twin delayed DDPG (Fujimoto et al. 2018).

DDPG with two critics and a smoothed target. The count of critics and the delay are settings in its YAML.
"""

from torch import Tensor

from rl_runner import rules
from rl_runner.algorithms.ddpg import DDPG
from rl_runner.algorithms.losses import smooth_action
from rl_runner.buffers.batch import Batch


class TD3(DDPG):
    option_rules = rules.each(rules.NOT_NEGATIVE, "target_noise target_noise_clip")
    added_options = {"critics": 2}

    def next_value(self, batch: Batch) -> Tensor:
        action = self.actor_target(batch.next_obs)
        noise = self.normal(*action.shape)
        action = smooth_action(action, noise, self.options.target_noise, self.options.target_noise_clip)
        return self.target_value(batch.next_obs, batch.unless_absorbed(action))
