"""What a user sets in mid-run is obeyed and kept, and a weight that nothing trains is named."""

import copy
import csv
import datetime
import itertools
import json
import logging
import math
import queue
import threading
import time
import weakref
from operator import attrgetter
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from grid import PPO
from gymnasium.wrappers.utils import RunningMeanStd
from matplotlib.figure import Figure
from parts import TINY, WALK, compose, drive, fingerprint, logged, returns
from scipy.stats import norm, qmc
from torch import nn
from torch.nn.utils import parameters_to_vector

import rl_runner
from rl_runner import SAC, Callback, RunFailed
from rl_runner.parts.options import Unread, as_attributes
from rl_runner.training import holdings, loop
from rl_runner.training.holdings import Adjustments
from rl_runner.training.warm_start import warm_start

CHANGES = {
    "rate": lambda algo: setattr(algo.critic_optimizer, "lr", np.float64(0.05)),
    "clip": lambda algo: setattr(algo.actor_optimizer, "max_grad_norm", 1e-9),
    "option": lambda algo: setattr(algo.options, "tau", 0.9),
    "entropy": lambda algo: setattr(algo.options, "target_entropy", 3.0),
    "updates": lambda algo: setattr(algo.options, "updates_per_step", 2),
    "reward": lambda algo: setattr(algo.options, "reward_clip", 0.1),
    "mode": lambda algo: algo.critics.eval(),
    "dropout": lambda algo: setattr(algo.critics.nets[0], "dropout", 0.5),
    "frozen": lambda algo: algo.policy.net.layers[0].requires_grad_(False),
}


class Change(Callback):
    def __init__(self, what):
        self.what = what

    def on_log(self, run, values):
        if run.step == 40 and self.what in CHANGES:
            CHANGES[self.what](run.algorithm)


@pytest.mark.parametrize("what", CHANGES)
@pytest.mark.sampled
def test_a_change_in_mid_run_counts_and_survives_a_resume(here, what):
    def train(what, *more):
        algo = [
            "algo=droq",
            "algo.updates_per_step=1",
            "algo.lr_decay=0.9",
            "algo.lr_decay_every=25",
            "eval.episodes=1",
        ]
        return rl_runner.train([*WALK, *algo, f"callbacks=[{{class:{__name__}:Change,what:{what}}}]", *more])

    train(what, "total_steps=60")
    resumed, unbroken = fingerprint(train(what)), fingerprint(train(what, "out=unbroken"))
    assert resumed == unbroken
    assert unbroken["algorithm"] != fingerprint(train("nothing"))["algorithm"]


class Prepares(Callback):
    def on_start(self, run):
        self.probe, run.algorithm.critic_optimizer.lr = nn.Identity(), 0.01
        self.probe.gain = 1.0

    def on_log(self, run, values):
        self.probe.gain *= 2
        run.algorithm.critic_optimizer.lr /= 2
        run.log(gain=self.probe.gain, rate=run.algorithm.critic_optimizer.lr)


def test_a_resume_keeps_changes_to_what_on_start_builds_or_sets(here):
    task = [*WALK, f"callbacks=[{__name__}:Prepares]"]
    rl_runner.train([*task, "total_steps=20"])
    run = rl_runner.train([*task, "total_steps=40"])
    assert (dict(logged(run, "gain")), dict(logged(run, "rate"))) == (
        {0: 2, 20: 4, 40: 8},
        {0: 0.005, 20: 0.0025, 40: 0.00125},
    )


class Drifting(nn.Module):
    """Its output depends on attributes that its `state_dict` leaves out."""

    def __init__(self, net):
        super().__init__()
        self.net, self.gain, self.shift = net, 1.0, torch.zeros(())
        self.counts, self.buffered = {"episodes": np.zeros(1)}, nn.Buffer(torch.zeros(()), persistent=False)

    def forward(self, obs):
        return self.gain * self.net(obs) + self.shift + self.buffered / (1 + self.counts["episodes"].item())


class WithDrift(SAC):
    def make_actor(self):
        actor = super().make_actor()
        actor.net = Drifting(actor.net)
        return actor

    def end_episode(self):
        self.policy.net.gain *= 0.9
        self.policy.net.shift += 0.1
        self.policy.net.buffered += 1
        self.policy.net.counts["episodes"] += 1


