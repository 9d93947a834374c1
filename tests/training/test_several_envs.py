"""env.count: copies of an environment, here or in processes."""

import json
import signal
import subprocess
from collections import Counter

import numpy as np
import psutil
import pytest
import torch
from grid import OPTIONS, PPO, overrides_for
from parts import TINY, WALK, build, compose, drive, fingerprint, logged, returns
from support import PROCESS_ENV, RLRUN, wait_for

import rl_runner
from rl_runner import SAC
from rl_runner.config.tree import flatten
from rl_runner.envs.make import read_spaces
from rl_runner.ground.machine import usable_cores
from rl_runner.nn.heads import infer_each
from rl_runner.nn.mlp import infer
from rl_runner.preflight import memory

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
    buffer = drive([*overrides, "algo.warmup_steps=200"], 132).buffer
    slots, goal = np.tile(np.arange(47), 60), buffer._table[:, buffer.goals.desired][:, 0]  # one for each episode
    serial = np.where(np.arange(47) < 132 % 47, 94, 47) + np.arange(47)
    found = set(zip(slots.tolist(), buffer._goal_slots(slots).tolist(), strict=True))
    allowed = {(a, b) for a in range(47) for b in range(47) if goal[a] == goal[b]}
    if strategy != "episode":
        last = {(a, b) for a, b in allowed if serial[b] == serial[goal == goal[a]].max()}
        allowed = last if strategy == "final" else {(a, b) for a, b in allowed if serial[b] >= serial[a]}
    assert found <= allowed
    assert len(found) > 0.97 * len(allowed)


@pytest.mark.second_tier
def test_periods_and_updates_count_transitions(here):
    run = rl_runner.train([*TAGGED, "env.count=7", "algo=td7", "algo.embedding=4"])
    assert list(returns(run)) == [0, 42, 84, 105]
    assert drive([*TAGGED, "env.count=7"], 100).algorithm.updates == 85
    assert (
        drive([*TAGGED, "env.count=7", "algo.train_every=3", "algo.updates_per_step=0.5"], 100).algorithm.updates == 42
    )
    assert 105 - 7 * 8 < sum(length for _, length in logged(run, "episode_length")) <= 105


def test_each_environment_has_its_own_noise():
    agent = drive([*TAGGED, "algo.exploration.noise=ou", "algo.warmup_steps=0"], 3)
    assert agent.algorithm.noise.carried.ravel() == pytest.approx(drive(TAGGED, 0).algorithm.rng.normal(0, 0.1, 3))
    for _ in range(12):  # it restarts only where the episode ends
        ended = list(agent.step())
        assert np.flatnonzero(agent.algorithm.noise.carried == 0).tolist() == sorted(ended)


def test_the_normaliser_counts_each_lanes_observations_once():
    agent = drive([*TAGGED, "env.normalize_obs=true", "algo.warmup_steps=99"], 60)
    table, layout = agent.buffer._table[:60], agent.buffer._layout
    seen = np.unique(np.r_[table[:, layout.obs], table[:, layout.next_obs]], axis=0)
    assert agent.normalizer.array(seen) == pytest.approx((seen - seen.mean(0)) / seen.std(0), abs=1e-4)


@pytest.mark.parametrize(
    "more", [["algo.exploration.noise=ou", "buffer.n_step=2"], ["algo=ppo", *PPO]], ids=["td3", "ppo"]
)
@pytest.mark.second_tier
def test_processes_and_a_stop_in_mid_episode_change_no_number(here, stop_at, more):
    unbroken = rl_runner.train([*TAGGED, *more, "out=unbroken"])
    stop_at([*TAGGED, *more], lambda loop: loop.step == 51)
    resumed = rl_runner.train([*TAGGED, *more, "env.parallel=true"])
    assert fingerprint(resumed) == fingerprint(unbroken)
    assert json.loads((resumed / "run.json").read_text())["exact"]


def test_quick_resumes_exactly_once_it_has_met_a_termination(here, stop_at):
    overrides = [*overrides_for(here, "quick", "prioritized", "env"), "total_steps=240", "env.count=4"]
    overrides += ["algo.updates_per_step=0.25", "algo.lr_end_share=0.1"]
    unbroken = rl_runner.train([*overrides, "out=unbroken"])
    stop_at(overrides, lambda loop: bool(loop.agent.algorithm.has_terminated))
    resumed = rl_runner.train(overrides)
    assert "Resuming from step" in (resumed / "log.txt").read_text()
    assert fingerprint(resumed) == fingerprint(unbroken)


