"""Memory widens a stored row, which moves the places of its next observation's frames."""

import numpy as np
import pytest
from grid import PPO
from parts import TINY, drive, fingerprint

import rl_runner

SPOT = [*TINY, "env=pixel_toys:Spot", "env.kwargs.size=6", "env.count=2", "network=gru", "network.size=3"]
SPOT += ["network.window=2"]
LEARNERS = [["algo=dqn"], ["algo=ppo", *PPO, "algo.rollout_steps=30", "buffer.capacity=30"]]


@pytest.mark.parametrize("learner", LEARNERS)
def test_an_episodes_last_frame_is_kept(learner):
    agent, reached = drive([*SPOT, *learner, "buffer.capacity=30"], 0), []
    for _ in range(150):
        agent.step()
        reached += list(agent.collector.latest.next_obs)
    stored = [step[3] for step in agent.buffer.stored_steps(270, 300)]
    assert np.array_equal(stored, reached[270:])


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_checkpoint_holds_the_last_frames(here, learner):
    whole = rl_runner.train([*SPOT, *learner, "out=whole"])
    rl_runner.train([*SPOT, *learner, "total_steps=50"])
    assert fingerprint(rl_runner.train([*SPOT, *learner])) == fingerprint(whole)