def test_a_modules_plain_attributes_reach_the_checkpoint_and_the_saved_policy(here):
    task = [*WALK, "algo=sac", f"algo.class={__name__}:WithDrift", "device.graphs=false"]
    rl_runner.train([*task, "total_steps=60"])
    resumed = rl_runner.train(task)
    assert fingerprint(resumed) == fingerprint(rl_runner.train([*task, "out=unbroken"]))
    net, episodes = rl_runner.load_policy(resumed).module.net, len(logged(resumed, "episode_return"))
    assert episodes > 2 and (net.gain, net.shift.item()) == pytest.approx((0.9**episodes, 0.1 * episodes))
    assert net.buffered == net.counts["episodes"].item() == episodes


class Model:
    def __init__(self, algo):
        self.options, self.net = algo.options, algo.network(algo.obs_dim, 1)
        self.optimizer = algo.optimizer(self.net)


class WithModel(SAC):
    def __init__(self, setup):
        super().__init__(setup)
        self.model = Model(self)

    def update(self, batch):
        self.model.optimizer.lr *= 0.99
        self.model.optimizer.minimize(loss := self.model.net(batch.obs).square().mean())
        return super().update(batch) | {"model_loss": loss}


class Shrinking(SAC):
    def update(self, batch):
        for weights in self.critics.parameters() if self.due(20) else ():
            weights.data = 0.9 * weights.data
        return super().update(batch)


@pytest.mark.parametrize("name", ["WithModel", "Shrinking"])
def test_a_helpers_optimiser_and_replaced_weights_resume_exactly(here, name):
    task = [*WALK, "algo=sac", f"algo.class={__name__}:{name}", "device.graphs=false", "total_steps=60"]
    rl_runner.train([*task[:-1], "total_steps=45"])
    assert fingerprint(rl_runner.train(task)) == fingerprint(rl_runner.train([*task, "out=unbroken"]))


class Halving(rl_runner.PPO):
    def update(self, batch):
        used = self.joint_optimizer.lr
        metrics = super().update(batch)
        self.joint_optimizer.lr = used / 2
        return {**metrics, "used": used}


@pytest.mark.parametrize(("horizon", "share"), [("null", 1), (48, 0.5)])
def test_a_schedule_goes_on_from_the_rate_that_a_subclass_set(here, horizon, share):
    more = ["algo.epochs=1", "algo.batch_size=12", "algo.lr=0.8", "total_steps=48", "log.every=24"]
    run = rl_runner.train(
        [*WALK, "algo=ppo", *PPO, *more, f"algo.class={__name__}:Halving", f"algo.lr_horizon={horizon}"]
    )
    assert dict(logged(run, "used")) == pytest.approx({24: 0.6, 48: 0.15 * share})


class Gained(SAC):
    def __init__(self, setup):
        super().__init__(setup)
        self.gain = nn.Parameter(torch.ones(1))


class Replaced(SAC):
    def __init__(self, setup):
        super().__init__(setup)
        self.policy = self.make_actor()


class Copied(SAC):
    def __init__(self, setup):
        super().__init__(setup)
        self.policy = copy.deepcopy(self.policy)


class Careful(SAC):
    def __init__(self, setup):
        super().__init__(setup)
        self.first_policy, self.prior = copy.deepcopy(self.policy), nn.Linear(2, 2).requires_grad_(False)
        self.by_hand, self.other = nn.Parameter(torch.ones(1)), nn.Linear(2, 2)
        self.other_optimizer = torch.optim.SGD(self.other.parameters(), 0.1)

    def update(self, batch):
        self.by_hand.data.mul_(0.9)
        return super().update(batch)


@pytest.mark.parametrize(
    ("name", "named"),
    [("Gained", "algorithm.gain"), ("Replaced", "algorithm.policy.net"), ("Copied", "algorithm.policy.net")],
)
def test_a_weight_that_no_optimiser_holds_fails_the_run(here, name, named):
    with pytest.raises(RunFailed, match=f"no optimiser holds {named}"):
        rl_runner.train([*WALK, "algo=sac", f"algo.class={__name__}:{name}", "total_steps=25"])


def test_copies_frozen_weights_and_other_ways_to_train_are_left_alone(here):
    assert logged(
        rl_runner.train([*WALK, "algo=sac", f"algo.class={__name__}:Careful", "total_steps=25"]), "actor_loss"
    )


@pytest.fixture
def watchful(monkeypatch):
    """As if updates were slow, so that a tiny run is looked through every ten."""
    monkeypatch.setattr(loop, "_REPORT_SECONDS", 0)
    monkeypatch.setattr(holdings, "_UPDATES_TO_MOVE", 10)
    monkeypatch.setattr(holdings, "_SHARE_OF_TIME", math.inf)


