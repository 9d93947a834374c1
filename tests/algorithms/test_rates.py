"""The schedule that every algorithm's rates can follow, and what the log says of each optimiser."""

import numpy as np
import pytest
import torch
from grid import overrides_for
from parts import WALK, build, compose, drive, fingerprint, logged

import rl_runner
from rl_runner.nn.optimizer import Optimizer


@pytest.mark.parametrize(("shape", "left"), [("constant", 1), ("linear", 0.75), ("cosine", 0.5 + 0.5**1.5)])
@pytest.mark.parametrize("algo", ["td3", "sac", "dqn", "td7", "iql", "bc"])
def test_every_rate_follows_the_schedule(algo, shape, left):
    schedule = f"algo.lr_schedule={shape}", "algo.lr_horizon=400", "algo.lr_end_share=0.2", "algo.lr=0.5"
    ours = build("algo", f"algo={algo}", *schedule)
    ours.begin_update(100 + (algo == "iql"))
    rates = [one.lr for one in vars(ours).values() if isinstance(one, Optimizer)]
    assert rates and rates == pytest.approx([0.5 * (0.2 + 0.8 * left)] * len(rates))


@pytest.mark.parametrize(("more", "message"), [([], "needs algo.lr_horizon"), (["algo.lr_horizon=99"], "falls to 0")])
def test_a_schedule_without_an_end_or_past_it_is_refused(more, message):
    with pytest.raises(rl_runner.BadInput, match=message):
        compose(*WALK, "algo.lr_schedule=linear", *more)


def test_the_log_has_each_rate_and_a_resume_changes_none_of_it(here, stop_at):
    overrides = [*WALK, "algo.lr=0.01", "algo.lr_schedule=linear", "algo.lr_horizon=200", "algo.actor_max_grad_norm=1"]
    stop_at(overrides, lambda loop: loop.step == 60 and not loop.agent.learner.owed)  # between an update and its log
    run = rl_runner.train(overrides)
    assert dict(logged(run, "critic_lr")) == pytest.approx({40: 0.008, 60: 0.007, 80: 0.006, 100: 0.005})
    assert all(dict(logged(run, f"{name}_grad_norm"))[60] > 0 for name in ("actor", "critic"))
    assert fingerprint(run) == fingerprint(rl_runner.train([*overrides, "out=unbroken"]))


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("limit", [None, 1.0])
def test_the_gradients_norm_is_that_before_clipping(limit, fast):
    weights = torch.zeros(2, requires_grad=True)
    optimizer = Optimizer([weights], 0.1, max_grad_norm=limit, fast=fast)
    assert not optimizer.vitals()
    optimizer.minimize(weights @ torch.tensor([3.0, 4]))
    assert optimizer.vitals() == {"lr": 0.1, "grad_norm": 5}


@pytest.mark.parametrize("algo", ["sac", "ppo", "iql"])
def test_the_log_has_the_deviation_of_the_actions_drawn(tmp_path, algo):
    agent = drive(overrides_for(tmp_path, algo, "rollout" if algo == "ppo" else "uniform", "env"), 24)
    if algo == "sac":
        last = agent.algorithm.policy.net.layers[-1]
        last.weight.data.zero_(), last.bias.data.copy_(torch.tensor([0.5, -3]))
    else:
        agent.algorithm.log_std.data.fill_(-3)
    drawn = [agent.algorithm.act(np.zeros(3, np.float32), 0) for _ in range(2000)]
    assert agent.learner.meter.take_means()["action_std"] == pytest.approx(np.std(drawn), rel=0.05)


def test_a_horizon_that_counts_updates_is_held_to_their_number():
    xqc = [*WALK, "algo=xqc", "algo.lr_end_share=0"]  # two updates for each of 80 steps
    compose(*xqc, "algo.lr_horizon=160")
    compose(*xqc, "algo.lr_horizon=100", "algo.offline_steps=all", "demos.path=unused")
    with pytest.raises(rl_runner.BadInput, match="before the last of 160"):
        compose(*xqc, "algo.lr_horizon=100")
