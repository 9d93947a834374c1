"""Offline datasets: D4RL's quirks, and the files of robomimic and d3rlpy."""

import tracemalloc

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support import real_data

from rl_runner.demos.choices import Choices
from rl_runner.demos.load import load_demonstrations
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput

LENGTHS, FELL = [3, 5, *[2] * 9, 4], [True, False, *[True] * 10]  # episode 10 must come after episode 2


def robomimic(toy, lengths=LENGTHS, **changes):
    arrays = {}
    for n, (obs, actions, rewards) in enumerate(zip(*toy.episodes(*lengths), strict=True)):
        episode = {"obs/flat": obs[:-1], "next_obs/flat": obs[1:], "actions": actions, "rewards": rewards}
        episode |= {"dones": np.arange(len(actions)) // max(1, len(actions) - 1), "states": np.ones((len(actions), 7))}
        arrays |= {f"data/demo_{n}/{key}": array for key, array in episode.items()}
    return arrays | {"mask/train": [b"demo_0"]} | changes


def d3rlpy(toy):
    arrays = {"version": "2.1", "num_episodes": len(LENGTHS), "columns": ["observations", "actions"]}
    for n, (obs, actions, rewards) in enumerate(zip(*toy.episodes(*LENGTHS), strict=True)):
        episode = {"observations": obs[:-1], "actions": actions, "rewards": rewards[:, None], "terminated": FELL[n]}
        arrays |= {f"{key}_{n}": array for key, array in episode.items()}
    return arrays


def test_robomimic(toy):
    demos = toy.load(robomimic(toy, **{"data/demo_0/dones": [0, 1, 1]}), kind="hdf5")
    toy.check(demos, LENGTHS, FELL)
    assert "layout: robomimic HDF5" in toy.said(demos) and "ignored 1 end flag inside episodes" in demos.repairs
    named = toy.load(robomimic(toy), kind="hdf5", observations=spaces.Dict(flat=toy.observation_space))
    toy.check(named, LENGTHS, FELL)


def test_a_first_episode_of_whole_numbers_does_not_round_the_rest(toy):
    arrays = robomimic(toy, [2, 2], **{"data/demo_0/rewards": [1, 2], "data/demo_1/rewards": [0.5, 0.25]})
    assert toy.load(arrays, kind="hdf5").reward.tolist() == [1, 2, 0.5, 0.25]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a: {k: v for k, v in a.items() if "obs" not in k}, "robomimic's layout, but no 'obs'"),
        (lambda a: {k: v for k, v in a.items() if k != "data/demo_1/rewards"}, "episode 1, .*'rewards' is missing"),
        (lambda a: a | {"data/demo_1/obs/flat": np.ones((4, 2))}, r"of 5 steps, 'obs/flat' has shape \(4, 2\)"),
        (lambda a: a | {"data/demo_0/rewards": ["a", "b", "c"]}, "Store numbers"),
    ],
)
def test_unusable_robomimic_files(toy, change, cause):
    with pytest.raises(BadInput, match=cause):
        toy.load(change(robomimic(toy)), kind="hdf5")


def test_d3rlpy(toy):
    arrays = d3rlpy(toy)
    toy.check(toy.load(arrays, kind="hdf5"), LENGTHS, FELL, final=False)
    for n in range(len(LENGTHS)):
        arrays[f"observations_{n}_0"], arrays[f"observations_{n}_1"] = np.hsplit(arrays.pop(f"observations_{n}"), 2)
    pair = spaces.Tuple([spaces.Box(0, 99), spaces.Box(0, 99)])
    toy.check(toy.load(arrays, kind="hdf5", observations=pair), LENGTHS, FELL, final=False)


def test_d3rlpy_1(toy):
    arrays = toy.flat(3, 4, 2, without=["timeouts", "next_observations"])
    arrays |= {"episode_terminals": arrays["terminals"], "terminals": np.arange(9) == 2}
    toy.check(toy.load(arrays, kind="hdf5"), [3, 4, 2], [True, False, False], final=False)


