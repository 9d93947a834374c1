"""Files of a vector environment, whose rows take turns between its lanes."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from rl_runner.errors import BadInput

LIMIT, STEPS = 20, 90
TASK = {"limit": LIMIT, "observations": spaces.Box(-9, 9, (4,)), "actions": spaces.Discrete(2)}


def played(lanes, reset="NextStep", limit=LIMIT):
    """Arrays of (steps, lanes, ...), of which some episodes terminate and some run out of time."""
    settings = {"vector_kwargs": {"autoreset_mode": reset}, "max_episode_steps": limit}
    envs, rng = gymnasium.make_vec("CartPole-v1", lanes, "sync", **settings), np.random.default_rng(0)
    obs, starts, steps, rows = envs.reset(seed=0)[0], np.ones(lanes, bool), np.zeros(lanes, int), []
    for _ in range(STEPS):
        actions = rng.integers(2, size=lanes)
        reached, rewards, fell, cut, _ = envs.step(actions)
        rows.append({"obs": obs, "actions": actions, "rewards": rewards, "next_obs": reached, "terminals": fell})
        rows[-1] |= {"timeouts": cut, "dones": fell | cut, "episode_starts": starts, "timestep": steps}
        rows[-1] |= {"infos/env_id": np.arange(lanes)}
        obs, starts, steps = reached, fell | cut, (steps + 1) * ~(fell | cut)
    return {key: np.stack([row[key] for row in rows]) for key in rows[0]}


def stored(arrays, keys, flat=True):
    return {key: np.concatenate(arrays[key]) if flat else arrays[key] for key in ["obs", "actions", *keys.split()]}


@pytest.mark.parametrize("reset", ["NextStep", "SameStep"])
@pytest.mark.parametrize("lanes", [3, 8])
@pytest.mark.parametrize(
    ("keys", "flat", "sign"),
    [
        ("rewards next_obs terminals timeouts", True, "next observations are those of {} lanes"),
        ("rewards terminals timeouts", True, "only if its rows take turns"),
        ("rewards dones timestep", True, "'timestep' shows {} lanes"),
        ("rewards dones infos/env_id", True, "'infos/env_id' shows {} lanes"),
        ("rewards episode_starts", True, "lanes that run side by side"),
        ("rewards episode_starts", False, "lanes that run side by side"),
        ("rewards next_obs", False, "next observations are those of {} lanes"),
    ],
)
def test_lanes_that_the_file_proves_are_refused(toy, reset, lanes, keys, flat, sign):
    arrays = stored(played(lanes, reset), keys, flat)
    with pytest.raises(BadInput, match=rf"{sign.format(lanes)}.*swapaxes"):
        toy.fresh(arrays, ends="terminated", env={"max_episode_steps": LIMIT}, **TASK)
    assert len(toy.load(arrays, **TASK).obs)  # a saved run goes on


@pytest.mark.parametrize("lanes", [2, 4, 150])
def test_lanes_that_run_out_of_time_together(toy, lanes):
    with pytest.raises(BadInput, match="only if its rows take turns"):
        toy.fresh(stored(played(lanes, "SameStep", limit=5), "dones"), **TASK | {"limit": 5})


def test_as_many_episodes_as_the_time_limit_has_steps(toy):
    arrays = {key: array[:5] for key, array in stored(played(3), "rewards terminals", flat=False).items()}
    with pytest.raises(BadInput, match=r"5 episodes of 3 steps.*swapaxes.*env\.max_episode_steps"):
        toy.fresh(arrays, **TASK | {"limit": 5})
    assert len(toy.fresh(arrays, env={"max_episode_steps": 5}, **TASK | {"limit": 5}).obs) == 10


@pytest.mark.parametrize("reset", ["NextStep", "SameStep"])
def test_the_advice_gives_only_true_steps(toy, reset):
    arrays = played(3, reset)
    real = arrays["rewards"] != 0
    true = dict(zip(map(bytes, arrays["obs"][real]), map(bytes, arrays["next_obs"][real]), strict=True))
    arrays["timeouts"][-1] = True
    swapped = {key: array.swapaxes(0, 1) for key, array in arrays.items()}
    demos = toy.fresh(stored(swapped, "rewards terminals timeouts timestep infos/env_id"), zero_rows="padding", **TASK)
    assert demos.reward.all() and demos.terminated.sum() == arrays["terminals"].sum()
    going = ~demos.terminated
    assert [true[bytes(row)] for row in demos.obs[going]] == list(map(bytes, demos.next_obs[going]))


def test_true_next_observations_need_no_order(toy):
    arrays = stored(played(3, "SameStep"), "rewards next_obs terminals timeouts dones timestep")
    arrays["next_obs"][arrays["dones"]] += 1
    assert np.array_equal(toy.fresh(arrays, **TASK).next_obs, arrays["next_obs"])


@pytest.mark.parametrize("factor", [1, 2, 3])
def test_one_lane_under_a_multiple_of_the_time_limit_is_one_lane(toy, factor):
    arrays = stored(played(1, "SameStep", limit=3 * factor), "terminals timeouts timestep episode_starts")
    assert len(toy.fresh(arrays, env={"max_episode_steps": 3}, **TASK | {"limit": 3}).obs)
