"""A file of a bare environment's steps gives the rows that a run would have seen in its own."""

from copy import deepcopy

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from rl_runner.config.compose import compose_env
from rl_runner.demos.choices import Choices
from rl_runner.demos.load import load_demonstrations
from rl_runner.demos.recording import join_path, stack_parts
from rl_runner.envs.make import opened_env
from rl_runner.envs.masks import WithMask
from rl_runner.envs.spaces import Adapter
from rl_runner.envs.suites import WORD_BITS, category_planes, word_bits
from rl_runner.errors import BadInput

# Minari asks for an author, a link and more.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

VECTOR, PICTURE = spaces.Box(-1, 1, (3,)), spaces.Box(0, 255, (16, 16, 3), np.uint8)
SPACES = {
    "vector": VECTOR,
    "choice": spaces.Discrete(4, start=1),
    "dict": spaces.Dict(a=VECTOR, b=spaces.Discrete(3, start=1)),
    "image": PICTURE,
    "mixed": spaces.Dict(camera=PICTURE, joints=VECTOR),
}


class Noise(gymnasium.Env):
    """Random observations for four steps, in which action `t % 3` is forbidden."""

    action_space = spaces.Discrete(3)

    def __init__(self, kind, mask=None):
        self.mask, self.observation_space = mask, deepcopy(SPACES[kind])
        if mask == "observation":
            self.observation_space["action_mask"] = spaces.MultiBinary(3)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.t = 0
        return self.observe()

    def step(self, action):
        self.t += 1
        observation, info = self.observe()
        return observation, 1.0, False, self.t == 4, info

    def observe(self):
        observation, mask = self.observation_space.sample(), {"action_mask": np.int8(np.arange(3) != self.t % 3)}
        return observation | mask if self.mask == "observation" else observation, mask if self.mask == "info" else {}


gymnasium.register("DemonstratedNoise-v0", f"{__name__}:Noise")


def played(env, actions=(1, 2, 0, 1)):
    """Two episodes, as a file's arrays."""
    steps = []
    for seed in (1, 2):
        seen, info = env.reset(seed=seed)
        for action in actions:
            reached, reward, terminated, truncated, later = env.step(action)
            steps.append({"obs": seen, "next_obs": reached, "actions": action, "rewards": reward, "infos": info})
            steps[-1] |= {"terminals": terminated, "timeouts": truncated}
            seen, info = reached, later
    return steps


def read(path, **settings):
    """The file's demonstrations, and the run's own observations and next observations of those episodes."""
    mask = "auto" if settings.get("mask") else "none"
    overrides = ["env=DemonstratedNoise-v0", f"env.frame_stack={settings.pop('stack')}", f"env.action_mask={mask}"]
    config = compose_env([*overrides, *(f"env.kwargs.{key}={value}" for key, value in settings.items())])
    with opened_env(config, training=True) as env:
        adapter, steps = Adapter.of(env, config["id"]), played(env)
    own = [np.array([adapter.observation(step[key]) for step in steps]) for key in ("obs", "next_obs")]
    return load_demonstrations(str(path), adapter, None, Choices(env=config)), *own


@pytest.mark.parametrize(
    "settings", [*({"kind": kind} for kind in SPACES), *({"kind": k, "mask": "observation"} for k in ("dict", "mixed"))]
)
def test_frames_are_stacked_as_the_environment_stacks_them(toy, settings):
    arrays = stack_parts(played(Noise(**settings)))
    demos, obs, next_obs = read(toy.save(arrays), stack=3, **settings)
    assert np.array_equal(demos.obs, obs) and np.array_equal(demos.next_obs, next_obs)
    demos, *_ = read(toy.save({k: v for k, v in arrays.items() if "next" not in k}), stack=3, **settings)
    kept = np.arange(8) % 4 < 3
    assert np.array_equal(demos.obs, obs[kept]) and np.array_equal(demos.next_obs, next_obs[kept])