def anew(module):
    made = copy.deepcopy(module)
    for weights in made.parameters():
        nn.init.normal_(weights, std=0.1)
    return made


class Resets(Callback):
    def __init__(self, path, first_well=False):
        self.path, self.first_well = path, first_well

    def on_log(self, run, values):
        above, _, name = f"algorithm.{self.path}".rpartition(".")
        owner = attrgetter(above)(run)
        if run.step == 40 or (run.step == 60 and self.first_well):
            setattr(owner, name, anew(getattr(owner, name)))
        if run.step == 40 and self.first_well:
            run.algorithm.actor_optimizer = run.algorithm.optimizer(getattr(owner, name))


CHOOSING = "env.kwargs.discrete=true algo.train_every=1"


@pytest.mark.parametrize(
    ("settings", "arguments"),
    [
        ("algo=sac", "path:policy"),
        ("algo=sac", "path:policy,first_well:true"),
        ("algo=td3", "path:critics"),
        ("algo=sac network=gru network.size=4 network.window=2", "path:critics"),
        ("algo=crossq algo.critic_hidden=[8]", "path:policy"),
        ("algo=td7 algo.assessment.enabled=false", "path:critics"),
        ("algo=td7 algo.assessment.enabled=true", "path:actor"),
        (f"algo=dqn {CHOOSING}", "path:policy.q"),
        (f"algo=ppo {' '.join(PPO)}", "path:policy"),
    ],
)
def test_a_network_that_is_replaced_without_an_optimiser_fails_the_run(here, watchful, settings, arguments):
    task = [*WALK, *settings.split(), "total_steps=200", f"callbacks=[{{class:{__name__}:Resets,{arguments}}}]"]
    with pytest.raises(RunFailed, match=f"no optimiser holds algorithm.{arguments[5:].partition(',')[0]}"):
        rl_runner.train(task)


class Renews(SAC):
    """Its critics get a new optimiser too, while the schedule keeps the old one."""

    def __init__(self, setup):
        super().__init__(setup)
        self.old_policy = copy.deepcopy(self.policy)

    def update(self, batch):
        if self.due(25):
            self.old_policy, self.critics = copy.deepcopy(self.policy), anew(self.critics)
            self.critics_target, self.critic_optimizer = self.target(self.critics), self.optimizer(self.critics)
        return super().update(batch)


class TrainsByHand(SAC):
    def update(self, batch):
        if self.updates == 5:
            self.policy = anew(self.policy)
        for weights in self.policy.parameters() if self.updates >= 5 and self.due(3) else ():
            weights.data += 1e-3
        return {}


class ActsOnSnapshots(rl_runner.DQN):
    def __init__(self, setup):
        super().__init__(setup)
        self._online, self.policy = self.policy, copy.deepcopy(self.policy)

    def update(self, batch):
        if self.due(25):
            self.policy = copy.deepcopy(self._online)
        return super().update(batch)


class Teaches(Callback):
    def on_start(self, run):
        self.teacher, self._student = anew(run.algorithm.policy), run.algorithm.policy

    def on_log(self, run, values):
        if run.step == 80:
            run.algorithm.policy = self.teacher


@pytest.mark.parametrize(
    "settings",
    [
        f"algo=sac algo.class={__name__}:TrainsByHand",
        f"algo=sac algo.class={__name__}:Renews algo.lr_decay=0.9",
        f"algo=dqn {CHOOSING} algo.class={__name__}:ActsOnSnapshots",
        f"algo=dqn {CHOOSING} callbacks=[{__name__}:Teaches]",
    ],
)
def test_snapshots_teachers_and_proper_resets_in_mid_run_are_left_alone(here, watchful, settings):
    task = [*WALK, *settings.split(), "device.graphs=false"]
    rl_runner.train([*task, "total_steps=60"])
    assert max(returns(rl_runner.train([*task, "total_steps=120"]))) == 120


def test_looking_for_replaced_weights_takes_a_small_share_of_the_time(monkeypatch):
    untrained, looks, sort = drive(WALK, 0).untrained, [], holdings._sort_weights
    monkeypatch.setattr(holdings, "_sort_weights", lambda owners: looks.append(time.sleep(0.1)) or sort(owners))
    for updates in (1000, 2000):
        untrained.check_late(updates)
    assert len(looks) == 1


