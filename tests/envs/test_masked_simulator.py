import pytest
from parts import TINY

import rl_runner


def test_a_simulator_that_exists_once_is_not_copied_for_its_masks(here):
    task = ["algo=dqn", "env=envs.simulators:targets", "env.kwargs.masked=true", "env.count=3"]
    with pytest.raises(rl_runner.BadInput, match="makes copies"):
        rl_runner.train([*TINY, *task, "eval.on=training_env"])