@pytest.mark.parametrize("kind", [kind for kind, space in SPACES.items() if not isinstance(space, spaces.Dict)])
def test_a_recording_with_masks_suits_the_task_without_them(toy, kind):
    steps = played(WithMask(Noise(kind, "info"), "info", "action_mask", stacked=False))
    demos, obs, next_obs = read(toy.save(stack_parts(steps)), stack=1, kind=kind)
    assert np.array_equal(demos.obs, obs) and np.array_equal(demos.next_obs, next_obs)


def test_shuffled_rows_cannot_be_stacked(toy):
    with pytest.raises(BadInput, match=r"not consecutive.*env\.frame_stack=1"):
        read(toy.save(stack_parts(played(Noise("vector"))[::-1])), stack=2, kind="vector")


@pytest.mark.parametrize(("kind", "stack", "file"), [("vector", 1, "npz"), ("vector", 3, "hdf5"), ("dict", 2, "npz")])
def test_masks_among_the_infos(toy, kind, stack, file):
    arrays, settings = stack_parts(played(Noise(kind, "info"))), {"kind": kind, "mask": "info"}
    demos, obs, next_obs = read(toy.save(arrays, file), stack=stack, **settings)
    kept = np.arange(8) % 4 < 3  # the last step's next mask is unknown
    assert np.array_equal(demos.obs, obs[kept]) and np.array_equal(demos.next_obs, next_obs[kept])
    late = np.roll(arrays.pop("infos/action_mask"), -1, axis=0)
    with pytest.raises(BadInput, match=r"holds none.*env\.action_mask=none"):
        read(toy.save(arrays), stack=stack, **settings)
    with pytest.raises(BadInput, match="forbids the action taken at step 1 of episode 1"):
        read(toy.save(arrays | {"infos/action_mask": late}), stack=stack, **settings)


@pytest.mark.parametrize("kind", ["vector", "mixed"])
def test_a_minari_dataset_s_frames_and_masks(tmp_path, monkeypatch, kind):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = gymnasium.make("DemonstratedNoise-v0", kind=kind, mask="info")
    collector = pytest.importorskip("minari").DataCollector(env, record_infos=True)
    played(collector)
    collector.create_dataset("noise-v0")
    collector.close()
    demos, obs, next_obs = read("noise-v0", stack=3, kind=kind, mask="info")
    assert np.array_equal(demos.obs, obs) and np.array_equal(demos.next_obs, next_obs)


@pytest.fixture
def grid():
    pytest.importorskip("minigrid")
    steps = played(gymnasium.make("MiniGrid-Fetch-5x5-N2-v0", max_steps=3), (0, 0, 1))
    assert steps[0]["obs"]["mission"] != steps[-1]["obs"]["mission"]
    return stack_parts(steps)


@pytest.mark.parametrize("form", ["npz", "bytes", "hdf5", "objects"])
@pytest.mark.parametrize("words", [0, 9])
def test_minigrid_s_codes_and_missions(toy, grid, form, words):
    space = spaces.Dict(direction=spaces.Discrete(4), image=spaces.Box(0, 1, (7, 7, 20), np.uint8))
    if words:
        space["mission"] = spaces.Box(0, 1, (words, WORD_BITS), np.int8)
    stored = {"npz": str, "bytes": bytes}.get(form, object)
    arrays = {key: array.astype(stored) if "mission" in key else array for key, array in grid.items()}
    options = {"observations": space, "actions": spaces.Discrete(7), "allow_pickle": form == "objects"}
    demos = toy.fresh(arrays, kind="hdf5" if form == "hdf5" else "npz", **options)
    for key, rows in (("obs", demos.obs), ("next_obs", demos.next_obs)):
        seen = {part: grid[join_path(key, part)] for part in ("direction", "image", "mission")}
        seen |= {"image": category_planes(seen["image"]), "mission": [word_bits(text, 9) for text in seen["mission"]]}
        assert np.array_equal(rows, Adapter.from_spaces(space, spaces.Discrete(7)).observations(seen))
    if words:
        with pytest.raises(BadInput, match="no missions"):
            toy.fresh({key: array for key, array in arrays.items() if "mission" not in key}, **options)
    with pytest.raises(BadInput, match="other values than MiniGrid's codes"):
        toy.fresh(arrays | {"obs/image": grid["obs/image"] / 10}, kind="hdf5" if form == "hdf5" else "npz", **options)
