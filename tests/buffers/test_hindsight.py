from contextlib import nullcontext

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from parts import WALK, compose, drive, returns

import rl_runner
from rl_runner.buffers.batch import fold
from rl_runner.buffers.hindsight import HindsightBuffer
from rl_runner.buffers.infos import Infos
from rl_runner.buffers.rows import Rows
from rl_runner.envs.goals import GoalFunction, Goals
from rl_runner.envs.spaces import Adapter
from rl_runner.parts.base import Setup


class Numbered(gymnasium.Env):
    """Step k goes from k to k + 0.5, so a goal names the step it came from. The reward is lopsided and reads info."""

    observation_space = spaces.Dict({key: spaces.Box(-999, 999, (1,)) for key in ("achieved_goal", "desired_goal")})
    action_space = spaces.Box(-1, 1, (1,))

    def compute_reward(self, achieved, desired, info):
        return 2 * achieved[0] - desired[0] + info.get("bonus", 0)

    def compute_terminated(self, achieved, desired, info):
        return bool(np.all(achieved == desired))  # one wrong answer for a whole batch


def hindsight(*overrides, demos=None):
    adapter = Adapter.from_spaces(Numbered.observation_space, Numbered.action_space)
    goals = Goals(Numbered(), adapter, "Numbered")
    return HindsightBuffer(
        Setup(compose("buffer=her", "env.check_goals=false", *overrides), adapter, torch.device("cpu"), demos, goals)
    )


def add(buffer, k, goal=900, terminated=False, truncated=False):
    buffer.add(np.array([k, goal]), np.zeros(1), -7, np.array([k + 0.5, goal]), terminated, truncated, {"bonus": k / 8})


@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.sampled
def test_relabelled_windows_match_a_slow_model_across_wrap_around(strategy, seed):
    rng, gamma, n, capacity = np.random.default_rng(seed), 0.5, 1 + seed % 3, 7 + seed
    table = np.array([[k, 900, 0, -7, k + 0.5, 900, 0, k in (-3, -1)] for k in range(-5, 0)], np.float32)
    demos = Rows(table, np.ones(5, np.float32)) if seed % 2 else None
    overrides = [f"buffer.strategy={strategy}", f"buffer.n_step={n}", f"buffer.capacity={capacity}"]
    buffer = hindsight(*overrides, f"buffer.prioritized={seed == 2}", demos=demos)
    episode_of, episode = ({-5: -2, -4: -2, -3: -2, -2: -1, -1: -1} if demos else {}), 0
    for newest in range(36):
        ends = rng.random() < (0.3 if newest < 20 else 0.05)  # the last episodes outgrow the buffer
        add(buffer, newest, truncated=ends)
        episode_of[newest], episode = episode, episode + ends
        stored = [k for k in episode_of if k < 0 or k > newest - capacity]
        if newest % 5 == 0:
            buffer.restored()

        expected = {}
        for k in stored:
            mates = [j for j in stored if episode_of[j] == episode_of[k]]
            window = [j for j in mates if k <= j < k + n]
            real = sum(-7 * gamma**i for i in range(len(window)))
            expected[k, 900] = [real, window[-1] + 0.5, 900, gamma ** len(window)]
            for source in {"future": [j for j in mates if j >= k], "final": mates[-1:], "episode": mates}[strategy]:
                cut = [j for j in window if not k <= source < j]
                total = sum(gamma**i * (2 * (j + 0.5) - (source + 0.5) + max(j, 0) / 8) for i, j in enumerate(cut))
                discount = 0 if cut[-1] == source else gamma ** len(cut)
                expected[k, source + 0.5] = [total, cut[-1] + 0.5, source + 0.5, discount]

        batch = fold(buffer.sample(2500), gamma)
        keys = [tuple(row) for row in batch.obs.tolist()]
        assert set(keys) == set(expected)
        found = torch.cat([batch.reward, batch.next_obs, batch.discount], 1)
        np.testing.assert_allclose(found, [expected[key] for key in keys], atol=1e-4)
        assert np.mean([goal != 900 for _, goal in keys]) == pytest.approx(0.8, abs=0.04)
        assert not demos or batch.is_demo.flatten().tolist() == [k < 0 and goal == 900 for k, goal in keys]


@pytest.mark.parametrize(("real_goal", "discount"), [(1.5, 0.5), (900, 0)])
def test_a_new_goal_undoes_a_termination_only_if_the_real_goal_caused_it(real_goal, discount):
    buffer = hindsight("buffer.strategy=episode")
    add(buffer, 0, real_goal)
    add(buffer, 1, real_goal, terminated=True)
    batch = fold(buffer.sample(200), 0.5)
    assert set(batch.discount[(batch.obs == torch.tensor([1, 0.5])).all(1)].flatten().tolist()) == {discount}


def test_batches_are_used_only_while_they_agree_with_single_rows():
    calls, goals = [], np.arange(4.0).reshape(4, 1)

    def honest(achieved, desired, info):
        calls.append(achieved.ndim)
        return achieved[..., 0]

    def wrong_for_batches(achieved, desired, info):
        return achieved[..., 0] - achieved.min()

    for function, expected in [(honest, [0, 1, 2, 3]), (wrong_for_batches, [0, 0, 0, 0])]:
        checked = GoalFunction(function)
        assert all(checked(goals, goals, np.full(4, {})).tolist() == expected for _ in range(30))
    assert calls[-5:] == [2] * 5