def test_fragments_are_steps_but_not_episodes(toy):
    arrays = toy.flat(40, 1, 40, 1, 1, without=["timeouts"], terminals=np.arange(83) == 81)
    demos = toy.load(arrays, limit=42)
    toy.check(demos, [40, 1, 40, 1, 1], [False, False, False, True, False])
    assert demos.returns.tolist() == [780, 1580, 30]
    assert demos.contents[1:] == ("3 episodes, 83 steps, mean return 796.7", "1 terminated, 2 truncated")
    assert "kept the 2 steps of 2 fragments too short to count as episodes" in demos.repairs
    assert toy.load(arrays, limit=42, episodes=2).returns.tolist() == [780, 1580]
    with pytest.raises(BadInput, match="has 3 episodes, fewer than the 4"):
        toy.load(arrays, limit=42, episodes=4)


@pytest.mark.parametrize("following", [[[0, 0], [0, 0], [0, 0]], [[1, 0], [2, 0], [0.1, 0]]])
def test_a_termination_never_leads_to_a_reset_state(toy, following):
    arrays = toy.flat(30, 40, 30, 20, without=["timeouts"], terminals=np.isin(np.arange(120), [29, 69, 119]))
    honest = toy.load(arrays, limit=50)
    assert honest.next_obs[honest.terminated].tolist() == [[0, 30], [1, 40], [3, 20]]
    arrays["next_observations"][arrays["terminals"]] = following
    demos = toy.load(arrays, limit=50)
    assert demos.next_obs[demos.ended].tolist() == [[0, 29], [1, 39], [2, 30], [3, 19]]
    assert "terminations lead to reset states" in toy.said(demos)


@pytest.mark.parametrize("without", [[], ["next_observations"]])
def test_a_file_of_many_blocks_is_read_right_and_not_held_twice(toy, without):
    rows = np.arange(300_000)
    obs = np.float32(rows + rows // 1000)[:, None].repeat(11, axis=1)
    arrays = {"observations": obs, "next_observations": obs + 1, "actions": np.float32(rows % 6)[:, None]}
    arrays |= {"rewards": np.float32(rows), "terminals": rows < 0}
    path = toy.save({key: array for key, array in arrays.items() if key not in without})
    tracemalloc.start()
    demos = toy.load(path, limit=1000, observations=spaces.Box(0, 1e6, (11,)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    kept = rows[rows % 1000 < 1000 - len(without)]
    assert np.array_equal(demos.reward, kept) and np.array_equal(demos.obs, obs[kept])
    assert np.array_equal(demos.next_obs, demos.obs + 1)
    assert np.array_equal(demos.action[:, 0], np.minimum(kept % 6, 4) / 2 - 1)
    assert "clipped 50,000 of 300,000 actions to the bounds (furthest out: 5)" in demos.repairs
    assert peak < 1.6 * (2 * obs.nbytes + 8 * len(rows))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "episodes", "rows", "fell", "mean", "worst", "best"),
    [
        ("hopper-medium", 21, 9013, 21, 1327.4, 427, 1840),
        ("hopper-medium-expert", 16, 11_186, 8, 2421.9, 774, 3658),
        ("halfcheetah-medium", 9, 8991, 0, 4865.8, 4547, 5119),
        ("halfcheetah-medium-expert", 9, 8991, 0, 6728.9, 4539, 10_730),
    ],
)
def test_d4rl_subsets(name, episodes, rows, fell, mean, worst, best):
    path = real_data(f"offline/{name}-v2-10k.hdf5")
    with gymnasium.make("Hopper-v4" if "hopper" in name else "HalfCheetah-v4") as env:
        adapter = Adapter.from_spaces(env.observation_space, env.action_space)
    demos = load_demonstrations(str(path), adapter, 1000, Choices())
    assert demos.contents[1] == f"{episodes} episodes, {rows:,} steps, mean return {mean}"
    assert (len(demos.obs), demos.terminated.sum()) == (rows, fell)
    assert [demos.returns.min(), demos.returns.max()] == pytest.approx([worst, best], abs=0.6)
    assert np.array_equal((demos.next_obs[:-1] == demos.obs[1:]).all(axis=1), ~demos.ended[:-1])
    assert np.array_equal(demos.next_obs[demos.terminated], demos.obs[demos.terminated])
