import numpy as np
import pytest
from gymnasium import spaces
from parts import RawStep

from rl_runner.envs.images import Image
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput
from rl_runner.policies.record import write_demonstrations


def steps_of(arrays):
    return [RawStep(*row) for row in zip(*arrays.values(), strict=True)]


def test_the_file_holds_the_raw_values_at_exactly_its_path(toy, tmp_path):
    arrays = toy.flat(5, 3, actions=np.int16(range(8)), observations=np.random.default_rng(0).random((8, 2)))
    path = tmp_path / "new" / "expert.data"
    write_demonstrations(path, steps_of(arrays))
    assert list(path.parent.iterdir()) == [path]
    with np.load(path) as stored:
        for key, array in arrays.items():
            np.testing.assert_array_equal(stored[key], array, strict=True)


@pytest.mark.parametrize("truncated_too", [True, False])
def test_our_own_termination_at_the_time_limit_stands(toy, truncated_too):
    arrays = toy.flat(5, 5, 3)
    arrays["terminals"][4], arrays["timeouts"][4] = True, truncated_too
    write_demonstrations(toy.path, steps_of(arrays))
    demos = toy.load(toy.path)
    toy.check(demos, [5, 5, 3], [True, False, True])
    assert "layout: rlrun npz" in toy.said(demos)
    assert demos.repairs == ()


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(4, start=2),
        spaces.Box(-1, 1, (2, 3), np.float64),
        spaces.Tuple([spaces.Discrete(2)] * 12),
        spaces.Dict(
            {
                "a/b": spaces.MultiBinary(3),
                "c": spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(0, 1)]),
            }
        ),
    ],
)
def test_observations_load_back_as_the_adapter_sees_them(toy, space):
    space.seed(0)
    raw = [space.sample() for _ in range(5)]
    write_demonstrations(toy.path, [RawStep(raw[t], t % 2, 0.5, raw[t + 1], False, t == 3) for t in range(4)])
    demos = toy.load(toy.path, observations=space, actions=spaces.Discrete(2))
    expected = [Adapter.from_spaces(space, spaces.Discrete(2)).observation(value) for value in raw]
    assert np.array_equal(demos.obs, expected[:-1]) and np.array_equal(demos.next_obs, expected[1:])
    assert demos.action.tolist() == [[0], [1], [0], [1]]


def test_tuples_for_a_box(toy):
    steps = [RawStep((0, 0), [0], 0, (0, 1), False, False), RawStep((0, 1), [1], 1, (0, 2), 1, 0)]
    write_demonstrations(toy.path, steps)
    toy.check(toy.load(toy.path), [2], [True])


def test_the_same_steps_give_the_same_bytes(toy, monkeypatch):
    write_demonstrations(toy.path, steps_of(toy.flat(3)))
    first = toy.path.read_bytes()
    monkeypatch.setattr("time.time", lambda: 1e9)
    write_demonstrations(toy.path, steps_of(toy.flat(3)))
    assert toy.path.read_bytes() == first


def test_a_failed_write_keeps_the_old_file(toy, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    toy.path.write_bytes(b"old")
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(BadInput, match="No space left"):
        write_demonstrations(toy.path, steps_of(toy.flat(3)))
    assert [path.read_bytes() for path in toy.path.parent.iterdir()] == [b"old"]


def test_what_cannot_be_written(toy):
    with pytest.raises(BadInput, match="is not numbers"):
        write_demonstrations(toy.path, [RawStep(None, 0, 0, None, True, False)])
    assert not toy.path.exists()


@pytest.mark.parametrize(
    "observed", [spaces.Box(0, 255, (8, 9, 3), np.uint8), Image(spaces.Box(0, 1, (10, 10, 4), bool))]
)
@pytest.mark.parametrize("acted", [spaces.MultiDiscrete([3, 2, 4], start=[1, 0, -2]), spaces.MultiBinary(3)])
@pytest.mark.parametrize("own_format", [True, False])
def test_images_and_several_choices(toy, observed, acted, own_format):
    observed.seed(0), acted.seed(0)
    seen, done = [observed.sample() for _ in range(5)], [acted.sample() for _ in range(4)]
    write_demonstrations(toy.path, [RawStep(seen[t], done[t], 1, seen[t + 1], t == 3, False) for t in range(4)])
    arrays = {key: array for key, array in np.load(toy.path).items() if own_format or key != "rlrun_format"}
    assert arrays["observations"].dtype == observed.dtype
    demos, adapter = toy.load(arrays, observations=observed, actions=acted), Adapter.from_spaces(observed, acted)
    assert adapter.images and demos.repairs == ()
    assert np.array_equal(np.vstack([demos.obs, demos.next_obs[-1:]]), [adapter.observation(one) for one in seen])
    assert np.array_equal([adapter.env_action(row) for row in demos.action], done)
    arrays["actions"][2, 1] = 2
    with pytest.raises(BadInput, match=r"action 2 at step 3 of episode 1.* from 0 to 1"):
        toy.load(arrays, observations=observed, actions=acted)


def test_a_matrix_for_a_flat_box_loads_as_training_takes_it(toy):
    space, seen = spaces.Box(0, 20, (6,)), np.arange(12.0).reshape(2, 2, 3)
    write_demonstrations(toy.path, [RawStep(seen[0], [0], 0, seen[1], True, False)])
    adapter = Adapter.from_spaces(space, toy.action_space)
    assert np.array_equal(toy.load(toy.path, observations=space).obs, [adapter.observation(seen[0])])
