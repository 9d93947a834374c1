"""Dict and Tuple actions."""

import numpy as np
import pytest
from grid import small
from gymnasium import spaces
from parts import TINY, drive, returns
from rigs import Rig

import rl_runner
from rl_runner.envs.actions import Actions, Bounded
from rl_runner.envs.masks import read_mask
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import EnvFault
from rl_runner.policies.export import describe_signature, to_onnx

ARM = spaces.Tuple([spaces.Box(0, 10, (2,), np.float32), spaces.Discrete(3, start=-1)])
ROBOT = spaces.Dict([("wheel", spaces.Box(0, 4, (), np.int32)), ("arm", ARM), ("grip", spaces.Discrete(2))])


def rig(kind, algo, *more):
    return ["env=rigs:Rig", f"env.kwargs.kind={kind}", *TINY, *small(algo)[1], "env.action_mask=auto", *more]


def test_choices_come_first_and_each_part_gets_its_own_scale_and_type():
    adapter = Adapter.from_description(Adapter.from_spaces(spaces.Discrete(2), ROBOT).describe())
    assert (adapter.action_dim, adapter.action_width, adapter.mixed, adapter.discrete) == (3 * 2 + 3, 4, True, False)
    # The fifth combination is the arm's third choice with the grip's first. The last number is out of bounds.
    action = adapter.env_action(np.float32([4, 0.4, -0.5, 3]))
    assert (action["wheel"], action["arm"][0].tolist(), action["arm"][1], action["grip"]) == (3, [2.5, 10], 1, 0)
    assert [action["wheel"].dtype, action["arm"][0].dtype] == [np.int32, np.float32]
    assert adapter.inner_actions(adapter.actions.flat(action)[None]).tolist() == [[4, 0.5, -0.5, 1]]
    batch = adapter.env_batch(np.float32([[4, 0.4, -0.5, 3], [1, -1, 0, 0]]))
    assert (batch["arm"][1].tolist(), batch["grip"].tolist(), batch["wheel"].tolist()) == ([1, -1], [0, 1], [3, 0])


def test_a_mask_is_flat_in_the_spaces_order_or_nested_as_the_actions():
    actions, flat = Actions.of(ROBOT), [0, 1, 1, 1, 0]
    for given in (flat, ([0, 1, 1], [1, 0]), {"grip": [1, 0], "arm": (None, [0, 1, 1])}):
        assert read_mask(given, actions).tolist() == flat
    batch = {"grip": np.eye(2), "arm": (None, np.eye(3)[1:])}
    assert read_mask(batch, actions, (2,)).tolist() == [[0, 1, 0, 1, 0], [0, 0, 1, 0, 1]]
    for wrong in ({"grip": [1, 0]}, {"hand": flat}, {"grip": [1, 0, 1], "arm": (None, [1, 1])}, None):
        with pytest.raises(EnvFault, match="each of the 5 choices"):
            read_mask(wrong, actions)


def test_bounds_reach_the_unbounded_parts():
    env = Rig()
    env.action_space = spaces.Dict([("b", spaces.Tuple([spaces.Box(0, np.inf, (1,))])), ("a", ARM)])
    with pytest.raises(rl_runner.BadInput, match=r"env\.action_bounds"):
        Actions.of(env.action_space)
    assert Actions.of(Bounded(env, [-7, 7]).action_space).high == [1, 7, 10, 10]


@pytest.mark.parametrize(("parts", "cause"), [([], "is empty"), ([ARM, spaces.Text(3)], "Text actions are not")])
def test_unusable_spaces(parts, cause):
    with pytest.raises(rl_runner.BadInput, match=cause):
        Actions.of(spaces.Tuple(parts))


@pytest.mark.parametrize(("kind", "algo"), [("continuous", "td3"), ("discrete", "dqn")])
def test_every_part_is_learned_and_saved(here, kind, algo):
    settings = ["algo.lr=1e-2", "algo.gamma=0", "algo.batch_size=32", "total_steps=900", "eval.every=900"]
    run = rl_runner.train(rig(kind, algo, *settings, "algo.hidden=[16]", "eval.episodes=10"))
    assert returns(run)[0] < -0.8 and returns(run)[900] > -0.25
    policy, actions = rl_runner.load_policy(run), Actions.of(Rig(kind).action_space)
    for side in (0, 1):
        action = policy(np.float32([2 * side - 1]))
        assert actions.flat(action) == pytest.approx(actions.flat(Rig(kind).expert(side)), abs=0.5)


@pytest.mark.parametrize(
    ("kind", "algo", "more"),
    [
        ("continuous", "sac", "env.count=2 env.vector=copies"),
        ("continuous", "ppo", "env=rigs:Rigs env.count=3"),
        ("discrete", "c51", "env.kwargs.mask=flat env.action_repeat=2"),
        ("discrete", "pqn", "env=rigs:Rigs env.count=3"),
        ("mixed", "ppo", "env=rigs:Rigs env.count=3"),
        ("mixed", "ppo", "env.kwargs.mask=flat env.action_repeat=2 env.count=2"),
        ("branched", "discrete_sac", "env.kwargs.mask=nested env.frame_stack=2"),
    ],
)
def test_the_environment_gets_legal_members_of_its_space(kind, algo, more):
    agent = drive(rig(kind, algo, *more.split(), "eval.epsilon=0.5"), 48)  # the task asserts it
    assert agent.algorithm.updates
    assert agent.evaluator.score(agent.policy(), lambda: False)["length_mean"] >= 1


@pytest.mark.parametrize(
    ("kind", "algo", "outputs"),
    [
        ("continuous", "td3", ["panel/0: float32 [batch, 1]", "aside: float64 [batch, 1, 2]"]),
        ("branched", "dqn", ["panel/0: int64 [batch]", "aside: int8 [batch, 8]"]),
    ],
)
def test_onnx_has_an_output_for_each_part(kind, algo, outputs):
    onnxruntime = pytest.importorskip("onnxruntime")
    policy = drive(rig(kind, algo, "eval.actions=greedy"), 0).policy()
    model, obs = to_onnx(policy), np.float32([[-1], [1]])
    assert describe_signature(model)[1:] == [f"output action/{output}" for output in outputs]
    first, second = onnxruntime.InferenceSession(model).run(None, {"observation": obs})
    for row, action in enumerate(map(policy, obs)):
        assert first[row] == pytest.approx(action["panel"][0]) and second[row] == pytest.approx(action["aside"])


@pytest.mark.parametrize(
    ("kind", "algo", "cause"),
    [("mixed", "sac", "mix choices with"), ("mixed", "dqn", "mix choices with"), ("discrete", "td3", "needs contin")],
)
def test_refusals(here, kind, algo, cause):
    with pytest.raises(rl_runner.BadInput, match=cause):
        rl_runner.train(rig(kind, algo))
    assert not (here / "outputs").exists()
