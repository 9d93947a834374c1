"""Images, from the space to the exported policy."""

from itertools import pairwise

import gymnasium
import numpy as np
import pytest
import torch
from grid import OPTIONS, WITH_DATA, small
from gymnasium import spaces
from parts import TINY, compose, drive, fingerprint, record_demonstrations, returns
from pixel_toys import Spot
from torch import nn

import rl_runner
from rl_runner.config.registry import part_class
from rl_runner.envs.images import with_frames
from rl_runner.envs.make import make_env
from rl_runner.envs.spaces import Adapter
from rl_runner.parts.base import Setup
from rl_runner.policies.export import to_onnx

SPOT = ["env=pixel_toys:Spot", *TINY]
FORMS = {
    "rgb": ["env.frame_stack=3"],
    "grey": ["env.frame_stack=2"],
    "first": ["env.channels=first", "env.frame_stack=2"],
    "bool": ["env.channels=last"],
    "dict": ["env.frame_stack=2", "env.normalize_obs=true"],
    "blind": ["env.pixels=true", "env.pixel_size=6"],
}


def spot(form, *more):
    return [*SPOT, f"env.kwargs.form={form}", *FORMS[form], *more]


def adapter_of(space):
    return Adapter.from_spaces(space, spaces.Discrete(2))


def test_an_image_becomes_planes_from_0_to_1():
    picture = np.arange(24, dtype=np.uint8).reshape(2, 4, 3) * 10
    adapter = adapter_of(spaces.Dict(a=spaces.Box(0, 255, (2, 4, 3), np.uint8), b=spaces.Box(0, 9, (1,))))
    flat = adapter.observation({"a": picture, "b": np.float32([7])})
    assert flat[0] == 7
    np.testing.assert_allclose(flat[1:].reshape(3, 2, 4), picture.transpose(2, 0, 1) / 255, rtol=1e-6)
    with pytest.raises(ValueError, match="whole numbers"):
        adapter.observation({"a": picture / 255, "b": np.float32([7])})


def test_an_image_may_come_flat_but_not_with_its_axes_swapped():
    picture = np.arange(24, dtype=np.uint8).reshape(2, 4, 3) * 10
    adapter = adapter_of(spaces.Box(0, 255, (2, 4, 3), np.uint8))
    np.testing.assert_array_equal(adapter.observation(picture.ravel()), adapter.observation(picture))
    with pytest.raises(ValueError, match=r"shape \(3, 2, 4\), not \(2, 4, 3\)"):
        adapter.observations([picture.transpose(2, 0, 1)])


def test_the_channel_axis_is_last_unless_told():
    env = gymnasium.Wrapper(Spot())
    env.observation_space = spaces.Box(0, 1, (10, 10, 10), bool)
    grid = np.random.default_rng(0).random((10, 10, 10)) > 0.5
    assert not adapter_of(env.observation_space).images  # as in runs stored before there were images
    for channels, planes in (("last", grid.transpose(2, 0, 1)), ("first", grid)):
        flat = adapter_of(with_frames(env, channels, 1).observation_space).observation(grid)
        np.testing.assert_array_equal(flat.reshape(10, 10, 10), planes)
    with pytest.raises(rl_runner.BadInput, match=r"env\.channels=first"):
        adapter_of(spaces.Box(0, 255, (4, 84, 84), np.uint8))


def test_a_stack_repeats_the_first_frame_and_holds_only_images():
    env = make_env(compose(*spot("dict", "env.frame_stack=3", "env.kwargs.length=50"))["env"], training=True)
    first, second = env.reset(seed=0)[0], env.step(0)[0]
    assert (first["a"] == first["a"][0]).all()
    assert (second["a"][:2] == first["a"][0]).all()
    assert (second["a"][2] == env.unwrapped.picture).all()
    assert second["b"].shape == (2,)
    assert make_env(compose(*SPOT, "env.kwargs.form=blind", "env.frame_stack=3")["env"], training=True).reset()[
        0
    ].shape == (3, 2)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("form", FORMS)
def test_samples_are_what_the_policy_saw_after_the_ring_has_wrapped(form, count):
    agent, seen = drive(spot(form, "algo=dqn", "buffer.capacity=31", "buffer.n_step=3", f"env.count={count}"), 0), []
    add = agent.buffer.add
    agent.buffer.add = lambda *step: (seen.extend(zip(*step, strict=True) if count > 1 else [step]), add(*step))
    while (end := len(seen)) < 400:
        agent.step()
    agent.buffer.choose = lambda rows: torch.arange(31)
    steps = agent.buffer.sample(31)
    for serial in range(end - 31, end):
        last = serial
        while last + count < end and last < serial + 2 * count and not any(seen[last][4:6]):
            last += count
        assert steps.length[serial % 31] == (last - serial) // count + 1
        for sampled, saw in (
            (steps.obs, seen[serial][0]),
            (steps.next_obs, seen[serial][3]),
            (steps.last_obs, seen[last][3]),
        ):
            assert sampled[serial % 31].numpy().tobytes() == saw.tobytes()
    for pool, columns in zip(agent.buffer._frames._pools, agent.buffer._frames._columns, strict=True):
        named = np.unique(agent.buffer._frames._places(agent.buffer._table, columns))
        assert len(named) <= 31 + sum(any(step[4:6]) for step in seen[-31:]) + count * pool.leaf.frames
        assert len(pool.pixels) < 150


