"""What is read beside an episode's last observation, where that is missing or already the next episode's."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from parts import TINY, drive

import rl_runner
from rl_runner.cli import record


class Gates(gymnasium.Env):
    """Its observation and its picture are the time. It allows action 0 at times 0 and 1, and action 1 at the last."""

    metadata = {"render_modes": ["rgb_array"]}
    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def __init__(self, mask="info", last="given", terminates=False, render_mode=None):
        self.in_info, self.last, self.terminates, self.time = mask == "info", last, terminates, np.zeros(1, "f")
        if mask == "method":
            self.action_masks = self.legal

    def legal(self):
        return np.int8([1, 0] if self.time < 2 else [0, self.last == "given"])

    def info(self):
        is_given = self.in_info and (self.time < 2 or self.last != "absent")
        return {"action_mask": self.legal()} if is_given else {}

    def reset(self, *, seed=None, options=None):
        self.time[:] = 0
        return self.time, self.info()

    def step(self, action):
        self.time += 1
        ended = self.time[0] == 2
        return self.time, 0.0, ended and self.terminates, ended, self.info()

    def render(self):
        return np.full((8, 8, 3), self.time[0], np.uint8)


class Vector(gymnasium.vector.SyncVectorEnv):
    def __init__(self, num_envs, mode="SameStep", final_info=True, **options):
        super().__init__([lambda: Gates(**options)] * num_envs, autoreset_mode=mode)
        self.dropped = () if final_info else ("final_info", "_final_info")

    def step(self, actions):
        *outcome, info = super().step(actions)
        return *outcome, {key: value for key, value in info.items() if key not in self.dropped}


def last_step(task, *overrides, **options):
    """What replay is given as an episode's last observation, and whether the run says that it was lost."""
    kwargs = (f"env.kwargs.{key}={value}" for key, value in options.items())
    agent = drive([f"env={__name__}:{task}", *TINY, "algo=dqn", "env.action_mask=auto", *kwargs, *overrides], 4)
    assert agent.collector.latest.ended[0]
    return agent.collector.latest.next_obs[0], any("bootstraps from the one before" in x for x in agent.warnings)


@pytest.mark.parametrize(
    ("task", "options", "is_lost"),
    [
        ("Gates", {}, False),
        ("Gates", {"last": "absent"}, True),
        ("Gates", {"last": "empty"}, True),
        ("Vector", {}, False),
        ("Vector", {"final_info": False}, True),
        ("Vector", {"mask": "method"}, True),
        ("Vector", {"mask": "method", "mode": "NextStep"}, False),
    ],
)
def test_a_time_limit_bootstraps_from_an_observation_with_its_own_mask(task, options, is_lost):
    row, warned = last_step(task, **options)
    assert (row.tolist(), warned) == ([1, 1, 0] if is_lost else [2, 0, 1], is_lost)


@pytest.mark.parametrize(("task", "options"), [("Gates", {"last": "empty"}), ("Vector", {"mask": "method"})])
def test_a_termination_keeps_its_observation_and_needs_no_mask(task, options):
    row, warned = last_step(task, terminates=True, **options)
    assert (row.tolist(), warned) == ([2, 1, 1], False)


@pytest.mark.parametrize(("mode", "time"), [("NextStep", 2), ("SameStep", 1)])
def test_the_last_picture_is_never_the_next_episodes_first(mode, time):
    row, warned = last_step("Vector", "env.pixels=true", "env.pixel_size=8", mask="none", mode=mode)
    assert (set((row * 255).round()), warned) == ({time}, time == 1)


class Goal(gymnasium.wrappers.TransformObservation):
    def __init__(self, env):
        keys = "achieved_goal", "desired_goal", "observation"
        space = spaces.Dict(dict.fromkeys(keys, env.observation_space))
        super().__init__(env, lambda time: dict.fromkeys(keys, time), space)


def test_the_goals_of_a_lost_observation_still_explain_its_reward():
    row, _ = last_step("Gates", f"env.wrappers=[{__name__}:Goal]", last="empty")
    assert row.tolist() == [2, 2, 1, 1, 0]


@pytest.mark.parametrize("last", ["given", "empty"])
def test_a_recording_says_so_too(here, capsys, last):
    task = [f"env={__name__}:Gates", f"env.kwargs.last={last}", "algo=dqn", "total_steps=0", "eval.episodes=0"]
    run = rl_runner.train(task)
    assert record.run([str(run), "--episodes", "1"]) == 0
    assert ("bootstraps from the one before" in capsys.readouterr().out) == (last == "empty")