class Renewed(rl_runner.DQN):
    def update(self, batch):
        if self.due(10):
            self.policy.q = self.make_q()
            self.q_target, self.q_optimizer = self.target(self.policy.q), self.optimizer(self.policy.q)
        before = parameters_to_vector(self.policy.parameters())
        metrics = super().update(batch)
        return metrics | {"stood_still": (before == parameters_to_vector(self.policy.parameters())).all().float()}


def test_a_q_network_that_is_made_anew_is_the_one_that_learns(here):
    variant = ["algo=dqn", "env.kwargs.discrete=true", f"algo.class={__name__}:Renewed", "algo.train_every=1"]
    run = rl_runner.train([*WALK, *variant, "total_steps=50"])
    assert {share for _, share in logged(run, "stood_still")} == {0}


def test_a_network_with_memory_is_not_made_anew(here):
    variant = ["algo=dqn", "env.kwargs.discrete=true", f"algo.class={__name__}:Renewed", "algo.train_every=1"]
    with pytest.raises(RunFailed, match="replaced, and its memory was not"):
        rl_runner.train([*WALK, *variant, "network=gru", "network.size=4", "network.window=2", "total_steps=40"])


class FirstRow(rl_runner.ReplayBuffer):
    def choose(self, count):
        return np.zeros(count, int)


class Rewarded(SAC):
    def update(self, batch):
        return super().update(batch) | {"spread": batch.reward.amax() - batch.reward.amin()}


@pytest.mark.parametrize("memory", [[], ["network=gru", "network.size=4", "network.window=1"]])
def test_a_buffer_may_choose_with_numpy(here, memory):
    parts = [f"algo.class={__name__}:Rewarded", f"buffer={__name__}:FirstRow"]
    run = rl_runner.train([*WALK, "algo=sac", *parts, *memory, "total_steps=30"])
    assert {spread for _, spread in logged(run, "spread")} == {0}


class Squashing(SAC):
    def __init__(self, setup):
        super().__init__(setup)
        self.squash, self.lazy = torch.tanh, nn.Sequential(nn.LazyLinear(1))
        self.policy.net = nn.Sequential(self.policy.net, nn.Identity())
        self.lazy_optimizer = torch.optim.SGD(self.lazy.parameters())

    def update(self, batch):
        self.lazy(batch.reward)
        return super().update(batch)


class SwapsAFunction(Squashing):
    def end_episode(self):
        self.squash = torch.sigmoid


class SwapsALayer(Squashing):
    def end_episode(self):
        self.policy.net[1] = nn.Tanh()


class Counts(Squashing):
    def __init__(self, setup):
        super().__init__(setup)
        self.clocks = {"episodes": itertools.count()}


class Tabulates(Squashing):
    def __init__(self, setup):
        super().__init__(setup)
        self.table, self.mean = pd.Series([0.0]), RunningMeanStd()  # a checkpoint holds the second

    def end_episode(self):
        self.table += 1
        self.mean.update(np.ones(1))


class SwapsAtEachStart(rl_runner.Callback):
    def on_start(self, run):
        run.algorithm.squash = torch.sigmoid


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("Squashing", None),
        ("SwapsAFunction", "squash"),
        ("SwapsALayer", "policy.net"),
        ("Counts", "clocks"),
        ("Tabulates", "table"),
    ],
)
def test_a_resume_names_what_no_checkpoint_holds(here, name, lost):
    task = [*WALK, "algo=sac", f"algo.class={__name__}:{name}", "device.graphs=false", "total_steps=60"]
    task += [f"callbacks=[{__name__}:SwapsAtEachStart]"] * (not lost)
    rl_runner.train([*task, "total_steps=45", "profile=true"])
    record = json.loads((rl_runner.train(task) / "run.json").read_text())
    assert record["exact"] == (not lost)
    assert [note.rpartition(", in ")[2] for note in record["notes"]] == [f"algorithm.{lost}"] * bool(lost)


class Watches(Callback):
    def __init__(self, kind):
        self.held = {"cycle": itertools.cycle([0.1, 0.2]), "table": pd.Series([0.0]), "sink": queue.Queue()}[kind]

    def on_start(self, run):
        self.file, self.policy = run.folder / "notes.txt", run.algorithm.policy

    def on_episode(self, run, values):
        if isinstance(self.held, pd.Series):
            self.held += 1
        elif isinstance(self.held, queue.Queue):
            self.held.put(values)


