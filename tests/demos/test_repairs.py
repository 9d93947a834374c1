import numpy as np
import pytest
from gymnasium import spaces

from rl_runner import BadInput

FLAGS = ["terminals", "timeouts"]


def with_starts(toy, *lengths):
    arrays = toy.flat(*lengths, without=[*FLAGS, "next_observations"])
    return arrays | {"episode_starts": arrays["observations"][:, 1] == 0}


@pytest.mark.parametrize("without", [[], ["timeouts"]])
def test_a_time_limit_flagged_terminal_is_a_truncation(toy, without):
    arrays = toy.flat(5, 3, 5, without=without)
    arrays["terminals"][[4, 12]] = True
    demos = toy.load(arrays)
    toy.check(demos, [5, 3, 5], [False, True, False])
    assert demos.repairs == ("2 episodes flagged terminal at the time limit of 5 steps: read as truncated",)


@pytest.mark.parametrize(("key", "terminated"), [("terminals", True), ("dones", False)])
def test_both_flags_before_the_limit(toy, key, terminated):
    flags = [False, False, True]
    toy.check(toy.load(toy.flat(3, without=["terminals"], timeouts=flags) | {key: flags}), [3], [terminated])


def test_missing_final_observations(toy):
    demos = toy.load(toy.flat(5, 1, 3, 5, without=["next_observations"]))
    toy.check(demos, [5, 1, 3, 5], [False, True, True, False], final=False)
    assert "4 episodes, 14 steps, mean return 60.8" in toy.said(demos)
    assert demos.repairs == (
        "no final observation: dropped the last step of 2 truncated episodes",
        "no final observation: paired the last step of 2 terminated episodes with its own observation",
    )


def test_a_truncated_episode_of_one_step_vanishes(toy):
    arrays = toy.flat(1, 3, without=["next_observations"], terminals=[0, 0, 0, 1], timeouts=[1, 0, 0, 0])
    toy.check(toy.load(arrays), [1, 3], [False, True], final=False)


def test_without_flags_short_episodes_terminated_except_the_tail(toy):
    demos = toy.load(with_starts(toy, 3, 5, 2))
    toy.check(demos, [3, 5, 2], [True, False, False], final=False)
    assert demos.repairs[:2] == (
        "the last episode may be cut off by the file's end: read as truncated",
        "1 episode with no end flag, shorter than the time limit of 5 steps: read as terminated",
    )


def test_a_tail_without_a_stored_return_is_cut_off(toy):
    demos = toy.load(with_starts(toy, 3, 2) | {"episode_returns": [3.0]})
    toy.check(demos, [3, 2], [True, False], final=False)


def test_the_last_episode_taken_is_not_the_tail(toy):
    toy.check(toy.load(with_starts(toy, 5, 3, 2), episodes=2), [5, 3], [False, True], final=False)


def test_without_flags_or_a_time_limit_episodes_terminated(toy):
    demos = toy.load(with_starts(toy, 5, 3, 2), limit=None)
    toy.check(demos, [5, 3, 2], [True, True, False], final=False)
    assert "in a task with no time limit" in toy.said(demos)


def test_an_unflagged_tail_is_truncated(toy):
    arrays = toy.flat(3, 2)
    arrays["terminals"][-1] = False
    toy.check(toy.load(arrays), [3, 2], [True, False])


def test_unflagged_time_limits_are_counted_out(toy):
    demos = toy.load(toy.flat(3, 5, 5, 2, 5, without=["timeouts", "next_observations"]))
    toy.check(demos, [3, 5, 5, 2, 5], [True, False, False, True, False], final=False)
    assert "found 2 unflagged episode ends at the time limit of 5 steps" in demos.repairs


def test_unflagged_ends_are_found_from_the_next_observations(toy):
    demos = toy.load(toy.flat(4, 4, 3, without=["timeouts"], terminals=np.arange(11) == 10))
    toy.check(demos, [4, 4, 3], [False, False, True])
    assert demos.repairs == ("found 2 unflagged episode ends where a row does not carry on from the one before",)


def test_a_difference_in_precision_is_not_an_end(toy):
    arrays = toy.flat(5, 3)
    arrays["observations"] = arrays["observations"].astype(np.float64) + 0.1
    arrays["next_observations"] += np.float32(0.1)
    assert np.flatnonzero(toy.load(arrays).ended).tolist() == [4, 7]


@pytest.mark.parametrize("without", [[], ["timeouts"]])
def test_next_observations_made_by_shifting_rows(toy, without):
    arrays = toy.flat(5, 3, 5, without=without)
    arrays["next_observations"] = np.roll(arrays["observations"], -1, axis=0)
    demos = toy.load(arrays)
    toy.check(demos, [5, 3, 5], [False, True, False], final=False)
    assert "ignored the next observations" in toy.said(demos)


@pytest.mark.parametrize("without", [[], FLAGS])
def test_thinned_rows_are_never_joined(toy, without):
    demos = toy.load({key: array[::2] for key, array in toy.flat(5, without=without).items()})
    assert demos.next_obs.tolist() == [[0, 1], [0, 3], [0, 5]]
    assert demos.ended.all() and not demos.terminated.any()
    assert "1 episode, 3 steps" in toy.said(demos)
    assert "not consecutive" in toy.said(demos)


