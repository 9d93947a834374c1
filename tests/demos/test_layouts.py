import hashlib
import shutil

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support import real_data

from rl_runner.demos.choices import Choices
from rl_runner.demos.load import load_demonstrations
from rl_runner.envs.spaces import Adapter

GOAL_SPACE = spaces.Dict(
    goal=spaces.Box(-9, 9, (1,)), state=spaces.Tuple([spaces.Discrete(6), spaces.Box(-9, 9, (2,))])
)


def padded(episodes, length):
    widths = [[(0, length - len(rows))] + [(0, 0)] * (rows.ndim - 1) for rows in episodes]
    return np.stack([np.pad(*pair, constant_values=np.nan) for pair in zip(episodes, widths, strict=True)])


@pytest.mark.parametrize("kind", ["npz", "HDF5"])
def test_d4rl(toy, kind):
    demos = toy.load(toy.flat(5, 3, 5), kind=kind)
    toy.check(demos, [5, 3, 5], [False, True, False])
    assert demos.summary() == [
        f"demonstrations: {toy.path}",
        f"  layout: D4RL-style {kind} ({', '.join(toy.flat(1))})",
        "  3 episodes, 13 steps, mean return 51.0",
        "  1 terminated, 2 truncated",
        "  no repairs",
    ]


@pytest.mark.parametrize(
    "names",
    [
        "obs acs rews next_obs dones timeouts",
        "states acts reward next_states terminations truncations",
        "observation action rew next_observation terminated truncated",
    ],
)
def test_other_spellings(toy, names):
    arrays = dict(zip(names.split(), toy.flat(5, 3).values(), strict=True))
    toy.check(toy.load(arrays), [5, 3], [False, True])


def test_axes_of_length_one_are_not_episodes(toy):
    arrays = {key: array[:, None] for key, array in toy.flat(5, 3).items()}
    toy.check(toy.load(arrays), [5, 3], [False, True])


def test_stable_baselines(toy):
    arrays = toy.flat(5, 3, 2, without=["next_observations", "terminals", "timeouts"])
    arrays |= {"episode_starts": arrays["observations"][:, 1] == 0, "episode_returns": [10, 33, 41]}
    demos = toy.load(arrays)
    toy.check(demos, [5, 3, 2], [False, True, True], final=False)
    assert "layout: Stable-Baselines npz" in toy.said(demos)


def test_steps_with_episode_lengths(toy):
    arrays = toy.flat(3, 5, without=["terminals", "timeouts"], lengths=[3, 5])
    toy.check(toy.load(arrays), [3, 5], [True, False])


@pytest.mark.parametrize(
    ("lengths", "flags", "terminated"),
    [([3, 5, 2], [True, True, False], [True, False, False]), ([3], [True], [True])],
)
def test_imitation(toy, lengths, flags, terminated):
    obs, acts, rews = map(np.concatenate, toy.episodes(*lengths))
    arrays = {"obs": obs, "acts": acts, "rews": rews, "infos": np.array([{}] * len(acts))}
    demos = toy.load(arrays | {"terminal": flags, "indices": np.cumsum(lengths[:-1])})
    toy.check(demos, lengths, terminated)
    assert "layout: imitation npz" in toy.said(demos)


def test_baselines(toy):
    obs, acs, rews = map(np.stack, toy.episodes(5, 5))
    demos = toy.load({"obs": obs[:, :-1], "acs": acs, "rews": rews, "ep_rets": rews.sum(1)})
    toy.check(demos, [5, 5], [False, False], final=False)
    assert "layout: Baselines GAIL npz" in toy.said(demos)


def test_baselines_without_rewards_reports_the_stored_returns(toy):
    obs, acs, _ = map(np.stack, toy.episodes(5, 5, 5))
    demos = toy.load({"obs": obs[:, :-1], "acs": acs, "ep_rets": [1, 2, 9]}, episodes=2)
    assert demos.reward is None
    assert "10 steps, mean return 1.5 (as stored; no rewards)" in toy.said(demos)


@pytest.mark.parametrize("final", [False, True])
def test_baselines_of_unequal_lengths(toy, final):
    obs, acs, rews = toy.episodes(1, 5, 3)
    arrays = {"obs": obs if final else [rows[:-1] for rows in obs], "acs": acs, "rews": rews}
    demos = toy.load({key: toy.ragged(episodes) for key, episodes in arrays.items()}, allow_pickle=True)
    toy.check(demos, [1, 5, 3], [True, False, True], final=final)


def test_gail_padding_is_left_out(toy):
    obs, actions, rewards = toy.episodes(2, 5, 3)
    arrays = {"obs_B_T_Do": [rows[:-1] for rows in obs], "a_B_T_Da": actions, "r_B_T": rewards}
    arrays = {key: padded(episodes, 5) for key, episodes in arrays.items()}
    demos = toy.load(arrays | {"len_B": [2, 5, 3]}, kind="HDF5")
    toy.check(demos, [2, 5, 3], [True, False, True], final=False)
    assert "layout: GAIL HDF5" in toy.said(demos)


