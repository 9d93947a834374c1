"""Masks, several discrete dimensions, and bounds from the user."""

import numpy as np
import pytest
import torch
from grid import small
from gymnasium import spaces
from parts import TINY, column, drive, returns
from pixel_toys import Menu

import rl_runner
from rl_runner import Batch
from rl_runner.envs.actions import Bounded
from rl_runner.envs.spaces import Adapter
from rl_runner.policies.export import to_onnx

MENU = ["env=pixel_toys:Menu", *TINY, "env.action_mask=auto"]
BRANCHED = "env.kwargs.counts=[5,4,5,3,2]"
DISCRETE = ["dqn", "c51", "qr_dqn", "munchausen_dqn", "rainbow", "discrete_sac", "ppo"]


@pytest.mark.parametrize(
    ("space", "outputs"),
    [
        (spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, -1], [0, 7]]), 48),
        (spaces.MultiBinary(3), 8),
        (spaces.MultiBinary(70), 140),
        (spaces.MultiDiscrete([9, 8, 9], start=[-4, 0, 2]), 26),
    ],
)
def test_every_action_has_its_own_columns_and_comes_back_as_it_was(space, outputs):
    adapter, rng = Adapter.from_spaces(spaces.Discrete(2), space), np.random.default_rng(0)
    space.seed(0)
    assert adapter.action_dim == outputs
    actions = np.array([space.sample() for _ in range(50)])
    for action, inner in zip(actions, adapter.inner_actions(actions), strict=True):
        back = adapter.env_action(inner if adapter.branched else inner[0])
        assert (back == action).all()
        assert back.dtype == space.dtype
        assert space.contains(adapter.env_action(adapter.random_action(rng, np.zeros(2))))


def test_bounds_replace_only_the_infinite_sides(here):
    env = Menu()
    env.action_space = spaces.Box(np.float32([-np.inf, 0, -7]), np.float32([np.inf, np.inf, 7]))
    assert Bounded(env, [-2, [3, 4, 5]]).action_space == spaces.Box(np.float32([-2, 0, -7]), np.float32([3, 4, 7]))
    unbounded = ["env=toys:Spaces", "env.kwargs.kind=unbounded", *TINY, "total_steps=25"]
    with pytest.raises(rl_runner.BadInput, match=r"env\.action_bounds"):
        rl_runner.train(unbounded)
    policy = rl_runner.load_policy(rl_runner.train([*unbounded, "env.action_bounds=[10,12]"]))
    assert 10 <= policy(np.zeros(2, np.float32)) <= 12


@pytest.mark.parametrize("algo", DISCRETE)
def test_no_algorithm_takes_a_forbidden_action(algo):
    convention = ("info", "observation", "method")[DISCRETE.index(algo) % 3]
    overrides = [*MENU, *small(algo)[1], f"env.kwargs.convention={convention}", "env.kwargs.start=3"]
    agent = drive(
        [*overrides, "env.normalize_obs=true", "eval.epsilon=0.5", "env.frame_stack=2", "device.graphs=false"], 60
    )
    assert agent.algorithm.updates
    assert agent.evaluator.score(agent.policy(), lambda: False)["length_mean"] == 3  # the task asserts the rest


def test_targets_ignore_forbidden_actions_even_where_all_values_are_negative():
    algorithm = drive([*MENU, "algo=dqn", "algo.double=false"], 0).algorithm
    last = algorithm.q_target.module.unmasked.net.layers[-1]
    last.weight.zero_(), last.bias.copy_(torch.tensor([-4.0, -3, -2, -1]))
    following = torch.tensor([[0.0, 1, 1, 0, 0], [0, 1, 0, 1, 0], [0, 0, 0, 0, 0]])
    batch = Batch(following, torch.zeros(3, 1).long(), column(1, 1, 1), following, column(0.5, 0.5, 0.5))
    assert algorithm.td_target(batch).tolist() == [[1 - 1.5], [1 - 1], [1 - 0.5]]  # the last is an absorbing state


@pytest.mark.parametrize("double", [False, True])
def test_so_do_the_targets_of_a_distribution(double):
    algorithm = drive([*MENU, "algo=qr_dqn", "algo.quantiles=2", f"algo.double={double}"], 0).algorithm
    for q in (algorithm._q, algorithm.q_target.module):
        last = q.unmasked.net.layers[-1]
        last.weight.data.zero_(), last.bias.data.copy_(torch.tensor([-4.0, -3, -2, -1]).repeat_interleave(2))
    following = torch.tensor([[0.0, 1, 1, 0, 0], [0, 1, 0, 1, 0]])
    batch = Batch(following, torch.zeros(2, 1).long(), column(-3, -3), following, column(0.5, 0.5))
    # The targets, -4.5 and -4, miss -4 by 0.5 and 0. The levels' weights sum to 1.
    assert algorithm.loss(batch)["priority"].tolist() == [[0.5**2 / 2], [0]]


@pytest.mark.parametrize(
    ("algo", "counts"),
    [("dqn", "env.kwargs.counts=[3,2]"), ("dqn", BRANCHED), ("discrete_sac", BRANCHED), ("ppo", BRANCHED)],
)
@pytest.mark.sampled
def test_the_best_legal_choice_is_learned_in_each_dimension(here, algo, counts):
    settings = ["algo.lr=1e-2", "algo.gamma=0", "algo.hidden=[16]", "total_steps=1200", "eval.every=1200"]
    settings += {
        "dqn": ["algo.batch_size=32"],
        "ppo": [],
        "discrete_sac": ["algo.temperature=0.1", "algo.batch_size=32"],
    }[algo]
    run = rl_runner.train([*MENU, *small(algo)[1], counts, *settings, "eval.episodes=10"])
    assert returns(run)[1200] > -3 + 0.25 * (returns(run)[0] + 3)  # -3 is the best


@pytest.mark.parametrize("counts", ["env.kwargs.start=3", "env.kwargs.counts=[3,2]", BRANCHED])
@pytest.mark.sampled
def test_a_saved_or_exported_policy_keeps_to_the_mask(counts):
    onnxruntime = pytest.importorskip("onnxruntime")
    agent = drive([*MENU, "algo=dqn", counts], 0)
    policy, env = agent.policy(), agent._task.env.unwrapped
    model = onnxruntime.InferenceSession(to_onnx(policy))
    for seed in range(10):
        obs, info = env.reset(seed=seed)
        mask = np.concatenate(env.masks).astype(np.float32)
        (exported,) = model.run(None, {"observation/observation": obs[None], "observation/action_mask": mask[None]})
        action = policy(obs, info["action_mask"])
        assert (exported[0] == action).all()
        env.step(action)
    with pytest.raises(rl_runner.BadInput, match="needs the legal actions"):
        policy(obs)


@pytest.mark.parametrize(("more", "masked"), [([], True), (["env.action_mask=none"], False)])
def test_taxis_mask_is_used_unless_the_user_declines(here, more, masked):
    run = rl_runner.train(["algo=dqn", "env=Taxi-v4", *TINY, "total_steps=25", "eval.episodes=0", *more])
    assert bool(rl_runner.load_policy(run).adapter.mask) == masked


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["algo=c51", BRANCHED], "no branch for each dimension"),
        (["algo=dqn", "env.action_mask=legal"], "has no discrete actions with"),
        (["algo=dqn", "env.kwargs.convention=observation", "env.action_mask=time"], "a 0 or 1 for each of the 4"),
    ],
)
def test_refusals(here, overrides, message):
    with pytest.raises(rl_runner.BadInput, match=message):
        rl_runner.train([*MENU, *overrides])
    assert not (here / "outputs").exists()
