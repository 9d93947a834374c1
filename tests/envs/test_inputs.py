"""What the networks see of a task, under default settings."""

import gymnasium
import numpy as np
import pytest
import torch
from grid import PPO
from parts import TINY, compose, drive, logged, returns
from toys import Counter

import rl_runner
from rl_runner import BadInput
from rl_runner.envs.make import make_env
from rl_runner.envs.spaces import Adapter
from rl_runner.envs.suites import word_bits
from rl_runner.envs.wrappers import ActionRepeat
from rl_runner.policies.evaluate import play, score

SHORT = [*TINY, "algo=dqn", "total_steps=30"]
BYTES = {"dtype": "uint8", "bounds": [0, 255]}


def trained_and_scored(run):
    return ({round(value, 5) for _, value in pairs} for pairs in (logged(run, "episode_return"), returns(run).items()))


def shown(**kwargs):
    return ["env=envs.pitfalls:Shown", *(f"env.kwargs.{key}={value}".replace(" ", "") for key, value in kwargs.items())]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("array", "planes"),
    [
        ({"shape": [40, 40, 3], "bounds": [0, 255], "levels": [128, 255]}, (3, 40, 40)),
        ({"shape": [10, 10], **BYTES}, (1, 10, 10)),
        ({"shape": [64, 64], "levels": [1000, 1010]}, None),
        ({"shape": [1, 32, 32], **BYTES, "levels": [0, 255]}, (1, 32, 32)),
        ({"shape": [3, 64, 48], **BYTES, "levels": [0, 255]}, (3, 64, 48)),
        ({"shape": [70, 70], "dtype": "uint16", "bounds": [0, 65535], "levels": [9000, 30000]}, (1, 70, 70)),
        ({"shape": [4, 128], **BYTES, "levels": [0, 200]}, None),
        ({"shape": [6], **BYTES, "levels": [0, 200]}, None),
        ({"shape": [6], "levels": [1e-6, 3e-6]}, None),
        ({"shape": [6], **BYTES, "levels": [0, 20]}, None),  # small so far, but a counter may grow
    ],
    ids=str,
)
@pytest.mark.sampled
def test_any_array_reaches_the_network_at_a_usable_scale(here, capsys, array, planes, nested):
    policy = rl_runner.load_policy(rl_runner.train([*SHORT, *shown(**array, nested=nested)]))
    leaf = next(leaf for leaf in policy.adapter.leaves if leaf.name != "other")
    assert (leaf.planes if leaf.role else None) == planes
    assert f"Input {leaf.name}, " in capsys.readouterr().out
    seen, env = [], make_env(policy.config["env"], training=False)
    policy.module.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0, leaf.columns]))
    for seed in range(8):
        policy(env.reset(seed=seed)[0])
    assert torch.stack(seen).abs().max() < 4 and torch.stack(seen).std(0).max() > 0.3


def test_usable_inputs_and_those_that_the_user_wants_raw_are_left_alone(here):
    for more in (
        shown(shape=[6]),
        [*shown(shape=[6], levels=[0, 900]), "env.normalize_obs=false"],
        ["env=CartPole-v1"],
    ):
        assert rl_runner.load_policy(rl_runner.train([*SHORT, *more])).normalizer is None


@pytest.mark.parametrize("mode", ["true", "unclipped"])
def test_noise_on_an_input_that_never_varied_stays_small(mode):
    normalizer = drive([*SHORT, "env=envs.pitfalls:Toll", f"env.normalize_obs={mode}"], 30).normalizer
    assert normalizer.array(np.float32([0.301, 0]))[0] == pytest.approx(0.001, rel=1e-3)


@pytest.mark.parametrize("env", ["toys:Counter", "toys:Walk"])
def test_a_stack_keeps_what_an_array_held_before_it_was_reused(env):
    one, stacked = (make_env(compose(f"env={env}", f"env.frame_stack={n}")["env"], training=True) for n in (1, 2))
    first = (lambda obs: obs) if env == "toys:Counter" else (lambda obs: obs["observation"])
    action, _ = one.action_space.high, stacked.reset(seed=0)
    frames = [first(one.reset(seed=0)[0]).item(), first(one.step(action)[0]).item()]
    assert first(stacked.step(action)[0]).ravel().tolist() == frames and frames[0] != frames[1]


@pytest.mark.parametrize(("terminate_at", "ending"), [(4, [True, False]), (None, [False, True])])
def test_a_held_action_ends_with_its_episode(terminate_at, ending):
    env = ActionRepeat(gymnasium.wrappers.TimeLimit(Counter(terminate_at), 9 if terminate_at else 4), 3)
    env.reset()
    assert env.step(np.zeros(1))[1:4] == (3, False, False)
    obs, reward, *flags, _ = env.step(np.zeros(1))
    assert (obs.item(), reward, flags) == (4, 1, ending)


def test_a_held_action_stays_the_same_where_the_task_scales_it_in_place():
    executed = []

    def doubled(action):
        action *= 2
        executed.append(action.item())
        return action

    env = ActionRepeat(gymnasium.wrappers.TransformAction(Counter(), doubled, None), 3)
    env.reset()
    env.step(np.float32([0.25]))
    assert executed == [0.5, 0.5, 0.5]