@pytest.mark.parametrize(("kind", "lost"), [("cycle", True), ("table", True), ("sink", False)])
def test_a_resume_names_what_a_callback_has_lost(here, kind, lost):
    task = [*WALK, "device.graphs=false", f"callbacks=[{{class:{__name__}:Watches,kind:{kind}}}]"]
    rl_runner.train([*task, "total_steps=25"])
    record = json.loads((rl_runner.train([*task, "total_steps=30"]) / "run.json").read_text())
    assert [note.rpartition(", in ")[2] for note in record["notes"]] == ["callbacks.0.held"] * lost


def seeded(env):
    env.reset(seed=0)
    return env


class Regressor:
    """Like scikit-learn's, whose compiled parts no checkpoint takes."""

    __module__ = "scipy"

    def __init__(self):
        self.loss, self.weights = np.square, np.zeros(1)

    def fit(self):
        self.weights += 1
        return self.weights


class Examiner:
    def __init__(self):
        self.env = seeded(gymnasium.make("Pendulum-v1"))


# How each is made, and how a number is had from it.
DRAWING = {
    "env": (lambda: seeded(gymnasium.make("Pendulum-v1")), lambda env: env.reset()[0]),
    "stepped": (lambda: seeded(gymnasium.make("Pendulum-v1")), lambda env: env.step(np.ones(1, "f"))[0]),
    "envs": (lambda: [seeded(gymnasium.make_vec("Pendulum-v1", 2))], lambda envs: envs[0].reset()[0]),
    "space": (lambda: gymnasium.spaces.Discrete(10**6, seed=0), lambda space: space.sample()),
    "sampler": (lambda: qmc.Sobol(1, seed=0), lambda sampler: sampler.random()),
    "helper": (Examiner, lambda examiner: examiner.env.reset()[0]),
    "model": (Regressor, Regressor.fit),
}


class Draws(Callback):
    def __init__(self, kind, used):
        self.kind, self.used = kind, used

    def on_start(self, run):
        self.held = DRAWING[self.kind][0]()

    def on_log(self, run, values):
        if self.used:
            run.log(drawn=np.sum(DRAWING[self.kind][1](self.held)))


@pytest.mark.parametrize(("kind", "used"), [*((kind, True) for kind in DRAWING), ("env", False)])
def test_a_resume_is_exact_only_if_a_callback_draws_the_same_numbers(here, kind, used):
    task = [*WALK, "algo.warmup_steps=40", f"callbacks=[{{class:{__name__}:Draws,kind:{kind},used:{used}}}]"]
    rl_runner.train([*task, "total_steps=10"])
    run = rl_runner.train([*task, "total_steps=20"])
    assert len({value for _, value in logged(run, "drawn")}) == used  # it has begun again
    record = json.loads((run / "run.json").read_text())
    assert record["exact"] != used
    assert [note.rpartition(", in ")[2].removesuffix(".env") for note in record["notes"]] == ["callbacks.0.held"] * used


class Samples(SAC):
    def __init__(self, setup):
        super().__init__(setup)
        self.space, self.shared = gymnasium.spaces.Discrete(9, seed=0), norm()  # the second draws from NumPy's own

    def end_episode(self):
        self.space.sample()
        self.shared.rvs()


def test_a_parts_space_loses_its_random_stream_too(here):
    task = [*WALK, "algo=sac", f"algo.class={__name__}:Samples", "algo.warmup_steps=40"]
    rl_runner.train([*task, "total_steps=25"])
    (note,) = json.loads((rl_runner.train([*task, "total_steps=30"]) / "run.json").read_text())["notes"]
    assert note.endswith(", in algorithm.space")


class Films(Callback):
    def on_start(self, run):
        self.began, self.logger, self.lock = datetime.datetime.now(), logging.getLogger("films"), threading.Lock()
        self.notes = (run.folder / "notes.csv").open("a")
        self.writer, self.figure = csv.writer(self.notes), Figure()
        (self.line,) = self.figure.gca().plot([])
        self.timer = threading.Timer(1, print, [run, SimpleNamespace(gone=weakref.proxy(set()))])
        self.probe = nn.Sequential(nn.Linear(1, 1), nn.Tanh())
        self.training_envs = run.envs.get_attr("unwrapped")

    def on_episode(self, run, values):
        self.file = run.folder / f"{run.step}.mp4"
        self.writer.writerow([run.step])
        self.line.set_data([0, run.step], [0, 1])
        self.logger.info("filmed")

    def on_end(self, run, status):
        self.notes.close()


