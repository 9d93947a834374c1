import os
import pickle
import zipfile

import h5py
import numpy as np
import pytest
from gymnasium import spaces

from rl_runner.errors import BadInput


def refusal(toy, source, **options):
    with pytest.raises(BadInput) as caught:
        toy.load(source, **options)
    assert str(toy.path.parent) in str(caught.value)
    return str(caught.value)


class MakesFolder:
    """Leaves a trace when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"observations": spaces.Box(0, 1, (3,))}, "observations of shape (3,) and actions of shape (1,)"),
        ({"actions": spaces.Box(0, 1, (6,))}, "observations of shape (2,) and actions of shape (6,)"),
        ({"observations": spaces.Dict(goal=spaces.Box(0, 1, (2,)))}, "observations of shape goal (2,)"),
    ],
)
def test_wrong_task_gives_both_shapes(toy, options, wanted):
    message = refusal(toy, toy.flat(4), **options)
    assert f"observations of shape (2,) and actions of shape (1,), but the environment has {wanted}" in message


def test_transposed_observations_are_another_task(toy):
    arrays = toy.flat(3, without=["next_observations"], observations=np.zeros((3, 3, 2)))
    assert "(3, 2)" in refusal(toy, arrays, observations=spaces.Box(0, 1, (2, 3)))


@pytest.mark.parametrize("action", [2, -1, 0.5])
def test_impossible_discrete_action(toy, action):
    message = refusal(toy, toy.flat(1, 2, actions=[0, 1, action]), actions=spaces.Discrete(2))
    assert f"action {action} at step 2 of episode 2" in message


def test_impossible_discrete_observation(toy):
    assert "lies outside" in refusal(toy, toy.flat(5), observations=spaces.MultiDiscrete([2, 2]))


@pytest.mark.parametrize(
    ("without", "cause"),
    [
        (
            ["actions", "next_observations", "timeouts"],
            "no actions. Keys found: observations, rewards, terminals.",
        ),
        (["observations"], "no observations. Keys found: actions,"),
        (["terminals", "timeouts", "next_observations"], "no key that shows where episodes end. Keys found:"),
    ],
)
def test_missing_keys(toy, without, cause):
    assert cause in refusal(toy, toy.flat(3, without=without))


@pytest.mark.parametrize("key", ["observations", "next_observations", "actions", "rewards"])
@pytest.mark.parametrize(("value", "shown"), [(np.nan, "NaN"), (-np.inf, "-inf"), (1e300, "1e+300")])
def test_values_that_are_not_finite(toy, key, value, shown):
    arrays = toy.flat(5, 3)
    arrays[key] = arrays[key].astype(np.float64)
    arrays[key][6] = value
    message = refusal(toy, arrays)
    assert f"{key.replace('_', ' ')} hold {shown}, first at step 2 of episode 2" in message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rewards": [1.0, 2.0]}, "'rewards' has 2 rows where the actions call for 3"),
        ({"episode_starts": [1, 0]}, "'episode_starts' has 2 rows"),
        ({"terminals": [0, 0.5, 1]}, "'terminals' holds 0.5"),
        ({"timeouts": np.zeros((3, 2))}, "'timeouts' has shape (3, 2)"),
        ({"rewards": 3.0}, "'rewards' is a single value"),
        ({"observations": ["0.jpg", "1.jpg", "2.jpg"]}, "'observations' holds <U5 values"),
        ({"actions/arm": np.zeros(3)}, "but the environment takes 'actions' (1,)"),
        ({"lengths": [1, 1]}, "'lengths' adds up to 2 steps, but there are 3"),
        ({"lengths": [1.5, 1.5]}, "'lengths' must hold whole numbers"),
        ({"next_observations": np.zeros((3, 1, 2))}, "differ in shape"),
        ({"rlrun_format": 2}, "newer rlrun"),
    ],
)
def test_malformed_steps(toy, changes, cause):
    assert cause in refusal(toy, toy.flat(3, **changes))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"len_B": [5, 6]}, "Episode 2 has length 6 and 5 actions"),
        ({"rews": np.zeros((2, 4))}, "'rews' has 8 rows where the actions call for 10"),
        ({"obs": np.zeros(2)}, "'obs' has 2 rows where the actions call for 10"),
        ({"dones": np.eye(2, 5)}, "an end is flagged inside an episode"),
    ],
)
def test_malformed_episodes(toy, changes, cause):
    arrays = dict(zip(["obs", "acs", "rews"], toy.episodes(5, 5), strict=True))
    assert cause in refusal(toy, arrays | changes)


@pytest.mark.parametrize(("rows", "cause"), [([{}, {}], "are empty"), ([[1], [1, 2]], "differ in shape")])
def test_malformed_pickled_rows(toy, rows, cause):
    assert cause in refusal(toy, toy.flat(2, observations=toy.ragged(rows)), allow_pickle=True)


def test_rows_that_add_up_but_are_in_the_wrong_episodes(toy):
    obs, acs, rews = toy.episodes(2, 3)
    arrays = {"obs": toy.ragged(obs), "acs": toy.ragged(acs), "rews": toy.ragged(rews[::-1])}
    assert "In episode 2, of 3 steps, 'rews' has shape (2,)" in refusal(toy, arrays, allow_pickle=True)


def test_pickled_episodes_of_two_tasks(toy):
    obs, acs, _ = toy.episodes(2, 3)
    arrays = {"obs": toy.ragged([obs[0], obs[1][:, :1]]), "acs": toy.ragged(acs)}
    assert "Keep one task to a file" in refusal(toy, arrays, allow_pickle=True)


@pytest.mark.parametrize(("indices", "cause"), [([8], "'indices' must rise"), ([2, 5], "'obs' has 10 rows")])
def test_malformed_split_points(toy, indices, cause):
    obs, acts, _ = map(np.concatenate, toy.episodes(5, 3))
    assert cause in refusal(toy, {"obs": obs, "acts": acts, "indices": indices})


@pytest.mark.parametrize("kind", ["npz", "HDF5"])
@pytest.mark.parametrize("share", [0.05, 0.5, 0.99])
def test_cut_off_file(toy, kind, share):
    content = toy.save(toy.flat(5, 3), kind).read_bytes()
    toy.path.write_bytes(content[: int(len(content) * share)])
    assert "cut off or damaged" in refusal(toy, toy.path)


def test_damaged_data(toy):
    arrays = toy.flat(3000)
    content = bytearray(toy.save(arrays).read_bytes())
    content[content.index(arrays["rewards"].tobytes()) + 20_000] ^= 1
    toy.path.write_bytes(content)
    assert "cut off or damaged" in refusal(toy, toy.path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "The file is empty"),
        (b"obs,action\n1,2\n", "neither npz nor HDF5"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (pickle.dumps([1]), "a pickle"),
    ],
)
def test_other_files(toy, content, cause):
    toy.path.write_bytes(content)
    assert cause in refusal(toy, toy.path)


def test_no_steps(toy):
    assert "holds no steps" in refusal(toy, {key: array[:0] for key, array in toy.flat(3).items()})


def test_no_usable_step(toy):
    arrays = toy.flat(1, without=["next_observations"], terminals=[False])
    assert "No step has a next observation" in refusal(toy, arrays)


def test_wrong_paths(toy):
    toy.save(toy.flat(3))
    assert "Did you mean demos.bin?" in refusal(toy, toy.path.with_name("demo.bin"))
    assert "neither a file nor a Minari" in refusal(toy, toy.path.parent)
    assert "name too long" in refusal(toy, toy.path.with_name("x" * 300))


def test_episode_counts(toy):
    assert "has 2 episodes, fewer than the 3 asked for" in refusal(toy, toy.flat(5, 3), episodes=3)
    assert "demos.episodes is 0" in refusal(toy, toy.path, episodes=0)


def test_rewards_are_needed_only_on_request(toy):
    assert toy.load(toy.flat(3, without=["rewards"])).reward is None
    assert "It has no rewards" in refusal(toy, toy.path, need_rewards=True)


def test_nothing_is_unpickled_without_leave(toy, tmp_path):
    trace = tmp_path / "trace"
    objects = np.array([MakesFolder(trace)])
    toy.check(toy.load(toy.flat(1, infos=objects), allow_pickle=True), [1], [True])
    assert "demos.allow_pickle=true" in refusal(toy, toy.flat(1, rewards=objects))
    assert not trace.exists()
    assert "'rewards' holds object values" in refusal(toy, toy.path, allow_pickle=True)
    assert trace.exists()


def test_huge_hdf5_is_refused_from_its_headers(toy):
    with h5py.File(toy.path, "w") as file:
        for key in ("observations", "actions", "terminals"):
            file.create_dataset(key, (10**13, 2), "f4", chunks=(8, 2))
    assert "TB of memory" in refusal(toy, toy.path)


def test_huge_npz_is_refused_from_its_headers(toy):
    with zipfile.ZipFile(toy.path, "w") as file:
        for key in ("observations", "actions", "terminals"):
            with file.open(f"{key}.npy", "w") as stream:
                header = {"descr": "<f4", "fortran_order": False, "shape": (10**13, 2)}
                np.lib.format.write_array_header_1_0(stream, header)
    assert "TB of memory" in refusal(toy, toy.path)


def test_huge_one_hot_rows_are_refused(toy):
    arrays = toy.flat(3, without=["next_observations"], observations=[0, 1, 2])
    assert "TB of memory" in refusal(toy, arrays, observations=spaces.Discrete(10**13))
