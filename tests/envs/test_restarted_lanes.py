import numpy as np
from envs.simulators import Walks
from parts import TINY, logged

import rl_runner


class Abandoned(Walks):
    """Lane 0 succeeds early in its second episode, which the evaluation at step 60 abandons."""

    def step(self, actions):
        *result, _ = super().step(actions)
        return *result, {"success": (np.arange(self.num_envs) == 0) & (self.steps == 23)}


def test_an_abandoned_episodes_success_does_not_pass_to_the_next(here):
    task = ["env.count=2", "env.kwargs.hidden=true", "eval.on=training_env", "eval.every=60", "total_steps=110"]
    run = rl_runner.train([*TINY, *task], env=Abandoned)
    assert logged(run, "episode_success") == [(40, 0), (40, 0), (100, 0), (100, 0)]
