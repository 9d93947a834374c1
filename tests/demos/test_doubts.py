"""What a file leaves open is refused for a new command, and read as ever for a saved run."""

import numpy as np
import pytest
from gymnasium import spaces

from rl_runner.errors import BadInput

FLAGS = ["terminals", "timeouts"]
NOISE = np.random.default_rng(0).normal(size=400)


def marked(toy, key, *lengths, **more):
    """With one key that shows the episodes, and rewards that say nothing of how they ended."""
    arrays = toy.flat(*lengths, without=FLAGS, rewards=np.ones(sum(lengths)))
    last = np.isin(np.arange(sum(lengths)), np.cumsum(lengths) - 1)
    return arrays | {key: lengths if key == "lengths" else last} | more


def fell(demos):
    return demos.terminated[demos.ended].astype(int).tolist()


@pytest.mark.parametrize(
    ("key", "lengths", "more", "saved", "if_terminated", "if_truncated"),
    [
        ("terminals", (4, 3, 4), {}, [1, 1, 1], [1, 1, 1], [0, 1, 0]),
        ("terminals", (4, 4), {"timeouts": np.zeros(8)}, [1, 1], [1, 1], [0, 0]),
        ("dones", (4, 3), {}, [1, 1], [1, 1], [0, 0]),
        ("lengths", (4, 4, 4), {"ep_rets": [4, 4, 4]}, [0, 0, 0], [1, 1, 1], [0, 0, 0]),
        ("lengths", (4, 3, 2), {}, [1, 1, 0], [1, 1, 0], [0, 0, 0]),
        ("lengths", (5, 3, 5), {}, [0, 1, 0], [0, 1, 0], [0, 0, 0]),
        ("lengths", (4,), {}, [0], [1], [0]),
    ],
)
def test_episodes_that_may_have_been_cut(toy, key, lengths, more, saved, if_terminated, if_truncated):
    arrays = marked(toy, key, *lengths, **more)
    with pytest.raises(BadInput, match=r"demos\.ends=terminated or demos\.ends=truncated"):
        toy.fresh(arrays)
    assert fell(toy.load(arrays)) == saved
    assert fell(toy.fresh(arrays, ends="terminated")) == if_terminated
    assert fell(toy.fresh(arrays, ends="truncated")) == if_truncated


@pytest.mark.parametrize(
    ("key", "lengths", "more", "wanted"),
    [
        ("terminals", (4, 3), {}, [1, 1]),
        ("dones", (5, 3), {}, [0, 1]),
        ("lengths", (5, 3), {"ep_rets": [5, 3]}, [0, 1]),
        ("terminals", (4, 4), {"rewards": [0, 0.1, 0, 1, 0, 0, 0, -1]}, [1, 1]),
        ("timeouts", (4, 4), {}, [0, 0]),
        ("lengths", (4, 4), {"rewards": [0, 0, 0, 1] * 2, "ep_rets": [1, 1]}, [1, 1]),
    ],
)
def test_ends_that_the_file_shows(toy, key, lengths, more, wanted):
    assert fell(toy.fresh(marked(toy, key, *lengths, **more))) == wanted


@pytest.mark.parametrize("key", ["dones", "unknown"])
def test_shuffled_rows_hide_the_time_limit(toy, key):
    arrays = {name: array[::-1] for name, array in marked(toy, key, 5, 5).items()}
    with pytest.raises(BadInput, match=r"shuffled or thinned.*demos\.ends"):
        toy.fresh(arrays, limit=20)
    assert not toy.fresh(arrays, limit=20, ends="truncated").terminated.any()


def test_episodes_beyond_the_time_limit(toy):
    arrays = toy.flat(7, 3, without=["timeouts"])
    with pytest.raises(BadInput, match=r"up to 7 steps.*env\.max_episode_steps"):
        toy.fresh(arrays)
    toy.check(toy.load(arrays), [7, 3], [True, True])
    toy.check(toy.fresh(arrays, env={"max_episode_steps": 5}), [7, 3], [True, True])
    toy.check(toy.fresh(arrays, limit=7), [7, 3], [False, True])


