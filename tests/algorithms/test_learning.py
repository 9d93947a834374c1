"""Each algorithm and part solves a toy task in a second or two."""

import numpy as np
import pytest
from parts import TINY, logged, record_demonstrations, returns

import rl_runner

SMALL = [*TINY, "algo.hidden=[32,32]", "algo.batch_size=32", "algo.lr=3e-3", "eval.episodes=10", "eval.every=1e6"]


def last_return(*overrides):
    return list(returns(rl_runner.train([*SMALL, *overrides])).values())[-1]


@pytest.mark.parametrize(
    "overrides",
    [
        "algo=td3",
        "algo=ddpg buffer=prioritized",
        "algo=sac algo.temperature=0.05",
        "algo=td7 algo.embedding=16 algo.target_every=50",
        "algo=quick algo.embedding=16 total_steps=1800",  # as many updates as the others
    ],
)
@pytest.mark.sampled
def test_continuous_algorithms_find_the_best_action_within_lopsided_bounds(here, overrides):
    # The middle of the bounds scores -1.
    assert last_return("env=toys:Bandit", "algo.warmup_steps=200", "total_steps=600", *overrides.split()) > -0.25


@pytest.mark.parametrize("switches", ["", "algo.dueling=true algo.noisy=true algo.optimizer=rmsprop"])
def test_dqn_finds_the_best_action_of_a_shifted_range(here, switches):
    assert last_return("algo=dqn", "env=toys:Bandit", "env.kwargs.discrete=true", *switches.split()) == 0


@pytest.mark.second_tier
def test_hindsight_solves_bit_flipping_where_uniform_replay_does_not(here):
    def success(buffer):
        overrides = [
            "algo=dqn",
            "env=BitFlip-v0",
            "env.kwargs.n_bits=10",
            "total_steps=5000",
            "algo.updates_per_step=0.25",
        ]
        run = rl_runner.train([*overrides, f"buffer={buffer}", "eval.episodes=30", "device=cpu"])
        return float((run / "eval.csv").read_text().splitlines()[-1].split(",")[4])

    assert success("her") >= 0.8
    assert success("uniform") <= 0.3


def test_dqfd_imitates_before_its_first_step_and_only_through_the_margin(here):
    path = record_demonstrations(here / "d.npz", ["env=CartPole-v1"], lambda s: int(s @ [0.1, 0.5, 10, 2] > 0), 3)
    overrides = ["algo=dqfd", "env=CartPole-v1", f"demos.path={path}", "total_steps=0", "algo.pretrain_updates=500"]
    assert last_return(*overrides) > 150
    assert last_return(*overrides, "algo.margin_weight=0") < 50


def test_dac_hurries_like_its_expert(here):
    path = record_demonstrations(here / "d.npz", ["env=Dash-v0"], lambda obs: np.ones(1, np.float32), 5)
    overrides = ["algo=dac", "env=Dash-v0", f"demos.path={path}", "reward.hidden=[32]", "algo.actor_starts=100"]
    assert last_return(*overrides, "total_steps=700", "algo.warmup_steps=200") > -13


def test_rnd_logs_both_returns_and_keeps_its_bonus_out_of_evaluation(here):
    overrides = ["env=toys:Counter", "env.max_episode_steps=10", "reward=rnd"]
    run = rl_runner.train([*TINY, *overrides])
    assert set(returns(run).values()) == {10}
    assert {value for _, value in logged(run, "episode_return")} == {10}
    assert min(value for step, value in logged(run, "episode_return_with_bonus") if step > 20) > 10