def test_a_callbacks_tools_leave_a_resume_exact(here):
    task = ["env=Pendulum-v1", "env.max_episode_steps=10", *TINY, f"callbacks=[{__name__}:Films]"]
    rl_runner.train([*task, "total_steps=25"])
    record = json.loads((rl_runner.train([*task, "total_steps=30"]) / "run.json").read_text())
    assert record["exact"] and not record["notes"]


def test_a_checkpoint_opens_no_copy_of_a_figure():
    from matplotlib import pyplot

    algorithm = drive(WALK, 0).algorithm
    algorithm.figure, opened = pyplot.figure(), pyplot.get_fignums()
    Adjustments({"algorithm": algorithm}).changes()
    assert pyplot.gcf() is algorithm.figure and pyplot.get_fignums() == opened
    pyplot.close(algorithm.figure)


def test_a_modules_plain_attributes_come_with_its_weights(here):
    task = [*WALK, "algo=sac", f"algo.class={__name__}:WithDrift", "device.graphs=false"]
    source = rl_runner.train([*task, "total_steps=30", "out=source"])
    theirs = rl_runner.load_policy(source).module.net
    for start in (source, source / "policy_last.pt"):
        ours = rl_runner.load_policy(rl_runner.train([*task, "total_steps=0", f"init.from={start}"])).module.net
        assert (ours.gain, ours.shift, ours.buffered) == (theirs.gain, theirs.shift, theirs.buffered) != (1, 0, 0)


class DriftingCritic(SAC):
    def make_critic(self):
        (critic := super().make_critic()).gain = 1.0
        return critic

    def end_episode(self):
        self.critics.nets[0].gain /= 2
        self.critics.requires_grad_(False)
        self.options.tau = 0.5


def test_a_critics_attributes_come_too_but_not_how_it_was_trained(here):
    task = [*WALK, "algo=sac", f"algo.class={__name__}:DriftingCritic", "algo.warmup_steps=30"]
    source = rl_runner.train([*task, "total_steps=25", "out=source"])
    warm_start(agent := drive(task, 0), compose(*task, f"init.from={source}"))
    critics, episodes = agent.algorithm.critics, len(logged(source, "episode_return"))
    assert critics.nets[0].gain == 0.5**episodes < 1
    assert next(critics.parameters()).requires_grad and agent.algorithm.options.tau != 0.5


def test_a_lazy_layer_takes_its_shape_from_the_source(here):
    task = [*WALK, "algo=sac", f"algo.class={__name__}:Squashing", "device.graphs=false", "total_steps=25"]
    warm_start(agent := drive(task, 0), compose(*task, f"init.from={rl_runner.train(task)}"))
    assert agent.algorithm.lazy[0].weight.shape == (1, 1)


def test_no_run_starts_from_weights_whose_layer_was_replaced(here):
    task = [*WALK, "algo=sac", f"algo.class={__name__}:SwapsALayer", "device.graphs=false", "total_steps=25"]
    with pytest.raises(rl_runner.BadInput, match=r"training replaced a layer or function of policy\.net"):
        rl_runner.train([*task, f"init.from={rl_runner.train([*task, 'out=source'])}"])


def test_a_policy_is_not_loaded_with_another_layer_than_it_was_scored_with(here):
    run = rl_runner.train([*WALK, "algo=sac", f"algo.class={__name__}:SwapsALayer", "device.graphs=false"])
    with pytest.raises(rl_runner.BadInput, match=r"replaced a layer or function of policy\.net"):
        rl_runner.load_policy(run)


def test_a_run_says_that_it_has_ended_before_its_first_update(here, capsys):
    task = ["algo=td7", "env=Pendulum-v1", "algo.warmup_steps=10", "eval.episodes=0", "algo.batch_size=2"]
    rl_runner.train([*task, "total_steps=50"])
    assert "Nothing was learned" in "".join(capsys.readouterr())
    rl_runner.train([*task, "total_steps=20", "algo.assessment.enabled=false"])
    assert "Nothing was learned" not in "".join(capsys.readouterr())


def test_watching_the_options_does_not_count_as_reading_them():
    unread = Unread({"algo.tau": ["algo.tau"]})
    Adjustments({"options": as_attributes({"tau": 0.1}, "algo", unread)}).changes()
    assert list(unread.remaining()) == ["algo.tau"]
