import pytest
from parts import TINY, logged
from pixel_toys import Tagged

import rl_runner


class Modest(Tagged):
    """Only its short episodes succeed, and the others say nothing."""

    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"success": True} if self.last < 5 else {}


@pytest.mark.parametrize("count", [1, 3])
def test_episodes_after_the_first_success_log_their_failures(here, count):
    run = rl_runner.train([*TINY, f"env.count={count}"], env=Modest)
    successes = logged(run, "episode_success")
    expected = [(step, length < 5) for step, length in logged(run, "episode_length") if step >= successes[0][0]]
    assert successes == expected and not all(success for _, success in expected)