def test_targets_are_clipped_to_the_feasible_returns():
    assert hindsight().target_range() is None
    buffer = hindsight("buffer.clip_targets=true", "algo.gamma=0.75", "algo.reward_scale=2")
    assert buffer.target_range() == (-8, 0)


def test_infos_survive_saving_with_their_types():
    infos, restored = Infos(3), Infos(3)
    for slot, info in enumerate([{"a": 1}, {"a": True}, {"a": np.float32(0.1), "b": {"c": np.eye(2, dtype=np.int8)}}]):
        infos.put(slot, info)
    restored.restore(slice(0, 3), infos.dump(slice(0, 3)))
    assert [type(info["a"]) for info in restored.by_slot] == [int, bool, np.float32]
    assert restored.by_slot[2]["a"] == np.float32(0.1)
    np.testing.assert_array_equal(restored.by_slot[2]["b"]["c"], np.eye(2, dtype=np.int8), strict=True)


@pytest.mark.parametrize(
    ("env", "radius", "terminates"),
    [("FetchReach-v4", 0.05, False), ("PointMaze_UMaze-v3 env.kwargs.continuing_task=false", 0.45, True)],
)
def test_robotics_tasks_are_relabelled_row_by_row(env, radius, terminates):
    pytest.importorskip("mujoco")
    agent = drive(["algo=sac", "buffer=her", *f"env={env}".split(), "tuned=none", "device=cpu"], steps=150)
    for _ in range(25):  # past the first checks
        steps, goals = agent.buffer.sample(64), agent.buffer.goals
        near = (steps.next_obs[:, goals.achieved] - steps.next_obs[:, goals.desired]).norm(dim=1) <= radius
        assert 0 < near.sum() < 64
        assert steps.reward.flatten().tolist() == (near.float() - float(not terminates)).tolist()
        assert steps.terminated.flatten().tolist() == (near & terminates).tolist()
    assert agent.warnings == []


def test_a_reward_written_for_batches_alone_is_given_batches():
    function = GoalFunction(lambda achieved, desired, infos: (achieved - desired)[:, 0] + [i["k"] for i in infos])
    goals = np.arange(6.0).reshape(3, 2)
    assert function(goals, 0 * goals, np.full(3, {"k": 1})).tolist() == [1, 3, 5]
    assert function.takes_batches


def near(achieved, desired, info):
    return 1.0 * (np.abs(achieved - desired)[..., 0] < 0.3)


@pytest.mark.parametrize(
    ("reward", "steps", "said"),
    [
        (near, [(0, 5, 0), (5, 5, 1)], None),
        (near, [(5, 5, 1)], None),  # at its goal throughout
        (near, [(0.29999999999, 0, 1)], None),  # across the threshold in float32
        (near, [(0, 5, 0), (5, 5, 10)], "paid 10 where compute_reward gives 1"),
        (lambda achieved, desired, info: near(achieved, 5, info), [(0, 5, 0), (5, 5, 1)], "whatever goal"),
    ],
)
def test_real_steps_are_held_against_compute_reward(reward, steps, said):
    env = Numbered()
    env.compute_reward = reward
    audit = Goals(env, Adapter.from_spaces(env.observation_space, env.action_space), "Numbered").audit
    table = np.float32(steps)
    with pytest.raises(rl_runner.RunFailed, match=said) if said else nullcontext():
        audit.check(table[:, :2], table[:, 2], table[:, :2], np.full(len(steps), {}))


class PaysDoubleLater(gymnasium.RewardWrapper):
    steps = 0

    def reward(self, reward):
        self.steps += 1
        return reward * (1 + (self.steps > 210))


def test_rewards_that_first_disagree_in_mid_run_end_it_unless_that_is_meant(here):
    overrides = [*WALK, "buffer=her", f"env.train_wrappers=[{__name__}:PaysDoubleLater]", "total_steps=350"]
    with pytest.raises(rl_runner.RunFailed, match="HER mixes"):
        rl_runner.train(overrides)
    assert 350 in returns(rl_runner.train([*overrides, "env.check_goals=false"]))


class GoesOn(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, _, truncated, info = self.env.step(action)
        return observation, reward, False, truncated, info


def test_real_steps_are_held_against_compute_terminated():
    with pytest.raises(rl_runner.RunFailed, match="true of a step that did not terminate"):
        drive([*WALK, "buffer=her", f"env.wrappers=[{__name__}:GoesOn]"], 100)


class OneSpot(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Dict({**env.observation_space, "desired_goal": spaces.Box(0.999, 1.001)})

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        observation["desired_goal"][:] = 1 + observation["desired_goal"] / 1000  # the walk's own array
        return observation, info


@pytest.mark.parametrize("scaling", ["normalize_obs=true", "normalize_obs=bounds", "standardize=[desired_goal]"])
def test_new_goals_are_not_clipped_where_the_real_ones_hardly_vary(scaling):
    task = [*WALK, f"env.{scaling}", f"env.wrappers=[{__name__}:OneSpot]", "algo.learning_starts=999"]
    agent = drive([*task, "buffer=her"], 200)
    scaled = agent.normalizer.tensor(agent.buffer.sample(500).obs)[:, 1]
    assert scaled.abs().max() < 10 and 2 < scaled.square().mean().sqrt() < 3.3
    assert drive(task, 200).normalizer.scale[1] > 900  # without HER the real ones set the scale


def test_stacked_goals_are_refused(here):
    with pytest.raises(rl_runner.BadInput, match=r"2 numbers for one step\. If env\.frame_stack"):
        rl_runner.train(["algo=dqn", "env=BitFlip-v0", "buffer=her", "env.frame_stack=2"])