def test_actions_are_clipped_to_each_dimension_s_bounds(toy):
    space = spaces.Box(np.float32([0, -10]), np.float32([4, 0]))
    demos = toy.load(toy.flat(3, actions=[[6, -5], [1, -10], [-1, 9]]), actions=space)
    assert demos.action.tolist() == [[1, 0], [-0.5, -1], [-1, 1]]
    assert demos.repairs == ("clipped 2 of 3 actions to the bounds (furthest out: 9)",)


def test_rounding_at_a_bound_is_no_repair(toy):
    demos = toy.load(toy.flat(2, actions=[[0.7], [-0.7]]), actions=spaces.Box(-0.7, 0.7))
    assert (demos.action.tolist(), demos.repairs) == ([[1], [-1]], ())


@pytest.mark.parametrize(
    ("actions", "repaired"), [([1, -1, 0], False), ([[1], [-1], [0]], True), ([1.0, -1.0, 0.0], True)]
)
def test_discrete_actions_count_from_zero(toy, actions, repaired):
    demos = toy.load(toy.flat(3, actions=actions), actions=spaces.Discrete(3, start=-1))
    assert (demos.action.tolist(), demos.action.dtype) == ([[2], [0], [1]], np.float32)
    assert ("as discrete choices" in toy.said(demos)) == repaired


def test_everything_stored_as_float64(toy):
    demos = toy.load({key: array.astype(np.float64) for key, array in toy.flat(5, 3).items()})
    toy.check(demos, [5, 3], [False, True])
    assert demos.repairs == (
        "read the 0 and 1 in 'terminals' as false and true",
        "read the 0 and 1 in 'timeouts' as false and true",
        "read float64 observations as the environment's float32",
    )


def padded(arrays, rows):
    return {key: np.concatenate([a, np.zeros((rows, *a.shape[1:]), a.dtype)]) for key, a in arrays.items()}


@pytest.mark.parametrize("without", [[], ["next_observations"]])
def test_rows_that_were_never_written_are_dropped(toy, without):
    demos = toy.load(padded(toy.flat(5, 3, without=without), 30))
    toy.check(demos, [5, 3], [False, True], final=not without)
    assert "dropped 30 never-written rows of zeros at the end" in demos.repairs


def test_so_are_whole_episodes(toy):
    arrays = dict(zip(("obs", "acs", "rews"), map(np.array, toy.episodes(5, 5)), strict=True))
    toy.check(toy.fresh(padded(arrays, 2)), [5, 5], [False, False])


def test_rescaled_actions_keep_their_share_of_the_bounds(toy):
    demos = toy.load(toy.flat(3, actions=[-1, 0.5, 1]), rescale_actions=True)
    assert demos.action.ravel().tolist() == [-1, 0.5, 1]


@pytest.mark.parametrize("limit", [5, None])
def test_unflagged_episodes_of_one_length_were_cut(toy, limit):
    toy.check(toy.load(with_starts(toy, 4, 4, 4, 2), limit=limit), [4, 4, 4, 2], [False] * 4, final=False)
    toy.check(toy.load(with_starts(toy, 4, 4), limit=limit, episodes=1), [4], [False], final=False)


def test_two_recordings_that_each_run_on_lose_their_false_next_observations(toy):
    arrays = toy.flat(*[5] * 6)
    for last in (4, 9, 19, 24):  # the first recording ends with row 14
        arrays["next_observations"][last] = arrays["observations"][last + 1]
    toy.check(toy.fresh(arrays), [5] * 6, [False] * 6, final=False)


def test_shuffled_rows_at_the_time_limit_are_truncated_too(toy):
    arrays = toy.flat(5, 3, 5, 5)
    arrays["terminals"] |= arrays["timeouts"]
    order = np.random.default_rng(0).permutation(18)
    demos = toy.fresh({key: array[order] for key, array in arrays.items()})
    assert demos.obs[demos.terminated].tolist() == [[1, 2]]


@pytest.mark.parametrize("sparse", [False, True])
def test_a_vector_environments_resets_are_no_steps(toy, sparse):
    lengths = [5, 3, 5, 4, 5, 5, 3]
    true = toy.flat(*lengths)
    true["rewards"] = true["terminals"] * 1.0 if sparse else true["rewards"] + 1
    after = np.cumsum(lengths)[:-1]
    reset = {"observations": true["next_observations"][after - 1], "next_observations": true["observations"][after]}
    arrays = {key: np.insert(array, after, reset.get(key, 0), axis=0) for key, array in true.items()}
    with pytest.raises(BadInput, match=r"each of its 6 end flags pays 0.*demos.zero_rows=padding"):
        toy.fresh(arrays)
    demos, expected = toy.fresh(arrays, zero_rows="padding"), toy.fresh(true)
    for column in ("obs", "action", "reward", "next_obs", "terminated", "ended"):
        assert np.array_equal(getattr(demos, column), getattr(expected, column))


def test_resets_are_found_where_lanes_were_joined(toy):
    true = toy.flat(5, 3, 4, 5, 3, without=["next_observations"])
    true["rewards"] += 1
    arrays = {key: np.insert(array, [5, 8, 17], 0, axis=0) for key, array in true.items()}  # a lane ends with row 11
    arrays["observations"][[5, 9, 19]] = 9
    with pytest.raises(BadInput, match="most of its 4 end flags pays 0"):
        toy.fresh(arrays)
    assert np.array_equal(toy.fresh(arrays, zero_rows="padding").obs, toy.fresh(true).obs)