def test_ends_are_counted_out_only_by_a_stated_limit(toy):
    arrays = toy.flat(4, 4, 4, without=["timeouts", "next_observations"], terminals=np.zeros(12))
    with pytest.raises(BadInput, match=r"ran out of time.*env\.max_episode_steps"):
        toy.fresh(arrays)
    toy.check(toy.fresh(arrays, limit=4, env={"max_episode_steps": 4}), [4, 4, 4], [False] * 3, final=False)


@pytest.mark.parametrize(
    ("bounds", "actions", "in_doubt"),
    [
        ((-2, 2), np.tanh(NOISE), True),
        ((-2, 2), 0.5 * np.tanh(NOISE), True),
        ((-0.4, 0.4), np.tanh(NOISE), True),
        ((0, 1), np.tanh(NOISE), True),
        ((-np.pi, np.pi), np.degrees(0.5 * NOISE), True),
        ((-1, 1), 2 * np.tanh(2 * NOISE), True),
        ((-1, 1), np.tanh(NOISE), False),
        ((-1, 1), NOISE, False),
        ((-2, 2), 2 * np.tanh(NOISE), False),
        ((-0.4, 0.4), 0.4 * np.tanh(NOISE), False),
        ((0, 1), np.tanh(NOISE) ** 2, False),
    ],
)
def test_actions_that_may_be_on_another_scale(toy, bounds, actions, in_doubt):
    arrays, space = toy.flat(*[5] * 80, actions=actions), spaces.Box(*bounds)
    if in_doubt:
        with pytest.raises(BadInput, match=r"another scale.*demos\.rescale_actions=false"):
            toy.fresh(arrays, actions=space)
    as_stored = (actions.clip(*bounds) - np.mean(bounds)) / np.ptp(bounds) * 2
    for demos in (
        toy.load(arrays, actions=space),
        toy.fresh(arrays, actions=space, rescale_actions=False if in_doubt else None),
    ):
        assert demos.action.ravel() == pytest.approx(as_stored, abs=1e-6)


def by_episode(toy, lengths, final):
    obs, actions, rewards = toy.episodes(*lengths)
    arrays = {"obs": np.zeros((len(lengths), 5 + final, 2), "f4"), "acs": np.zeros((len(lengths), 5, 1))}
    arrays["rews"] = np.zeros((len(lengths), 5))
    for e, n in enumerate(lengths):
        arrays["obs"][e, : n + final], arrays["acs"][e, :n], arrays["rews"][e, :n] = (
            obs[e][: n + final],
            actions[e],
            rewards[e],
        )
    return arrays


@pytest.mark.parametrize("final", [False, True])
@pytest.mark.parametrize("lengths", [[5, 4, 5], [5, 2, 3]])
def test_episodes_padded_to_one_length(toy, lengths, final):
    arrays = by_episode(toy, lengths, final)
    with pytest.raises(BadInput, match=r"demos\.zero_rows=padding.*demos\.zero_rows=steps"):
        toy.fresh(arrays)
    toy.check(toy.fresh(arrays, zero_rows="padding", ends="terminated"), lengths, np.less(lengths, 5), final)
    for demos in (toy.load(arrays), toy.fresh(arrays, zero_rows="steps")):
        assert "3 episodes, 15 steps" in toy.said(demos)


@pytest.mark.parametrize("flat", [False, True])
def test_zeros_after_an_end_flag_are_padding(toy, flat):
    arrays = by_episode(toy, [5, 2, 3], False) | {"dones": np.arange(5) == np.c_[[4, 1, 2]]}
    if flat:
        arrays = {key: array.reshape(15, -1) for key, array in arrays.items()}
    toy.check(toy.fresh(arrays), [5, 2, 3], [False, True, True], final=False)


@pytest.mark.parametrize("final", [False, True])
def test_an_episode_s_one_flag_outlasts_its_padding(toy, final):
    arrays = by_episode(toy, [5, 2, 3], final) | {"terminated": [False, True, False]}
    toy.check(toy.fresh(arrays, zero_rows="padding"), [5, 2, 3], [False, True, False], final)


def test_an_episode_may_begin_by_waiting_at_the_origin(toy):
    arrays = toy.flat(3, 5, without=["next_observations"])
    arrays["observations"][3:6] = arrays["actions"][3:5] = arrays["rewards"][3:5] = 0
    with pytest.raises(BadInput, match="2 rows of only zeros, from row 4 on"):
        toy.fresh(arrays)
    assert len(toy.fresh(arrays, zero_rows="steps").obs) == 7
