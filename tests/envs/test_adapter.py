import json
from collections import OrderedDict

import numpy as np
import pytest
from gymnasium import spaces
from parts import compose

from rl_runner.envs.bit_flip import BitFlip
from rl_runner.envs.layers import time_limit
from rl_runner.envs.make import make_env
from rl_runner.envs.spaces import Adapter

BOX = spaces.Box(-1, 1, (2,))


def test_nested_observations_flatten_the_same_in_any_key_order():
    parts = {"z": spaces.Box(-9, 9, (2, 2)), "a": spaces.Discrete(3, start=-1), "m": spaces.MultiDiscrete([2, 2])}
    raw = {"m": np.array([1, 0]), "z": np.array([[1, 2], [3, 4]]), "a": 1}
    for keys in ("zam", "maz"):
        space = spaces.Tuple([spaces.Dict(OrderedDict((key, parts[key]) for key in keys)), spaces.MultiBinary(2)])
        adapter = Adapter.from_description(json.loads(json.dumps(Adapter.from_spaces(space, BOX).describe())))
        flat = adapter.observation(({key: raw[key] for key in keys}, np.array([0, 1])))
        assert flat.tolist() == [0, 0, 1, 0, 1, 1, 0, 1, 2, 3, 4, 0, 1]
        assert flat.dtype == np.float32
        assert [leaf.decode(flat[None, leaf.columns])[0].tolist() for leaf in adapter.leaves[:2]] == [1, [1, 0]]


def test_bounds_may_differ_by_dimension_and_be_lopsided():
    adapter = Adapter.from_spaces(BOX, spaces.Box(np.float32([0, -30, 5]), np.float32([2, -10, 5])))
    actions = [adapter.env_action(np.full(3, value, np.float32)).tolist() for value in (-1, 0.5, 1)]
    assert actions == [[0, -30, 5], [1.5, -15, 5], [2, -10, 5]]
    assert adapter.inner_actions(np.array(actions))[:, :2].tolist() == [[-1, -1], [0.5, 0.5], [1, 1]]


def test_a_box_of_bools_is_split_in_the_middle():
    adapter = Adapter.from_spaces(BOX, spaces.Box(0, 1, (4,), bool))
    assert adapter.env_action(np.float32([-1, -0.1, 0.1, 1])).tolist() == [False, False, True, True]


def test_random_actions_cover_the_bounds_evenly():
    adapter = Adapter.from_spaces(BOX, spaces.Box(np.float32([0, -30]), np.float32([4, -10])))
    drawn = adapter.env_batch(adapter.random_action(np.random.default_rng(0), np.zeros((4000, adapter.obs_dim))))
    quartiles = np.quantile(drawn, [0, 0.25, 0.5, 0.75, 1], axis=0).T
    assert quartiles[0] == pytest.approx([0, 1, 2, 3, 4], abs=0.1)
    assert quartiles[1] == pytest.approx([-30, -25, -20, -15, -10], abs=0.5)


def test_discrete_actions_count_from_zero_inside():
    adapter = Adapter.from_spaces(BOX, spaces.Discrete(3, start=-5))
    assert (adapter.action_dim, adapter.env_action(2)) == (3, -3)
    assert adapter.env_batch(np.float32([[2], [0]])).tolist() == [-3, -5]
    assert adapter.inner_actions(np.array([-5, -3])).tolist() == [[0], [2]]


def test_bit_flip_ends_on_a_match_or_after_n_steps():
    env = BitFlip(4)
    for seed in range(40):
        obs, _ = env.reset(seed=seed)
        wrong = np.flatnonzero(obs["observation"] != obs["desired_goal"])
        outcomes = [env.step(bit)[1:3] for bit in wrong]
        assert outcomes == [(-1, False)] * (len(wrong) - 1) + [(0, True)]
    obs, _ = env.reset(seed=0)
    right = np.flatnonzero(obs["observation"] == obs["desired_goal"])[0]
    assert [env.step(right)[3] for _ in range(4)] == [False, False, False, True]


def test_wrappers_come_from_the_config_and_train_wrappers_spare_evaluation():
    wrappers = ["env.wrappers=[{class:toys:PayDouble,factor:3},ClipAction]", "env.train_wrappers=[toys.PayDouble]"]
    config = compose("env=toys:Counter", "env.max_episode_steps=7", *wrappers)["env"]
    for training, reward in [(True, 6), (False, 3)]:
        env = make_env(config, training=training)
        env.reset()
        assert (env.step(np.zeros(1))[1], time_limit(env)) == (reward, 7)


def test_the_sparse_wrapper_pays_only_at_termination():
    config = compose("env=toys:Counter", "env.kwargs.terminate_at=3", "env.train_wrappers=[SparseReward]")["env"]
    env = make_env(config, training=True)
    env.reset()
    assert [env.step(np.zeros(1))[1] for _ in range(3)] == [0, 0, 1]


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_every_shipped_environment_loads_without_noise_or_litter(here, capfd):
    from parts import composer

    for name in composer().library.options("env"):
        env = make_env(compose(f"env={name}")["env"], training=True)
        assert Adapter.from_spaces(env.observation_space, env.action_space).observation(env.reset(seed=0)[0]).size
    assert capfd.readouterr() == ("", "")
    assert not list(here.iterdir())