def test_an_episode_may_begin_on_the_picture_that_the_absorbing_state_replaced():
    adapter = Adapter.from_spaces(spaces.Box(0, 255, (5, 5), np.uint8), spaces.Discrete(2), absorbing=True)
    setup = Setup(compose(*SPOT, "algo=dqn"), adapter, torch.device("cpu"))
    buffer = part_class("buffer", setup.config["buffer"]["class"])(setup)
    pictures = [adapter.observation(np.full((5, 5), shade, np.uint8)) for shade in range(256)]
    for first, last in pairwise(pictures):
        buffer.add(first, np.zeros(1), 0.0, last, True, True, None)
    buffer.choose = lambda rows: 2 * torch.arange(rows)  # each step is followed by an absorbing row
    np.testing.assert_array_equal(buffer.sample(255).obs, pictures[:-1])


@pytest.mark.parametrize("algo", [name for name in OPTIONS[0] if name not in WITH_DATA] + ["drq_v2"])
@pytest.mark.sampled
def test_every_algorithm_trains_its_convolutions(algo):
    discrete, overrides = small(algo)
    extra = ["network.convolutions=[[2,3,2]]", f"env.kwargs.discrete={discrete}", "device.graphs=false"]
    before, after = (drive(spot("dict", *overrides, *extra), steps).algorithm for steps in (0, 45))
    pairs = [(old, getattr(after, name)) for name, old in vars(before).items() if isinstance(old, nn.Module)]
    layers = [
        pair
        for old, new in pairs
        for pair in zip(old.modules(), new.modules(), strict=True)
        if isinstance(pair[0], nn.Conv2d)
    ]
    assert layers
    assert all(not torch.equal(old.weight, new.weight) for old, new in layers if new.weight.requires_grad)


def demonstrations(folder, form):
    return record_demonstrations(folder / "spot.npz", spot(form, "algo=dqn"), lambda obs: 1, episodes=4)


@pytest.mark.parametrize(
    "overrides",
    [
        spot("rgb", "algo=rainbow", "algo.atoms=5", "env.count=2"),
        spot("dict", "algo=dqn", "reward=rnd", "reward.hidden=[4]", "buffer.n_step=2"),
        spot("rgb", "algo=dqfd", "algo.pretrain_updates=3", "demos.path=spot.npz"),
        spot("rgb", "algo=dqn", "reward=adversarial", "reward.hidden=[4]", "demos.path=spot.npz"),
        [*SPOT, "algo=dqn", "buffer=her", "env.check_goals=false", "env.kwargs.form=goal", "env.count=2"],
        spot("grey", *small("drq_v2")[1], "env.kwargs.discrete=false", "network.convolutions=[[2,3,2]]"),
    ],
    ids=["rainbow", "rnd", "dqfd", "adversarial", "her", "drq_v2"],
)
@pytest.mark.sampled
def test_resuming_and_recording_change_no_number(here, stop_at, overrides):
    demonstrations(here, "rgb")
    overrides = [*overrides, "buffer.capacity=25"]
    unbroken = rl_runner.train([*overrides, "out=unbroken", "device.graphs=false"])
    for step in (33, 70):
        stop_at(overrides, lambda loop, step=step: loop.step >= step)
    assert fingerprint(rl_runner.train(overrides)) == fingerprint(unbroken)


@pytest.mark.parametrize("form", ["dict", "first", "bool"])
@pytest.mark.sampled
def test_export_takes_the_raw_image(form):
    onnx = pytest.importorskip("onnx")
    model = onnx.load_from_string(
        to_onnx(drive(spot(form, "algo=dqn"), 25).policy())
    )  # which checks it against the policy
    assert model.graph.input[-1].type.tensor_type.elem_type in (onnx.TensorProto.UINT8, onnx.TensorProto.BOOL)


def test_dqn_learns_what_only_the_rendered_picture_shows(here):
    settings = [
        "algo.lr=3e-3",
        "algo.gamma=0",
        "algo.batch_size=16",
        "total_steps=300",
        "eval.every=300",
        "eval.episodes=10",
    ]
    run = rl_runner.train(spot("blind", "algo=dqn", *settings))
    assert returns(run)[300] == pytest.approx(1)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([*SPOT, "algo=dqn", "network=nature"], "too small"),
        ([*SPOT, "algo=dqn", "network=nature", "env.kwargs.form=blind"], "shows no image"),
        (["algo=drq_v2", "env=Pendulum-v1", "network=auto"], "env.pixels=true"),
        (["env=toys:Counter", "env.pixels=true"], "render_mode"),
        (["env=Pendulum-v1", "env.atari=sticky"], "is for ALE's games"),
    ],
)
def test_refusals(here, overrides, message):
    with pytest.raises(rl_runner.BadInput, match=message):
        rl_runner.train(overrides)
    assert not (here / "outputs").exists()


@pytest.mark.parametrize(
    ("overrides", "parameters"),
    [
        (["network=auto", "env.kwargs.size=84", "algo.hidden=[512]"], 77_984 + 3137 * 512 + 513 * 2),
        (["network=data_efficient", "env.kwargs.size=84", "algo.hidden=[256]"], 3232 + 51_264 + 577 * 256 + 257 * 2),
        (["network=minatar", "env.kwargs.size=10", "algo.hidden=[128]"], 592 + 1025 * 128 + 129 * 2),
        (["network=mlp", "env.kwargs.size=10", "algo.hidden=[128]"], 401 * 128 + 129 * 2),
    ],
)
def test_the_encoders_have_their_published_sizes(overrides, parameters):
    agent = drive([*SPOT, "algo=dqn", "env.kwargs.form=grey", "env.frame_stack=4", *overrides], 0)
    assert sum(weights.numel() for weights in agent.algorithm.policy.parameters()) == parameters