@pytest.mark.parametrize("repeat", [1, 3])
@pytest.mark.parametrize("by", ["method", "info", "attribute"])
def test_a_mask_is_used_unasked_and_ends_a_held_action(here, by, repeat):
    run = rl_runner.train([*SHORT, "env=envs.pitfalls:Items", f"env.kwargs.by={by}", f"env.action_repeat={repeat}"])
    assert set(returns(run).values()) == {value for _, value in logged(run, "episode_return")} == {5}


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["env.kwargs.by=late"], r"but reset\(\) does not"),
        (
            ["env.kwargs.by=none", "env.wrappers=[envs.pitfalls:OffersMask]", "env.action_repeat=2"],
            "would hold actions",
        ),
    ],
)
def test_a_mask_that_cannot_be_kept_to_is_refused(here, more, message):
    with pytest.raises(BadInput, match=message):
        rl_runner.train([*SHORT, "env=envs.pitfalls:Items", *more])


@pytest.mark.parametrize(
    ("task", "kept"),
    [
        ("MiniGrid-Fetch-5x5-N2-v0", True),
        ("BabyAI-GoToLocal-v0", True),
        ("MiniGrid-Fetch-5x5-N2-v0 env.wrappers=[minigrid.wrappers.DictObservationSpaceWrapper]", True),
        ("MiniGrid-Fetch-5x5-N2-v0 env.mission=false", False),
        ("MiniGrid-Empty-5x5-v0", False),  # it has only one
    ],
)
def test_a_mission_that_varies_is_an_input(task, kept):
    pytest.importorskip("minigrid")
    env = make_env(compose("algo=dqn", *f"env={task}".split())["env"], training=True)
    adapter = Adapter.of(env, task)
    columns = [leaf.columns for leaf in adapter.leaves if leaf.name == "mission"]
    assert bool(columns) == kept
    pairs = set()
    for seed in range(12 * kept):
        pairs.add((adapter.observation(env.reset(seed=seed)[0])[columns[0]].tobytes(), env.unwrapped.mission))
    assert len(pairs) == len(dict(pairs)) == len({text for _, text in pairs}) >= 3 * kept


def test_minigrids_words_have_different_bits():
    words = pytest.importorskip("minigrid.wrappers").DictObservationSpaceWrapper.get_minigrid_words()
    assert len({word_bits(word, 1).tobytes() for word in words}) == len(words)


@pytest.mark.parametrize(("kind", "shape", "role"), [("rgb", (4, 84, 84, 3), "image"), ("ram", (4, 128), "")])
def test_ataris_other_observations(here, kind, shape, role):
    pytest.importorskip("ale_py")
    policy = rl_runner.load_policy(
        rl_runner.train(
            ["algo=dqn", "env=ALE/Pong-v5", f"env.kwargs.obs_type={kind}", "total_steps=0", "eval.episodes=0"]
        )
    )
    assert [(leaf.dims, leaf.role) for leaf in policy.adapter.leaves] == [(shape, role)]
    assert policy.config["env"]["standardize"] == ["observation"] * (kind == "ram")


@pytest.mark.parametrize(("source", "parallel"), [("numpy", False), ("python", True), ("torch", False), ("own", False)])
@pytest.mark.sampled
def test_each_copy_draws_its_own_in_its_constructor(here, source, parallel):
    more = [f"env.kwargs.source={source}", "env.count=3", f"env.parallel={parallel}", "total_steps=48"]
    run = rl_runner.train([*TINY, "algo=ppo", *PPO, "env=envs.pitfalls:Startup", *more])
    trained, scored = trained_and_scored(run)
    assert (len(trained), len(scored), scored - trained) == (3, 1, set())


@pytest.mark.parametrize("source", ["numpy", "torch", "own", "passing"])
def test_a_task_that_the_constructor_draws_is_the_one_that_is_scored(here, source):
    task = [*TINY, "env=envs.pitfalls:Startup", f"env.kwargs.source={source}", "total_steps=2"]
    runs = [rl_runner.train([*task, f"seed={seed}"]) for seed in (0, 1)]
    for run in runs:
        trained, scored = trained_and_scored(run)
        assert trained == scored
    assert returns(runs[0]) != returns(runs[1])
    policy = rl_runner.load_policy(runs[1])
    assert {round(score(play(policy, policy.config | {"seed": 5}))["return_mean"], 5)} == trained


class Codes(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.MultiDiscrete([3, 2], start=[1, 0]), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.array([1, 1]), {}

    def step(self, action):
        return np.array([3, 0]), 0.0, True, False, {}


@pytest.mark.parametrize(("channels", "row"), [("auto", [1, 0, 0, 0, 1, 0, 0, 1, 1, 0]), ("null", [1, 1, 3, 0])])
def test_stacked_codes_are_one_hot_but_in_stored_runs(here, channels, row):
    run = rl_runner.train([*SHORT, f"env={__name__}:Codes", "env.frame_stack=2", f"env.channels={channels}"])
    policy = rl_runner.load_policy(run)
    (env := make_env(policy.config["env"], training=False)).reset()
    assert policy.adapter.observation(env.step(0)[0]).tolist() == row