@pytest.mark.parametrize(
    ("fault", "cause"), [("kill", r"ended without an answer \(SIGKILL\)"), ("hang", "no answer for 2 s")]
)
@pytest.mark.second_tier
def test_a_lost_worker_fails_the_run_with_nothing_lost(here, monkeypatch, fault, cause):
    overrides = [*TAGGED, "env.count=2", f"env.kwargs.fault={fault}", "env.timeout_seconds=2", "eval.episodes=1"]
    unbroken = rl_runner.train([*overrides, "out=unbroken"])
    with (
        monkeypatch.context() as patch,
        pytest.raises(rl_runner.RunFailed, match=f"At step 49, in cop[a-z]* 0.*, .*{cause}"),
    ):
        patch.setattr("rl_runner.training.task.Copies", faulty(patch))
        rl_runner.train([*overrides, "env.parallel=true"])
    resumed = rl_runner.train(overrides)
    assert "Resuming from step 48" in (resumed / "log.txt").read_text()
    assert fingerprint(resumed) == fingerprint(unbroken)


def faulty(patch):
    from rl_runner.envs.copies import Copies

    def opened(*args):
        patch.setenv("TOY_FAULTS", "1")
        try:
            return Copies(*args)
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


@pytest.mark.parametrize("algo", [algo for algo in OPTIONS[0] if algo not in ("bc", "td3_bc")])
@pytest.mark.sampled
def test_one_pass_acts_for_all_lanes_and_each_explores_on_its_own(tmp_path, monkeypatch, algo):
    cell = algo, "rollout" if algo in ("ppo", "pqn", "ppo_adaptive") else "uniform", "env"
    agent = drive([*overrides_for(tmp_path, *cell), "env.count=12", *["algo.offline_steps=0"] * (algo == "iql")], 24)
    calls, act = [], type(agent.algorithm).act
    monkeypatch.setattr(type(agent.algorithm), "act", rl_runner.batched(lambda *args: calls.append(args) or act(*args)))
    agent.step()
    assert [args[1].shape for args in calls] == [(12, agent.adapter.obs_dim)]
    same = np.zeros((12, agent.adapter.obs_dim), np.float32)
    rounds = [agent.algorithm.explore_in_mode(same, 24, slice(None)) for _ in range(300)]
    assert any(len(np.unique(actions)) > 1 for actions in rounds)


class Counting(SAC):
    """Its action is the number of steps that its lane's episode has had."""

    per_env = ("age",)

    def __init__(self, setup):
        super().__init__(setup)
        self.age = 0

    def act(self, obs, step):
        assert obs.shape == (2,)
        return np.float32([self.age / 10])

    def observe_reward(self, reward, ended):
        self.age += 1

    def end_episode(self):
        self.age = 0


def test_a_users_act_and_per_env_see_one_lane_at_a_time(here, stop_at):
    overrides = [*TAGGED, "algo=sac", f"algo.class={__name__}:Counting", "algo.warmup_steps=0"]
    _, time, action = drive(overrides, 60).buffer._table[:60, :3].T
    assert action * 10 == pytest.approx(time) and time.max() > 3
    stop_at(overrides, 51)
    assert fingerprint(rl_runner.train(overrides)) == fingerprint(rl_runner.train([*overrides, "out=unbroken"]))


class Wander:
    def __init__(self, policy, rng):
        self.policy, self.rng, self.position = policy, rng, 0.0


class Wandering(SAC):
    per_env = ("shared", "own")

    def __init__(self, setup):
        super().__init__(setup)
        self.shared, self.own = Wander(self.policy, self.rng), Wander(self.policy, self.rng.spawn(1)[0])

    def act(self, obs, step):
        assert self.shared.policy is self.policy
        for one in (self.shared, self.own):
            one.position += one.rng.normal(0, 0.01)
        return np.float32([getattr(self, self.use).position])


@pytest.mark.parametrize("use", ["shared", "own"])
def test_helpers_in_per_env_draw_apart_and_resume(here, stop_at, monkeypatch, use):
    monkeypatch.setattr(Wandering, "use", use, raising=False)
    overrides = [*TAGGED, "algo=sac", f"algo.class={__name__}:Wandering", "algo.warmup_steps=0"]
    assert len(set(drive(overrides, 12).buffer._table[:12, 2])) == 12
    stop_at(overrides, 51)
    assert fingerprint(rl_runner.train(overrides)) == fingerprint(rl_runner.train([*overrides, "out=unbroken"]))


def test_rnd_adds_each_lanes_bonus_to_its_own_episode():
    agent = drive([*TAGGED, "reward=rnd"], 30)
    agent.reward.bonus, agent.reward.errors = (lambda errors: errors), (lambda obs: torch.ones(len(obs), 1))
    logs = [log for _ in range(30) for log in agent.step().values()]
    assert [log["episode_return_with_bonus"] - log["episode_return"] for log in logs] == pytest.approx(
        [log["episode_length"] for log in logs]
    )


