"""env.count: environments that take turns, here or in processes."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from grid import PPO
from parts import TINY, WALK, drive, fingerprint, logged, returns

import rl_runner
from rl_runner import SAC

TAGGED = ["env=pixel_toys:Tagged", *TINY, "env.count=3"]


@pytest.mark.parametrize("capacity", [31, 1000])
def test_a_window_stays_in_its_own_episode(capacity):
    buffer = drive([*TAGGED, "algo.warmup_steps=200", "buffer.n_step=4", f"buffer.capacity={capacity}"], 101).buffer
    steps = buffer.sample(500)
    tags, times = steps.obs.view(4, 500, 2).unbind(2)
    within = torch.arange(4)[:, None] < steps.length.T
    assert (tags == tags[0])[within].all()
    assert (times == times[0] + torch.arange(4)[:, None])[within].all()
    stored = Counter(tag for tag in buffer._table[: len(buffer), 0].tolist())
    latest = {tag: max(t for g, t in buffer._table[: len(buffer), :2].tolist() if g == tag) for tag in stored}
    assert steps.length.view(-1).tolist() == [min(4, latest[g] - t + 1) for g, t in steps.obs[:500].tolist()]


@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
def test_hindsight_goals_come_from_the_rows_own_episode(strategy):
    overrides = [*WALK, "buffer=her", f"buffer.strategy={strategy}", "env.count=3", "buffer.capacity=47"]
    buffer = drive([*overrides, "algo.warmup_steps=200"], 130).buffer
    slots, goal = np.tile(np.arange(47), 60), buffer._table[:, buffer.goals.desired][:, 0]  # one for each episode
    serial = np.where(np.arange(47) < 130 % 47, 94, 47) + np.arange(47)
    found = set(zip(slots.tolist(), buffer._goal_slots(slots).tolist(), strict=True))
    allowed = {(a, b) for a in range(47) for b in range(47) if goal[a] == goal[b]}
    if strategy != "episode":
        last = {(a, b) for a, b in allowed if serial[b] == serial[goal == goal[a]].max()}
        allowed = last if strategy == "final" else {(a, b) for a, b in allowed if serial[b] >= serial[a]}
    assert found <= allowed
    assert len(found) > 0.97 * len(allowed)


def test_periods_and_updates_count_transitions(here):
    run = rl_runner.train([*TAGGED, "env.count=7", "algo=td7", "algo.embedding=4"])
    assert list(returns(run)) == [0, 40, 80, 100]
    assert drive([*TAGGED, "env.count=7"], 100).algorithm.updates == 80
    assert 100 - 7 * 8 < sum(length for _, length in logged(run, "episode_length")) <= 100


def test_each_environment_has_its_own_noise():
    agent = drive([*TAGGED, "algo.exploration.noise=ou", "algo.warmup_steps=0"], 3)
    carried = []
    for lane in range(3):
        agent.collector.lanes.switch(lane)
        carried.append(agent.algorithm.noise.carried[0])
    assert carried == pytest.approx(drive(TAGGED, 0).algorithm.rng.normal(0, 0.1, 3))


@pytest.mark.parametrize(
    "more", [["algo.exploration.noise=ou", "buffer.n_step=2"], ["algo=ppo", *PPO]], ids=["td3", "ppo"]
)
def test_processes_and_a_stop_in_mid_round_change_no_number(here, stop_at, more):
    unbroken = rl_runner.train([*TAGGED, *more, "out=unbroken"])
    stop_at([*TAGGED, *more], lambda loop: loop.step == 50)
    resumed = rl_runner.train([*TAGGED, *more, "env.parallel=true"])
    assert fingerprint(resumed) == fingerprint(unbroken)
    assert json.loads((resumed / "run.json").read_text())["exact"]


@pytest.mark.parametrize(
    ("fault", "cause"), [("kill", r"ended without an answer \(SIGKILL\)"), ("hang", "no answer for 2 s")]
)
def test_a_lost_worker_fails_the_run_with_nothing_lost(here, monkeypatch, fault, cause):
    overrides = [*TAGGED, "env.count=2", f"env.kwargs.fault={fault}", "env.timeout_seconds=2", "eval.episodes=1"]
    unbroken = rl_runner.train([*overrides, "out=unbroken"])
    with monkeypatch.context() as patch, pytest.raises(rl_runner.RunFailed, match=f"At step 48, in copy 0, .*{cause}"):
        patch.setattr("rl_runner.training.task.open_copies", faulty(patch))
        rl_runner.train([*overrides, "env.parallel=true"])
    resumed = rl_runner.train(overrides)
    assert "Resuming from step 48" in (resumed / "log.txt").read_text()
    assert fingerprint(resumed) == fingerprint(unbroken)


def faulty(patch):
    from rl_runner.envs.copies import open_copies

    def opened(*args):
        patch.setenv("TOY_FAULTS", "1")
        try:
            return open_copies(*args)
        finally:
            patch.delenv("TOY_FAULTS")

    return opened


class Forgetful(SAC):
    def end_episode(self):
        self.trace = 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["eval.on=training_env"], "exists once"),
        (["algo=sac", f"algo.class={__name__}:Forgetful"], "Forgetful.end_episode .* per_env"),
        (["algo=ppo", *PPO, "env.count=5"], r"multiple of env\.count"),
    ],
)
def test_refusals(here, overrides, message):
    with pytest.raises(rl_runner.BadInput, match=message):
        rl_runner.train([*TAGGED, *overrides])