@pytest.mark.parametrize(("kind", "member"), [("npz", ""), ("HDF5", ""), ("HDF5", "_index_")])
def test_nested_observations(toy, kind, member):
    arrays = toy.flat(2)
    for name in ("observations", "next_observations"):
        rows = arrays.pop(name)
        arrays[f"{name}/state/{member}1"], arrays[f"{name}/state/{member}0"] = rows, rows[:, 1].astype(int)
        arrays[f"{name}/goal"], arrays[f"{name}/spare"] = rows[:, 1:] + 7, rows
    demos = toy.load(arrays, kind=kind, observations=GOAL_SPACE)
    assert demos.obs.tolist() == [[7, 1, 0, 0, 0, 0, 0, 0, 0], [8, 0, 1, 0, 0, 0, 0, 0, 1]]
    assert demos.next_obs[1].tolist() == [9, 0, 0, 1, 0, 0, 0, 0, 2]
    assert demos.repairs == ("left out parts of the observations that the environment lacks: spare",)


def test_pickled_dict_observations(toy):
    obs, acs, rews = toy.episodes(5, 5)
    dicts = np.array([[{"b": row[1:], "a": row[:1]} for row in rows] for rows in obs])
    space = spaces.Dict(a=spaces.Box(0, 9), b=spaces.Box(0, 9))
    demos = toy.load({"obs": dicts, "acs": acs, "rews": rews}, observations=space, allow_pickle=True)
    toy.check(demos, [5, 5], [False, False])


def test_tuple_observations_stored_as_columns(toy):
    space = spaces.Tuple([spaces.Box(0, 9, ()), spaces.Box(0, 9, ())])
    toy.check(toy.load(toy.flat(5, 3), observations=space), [5, 3], [False, True])


def test_first_episodes(toy):
    arrays = toy.flat(5, 3, 5)
    arrays["rewards"][-1] = arrays["actions"][-1] = arrays["observations"][-1] = np.nan
    demos = toy.load(arrays, episodes=2)
    toy.check(demos, [5, 3], [False, True])
    assert "2 episodes (the first of 3), 8 steps, mean return 21.5" in toy.said(demos)


@pytest.mark.parametrize("without", [[], ["next_observations"]])
def test_absorbing_indicator_is_zero(toy, without):
    plain, marked = (toy.load(toy.flat(5, 3, without=without), absorbing=flag) for flag in (False, True))
    assert np.array_equal(marked.obs, np.pad(plain.obs, [(0, 0), (0, 1)]))
    assert np.array_equal(marked.next_obs, np.pad(plain.next_obs, [(0, 0), (0, 1)]))


def test_hash_follows_the_content_and_location_is_absolute(toy, tmp_path, monkeypatch):
    first = toy.load(toy.flat(5, 3))
    assert first.settings["sha256"] == hashlib.sha256(toy.path.read_bytes()).hexdigest()
    shutil.copy(toy.path, tmp_path / "copy-v0")
    monkeypatch.chdir(tmp_path)
    copy = toy.load("copy-v0", episodes=1)
    assert (copy.settings["sha256"], copy.settings["path"]) == (first.settings["sha256"], str(tmp_path / "copy-v0"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "env_id", "answer", "rows", "terminated"),
    [
        ("Hopper-v4.hdf5", "Hopper-v4", "2 episodes, 2,000 steps, mean return 3717.5", 2000, 0),
        ("HalfCheetah-v4.hdf5", "HalfCheetah-v4", "2 episodes, 2,000 steps, mean return 4034.8", 2000, 0),
        ("sb2_cartpole.npz", "CartPole-v1", "100 episodes, 49,527 steps, mean return 495.3", 49_428, 1),
        ("imitation_pendulum.npz", "Pendulum-v1", "56 episodes, 11,200 steps, mean return -189.4", 11_200, 0),
        ("Reacher-v1.h5", "Reacher-v4", "103 episodes, 5,150 steps, mean return -4.2", 5047, 0),
    ],
)
def test_real_files(name, env_id, answer, rows, terminated):
    path = real_data(f"demos/{name}")
    with gymnasium.make(env_id) as env:
        adapter = Adapter.from_spaces(env.observation_space, env.action_space)
        demos = load_demonstrations(str(path), adapter, env.spec.max_episode_steps, Choices(), need_rewards=True)
        for episodes in (1, 2):
            load_demonstrations(str(path), adapter, env.spec.max_episode_steps, Choices(episodes))
    assert f"  {answer}" in demos.summary()
    assert demos.obs.shape == (rows, adapter.obs_dim)
    assert (demos.ended.sum(), demos.terminated.sum()) == (int(answer.split()[0]), terminated)
    assert np.abs(demos.action).max() <= 1
    carries_on = (demos.next_obs[:-1] == demos.obs[1:]).all(axis=1)
    assert np.array_equal(carries_on, ~demos.ended[:-1])