def test_rnd_lets_no_more_observations_wait_with_many_lanes_than_with_one():
    rnd = build("reward", "reward=rnd", "env.count=300", obs_dim=1)
    rnd.batches, rnd.bonus, rnd.errors = 1, (lambda errors: errors), (lambda obs: obs)
    for _ in range(10):
        rnd.for_lanes(rnd.observe, slice(None), np.arange(300, dtype="f")[:, None])
        assert sum(map(len, rnd.unscored)) < 1000
    logs = [rnd.for_lanes(rnd.end_episode, lane, 5) for lane in range(300)]
    assert [log["episode_return_with_bonus"] for log in logs] == [5 + 10 * lane for lane in range(300)]


def test_processes_are_as_many_as_the_cores():
    before = len(psutil.Process().children())
    agent = drive([*TAGGED, "env.count=9", "env.parallel=true"], 9)
    assert len(psutil.Process().children()) - before == min(usable_cores(), 9)
    agent.close()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.second_tier
def test_a_worker_that_hangs_ends_with_its_run(here, number):
    command = [
        *RLRUN,
        *TAGGED,
        "env.count=2",
        "env.parallel=true",
        "env.wrappers=[pixel_toys:Hangs]",
        "eval.episodes=0",
    ]
    run = subprocess.Popen(command, env=PROCESS_ENV, stdout=subprocess.DEVNULL)
    try:
        wait_for(lambda: (here / "hangs").exists() or run.poll() is not None)
        workers = psutil.Process(run.pid).children()
        run.send_signal(number)
        assert run.wait(60) == (130 if number == signal.SIGINT else -9)
        wait_for(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in workers), 60)
        assert workers and bool(list(here.rglob("*-state.pt"))) == (number == signal.SIGINT)
    finally:
        run.kill()


@pytest.mark.parametrize("count", [1, 3, 64, 100, 255, 256, 4096])
@pytest.mark.parametrize(("task", "rollouts"), [("CartPole-v1", 25), ("Hopper-v4", 450)])
def test_ppos_defaults_grow_with_the_count(task, rollouts, count):
    config = flatten(compose("algo=ppo", f"env={task}", f"env.count={count}"))
    rollout, steps = config["algo.rollout_steps"], config["total_steps"]
    assert rollout % count == 0 and rollout // count >= 16 and 8 <= rollout // config["algo.batch_size"] <= 32
    assert steps // rollout >= rollouts and config["algo.lr_horizon"] >= steps
    assert config["algo.epochs"] == (10 if task == "CartPole-v1" else {256: 6, 4096: 4}.get(count, 10))


def test_lanes_that_cannot_fit_are_refused(here):
    with pytest.raises(rl_runner.BadInput, match=r"env\.count=4096 would need .* Lower env\.count"):
        rl_runner.train(["algo=ppo", "env=pixel_toys:Heavy", "env.count=4096"])


def test_lanes_and_replay_must_fit_together(monkeypatch):
    config = compose("env=Pendulum-v1", "env.count=3", "total_steps=2_000_000")
    adapter = read_spaces(config["env"], absorbing=False)
    monkeypatch.setattr(memory, "total_memory", lambda: memory.replay_bytes(config, adapter) + 30_000_000)
    memory.require_memory(config, adapter, lane_bytes=1_000_000)
    with pytest.raises(rl_runner.BadInput, match="would need"):
        memory.require_memory(config, adapter, lane_bytes=16_000_000)


@pytest.mark.parametrize("task", [TAGGED, [*TINY, "env=Hopper-v4"], [*TINY, "algo=discrete_sac", "env=CartPole-v1"]])
@pytest.mark.sampled
def test_episodes_played_side_by_side_score_as_one_at_a_time(here, task):
    task = [*task, "env.count=1", "eval.episodes=7", "total_steps=40"]
    runs = [rl_runner.train([*task, f"eval.at_once={n}", f"out=at-{n}"]) for n in ("null", 3, 1)]
    assert rl_runner.load_policy(runs[0]).config["eval"]["at_once"] == (1 if task[0] == TAGGED[0] else 16)
    assert fingerprint(runs[0]) == fingerprint(runs[1]) == fingerprint(runs[2])


def test_episodes_that_depend_on_the_one_before_are_played_in_turn(here):
    run = rl_runner.train([*TINY, "env=pixel_toys:Cycling", "total_steps=0", "eval.episodes=4"])
    assert returns(run) == {0: 2.5}


@pytest.mark.parametrize("sizes", [(1, 8, 1), (11, 256, 3), (376, 400, 17), (5, 33, 2)])
def test_rows_acted_on_at_once_get_the_bits_of_each_alone(sizes):
    policy = build("algo", "algo=sac", f"algo.hidden={[sizes[1]] * 2}", obs_dim=sizes[0], action_dim=sizes[2]).policy
    rows = np.random.default_rng(0).normal(size=(13, sizes[0])).astype("f")
    assert infer_each(policy, rows).tobytes() == np.array([infer(policy, row) for row in rows]).tobytes()
