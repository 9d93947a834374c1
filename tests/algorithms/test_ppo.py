"""PPO against values worked by hand, and the traps of its public implementations."""

import copy
import io
import json

import numpy as np
import pytest
import torch
from grid import PPO
from parts import TINY, WALK, column, drive, fingerprint, logged, returns
from scipy import stats
from support import REPO
from torch import distributions
from torch.testing import assert_close

import rl_runner
from rl_runner import Batch
from rl_runner.algorithms.families import Beta, Gaussian
from rl_runner.algorithms.rollouts import RewardScale, advantages
from rl_runner.nn.choices import FORBIDDEN
from rl_runner.nn.heads import BetaMean
from rl_runner.policies.export import to_onnx
from rl_runner.policies.policy import rebuilt

COUNTER = ["algo=ppo", "env=toys:Counter", *TINY, *PPO]


def test_advantages_stop_at_an_episodes_end_and_keep_to_their_environment():
    errors, ended = np.array([[1.0, 10], [2, 20], [4, 40]]), np.array([[0, 1], [0, 0], [0, 0]], bool)
    assert advantages(errors, ended, 0.5).tolist() == [[3, 10], [4, 40], [4, 40]]


def test_rewards_are_divided_by_the_deviation_of_all_returns_so_far():
    scale = RewardScale(0.5, 1)
    scale(np.array([[4.0], [2]]), np.array([[False], [False]]))
    scaled = scale(np.array([[1.0], [1000], [8]]), np.array([[True], [False], [False]]))
    assert scaled[:, 0] == pytest.approx(np.array([1, 1000, 8]) / np.std([4, 4, 3, 1000, 508]))


@pytest.mark.parametrize("sign", [1, -1])
def test_rewards_that_lie_close_together_and_far_from_zero_stay_apart(sign):
    scaled = RewardScale(0.99, 1)(sign * np.array([[99.0], [101]]), np.ones((2, 1), bool))
    assert scaled[:, 0] == pytest.approx([sign * 4.95, sign * 5.05])


def test_a_lanes_return_outlasts_the_rollout_only_if_its_episode_does():
    scale = RewardScale(0.5, 2)
    scale(np.array([[4.0, 2]]), np.array([[True, False]]))
    scaled = scale(np.array([[1.0, 6]]), np.array([[False, False]]))
    assert scaled[0] == pytest.approx(np.array([1, 6]) / np.std([4, 2, 1, 7]))


@pytest.mark.parametrize(("ending", "last"), [("env.max_episode_steps=2", 0.5 * 7), ("env.kwargs.terminate_at=2", 0)])
def test_only_a_termination_stops_bootstrapping(ending, last):
    agent = drive([*COUNTER, ending, "algo.gamma=0.5", "algo.gae_lambda=0.5", "algo.normalize_reward=false"], 0)
    agent.algorithm.critic.layers[-1].weight.data.zero_(), agent.algorithm.critic.layers[-1].bias.data.fill_(7)
    for _ in range(24):
        agent.step()
    agent.learner.work(24)
    second = 1 + last - 7
    first = 1 + 0.5 * 7 - 7 + 0.25 * second
    assert agent.buffer.notes[:, 1:].tolist() == [[7, first, first + 7], [7, second, second + 7]] * 12


def test_the_first_ratios_are_1_and_the_stored_actions_those_drawn():
    overrides = ["algo=ppo", "env=pixel_toys:Tagged", *TINY, *PPO, "env.count=2", "algo.log_std=1", "algo.lr=0.01"]
    agent = drive(overrides, 48)
    seen, act = [], agent.algorithm.act
    agent.algorithm.act = lambda obs, step: seen.append((obs, action := act(obs, step))) or action
    for _ in range(12):
        agent.step()
    obs, action = (torch.tensor(np.array(values), dtype=torch.float32) for values in zip(*seen, strict=True))
    assert action.abs().max() > 1
    acted = torch.distributions.Normal(agent.algorithm.policy(obs), agent.algorithm.log_std.exp()).log_prob(action)
    agent.learner.meter.take_means()
    agent.learner.work(72)
    torch.testing.assert_close(agent.buffer.notes[:, :1], acted)
    means = agent.learner.meter.take_means()
    assert (means["approx_kl"], means["clipped_share"]) == (pytest.approx(0, abs=1e-7), 0)


def test_each_epoch_deals_every_row_once():
    agent, dealt = drive([*COUNTER, "env.normalize_obs=false", "device.graphs=false"], 0), []
    agent.algorithm.update = lambda batch: dealt.extend(batch.obs[:, 0].tolist())
    for _ in range(24):
        agent.step()
    while agent.learner.owed:
        agent.learner.work(24)
    epochs = np.reshape(dealt, (3, 24))
    assert (np.sort(epochs) == np.arange(24)).all()
    assert (epochs[0] != epochs[1]).any()


def test_the_losses_by_hand():
    algorithm = drive([*COUNTER, "algo.normalize_advantage=false"], 0).algorithm
    obs, action = torch.zeros(4, 1), torch.zeros(4, 1)  # at which both networks start at 0
    old_log_prob = -0.5 * np.log(2 * np.pi) - column(1.5, 1.5, 0.5, 0.5).log()
    notes = torch.cat([old_log_prob, column(1, 0, -1, 0.1), column(1, -1, 1, -1), column(2, 2, 2, 2)], 1)
    metrics = algorithm.update(Batch(obs, action, column(0, 0, 0, 0), obs, column(0, 0, 0, 0), notes=notes))
    assert metrics["actor_loss"].item() == pytest.approx(-(1.2 - 1.5 + 0.5 - 0.8) / 4)
    assert metrics["critic_loss"].item() == pytest.approx((4 + 4 + 2.8**2 + 4) / 4)
    assert metrics["entropy"].item() == pytest.approx(0.5 * np.log(2 * np.pi * np.e))


def test_the_rate_falls_by_absolute_steps():
    overrides = [*COUNTER, "algo.lr=1e-3", "algo.lr_horizon=120"]
    assert [drive(overrides, steps).algorithm.joint_optimizer.lr for steps in (24, 72)] == pytest.approx([1e-3, 6e-4])


@pytest.mark.parametrize("discrete", [True, False])
def test_it_learns(here, discrete):
    settings = ["algo.lr=1e-2", "total_steps=1200", "eval.every=1200", "eval.episodes=8", "algo.log_std=-1"]
    run = rl_runner.train([*COUNTER, "env=toys:Bandit", f"env.kwargs.discrete={discrete}", *settings[: 5 - discrete]])
    assert returns(run)[1200] > -0.3 > returns(run)[0]
    assert all(logged(run, name) for name in ("approx_kl", "clipped_share", "explained_variance"))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("algo.lr_horizon=99", "falls to 0"),
        ("algo.batch_size=25", "cannot exceed algo.rollout_steps"),
        ("algo.batch_size=1", "at least 2"),
        ("algo.warmup_steps=5", "means nothing"),
        ("algo.reward_scale=0.1", "would undo algo.reward_scale"),
        ("buffer.n_step=3", "evenly"),
        ("buffer.capacity=48", "exactly one rollout"),
        ("demos.path=x.npz", "current policy's steps"),
    ],
)
def test_what_makes_no_sense_is_refused(here, override, message):
    with pytest.raises(rl_runner.BadInput, match=message):
        rl_runner.train([*COUNTER, override])


def test_an_off_policy_algorithm_refuses_a_rollout(here):
    with pytest.raises(rl_runner.BadInput, match="learns from replay"):
        rl_runner.train(["algo=sac", "buffer=rollout"])


def torchs(family, shape):
    """The same distribution by torch, and what takes our actions to its scale."""
    if family is Gaussian:
        return distributions.Normal(shape[0], shape[1].exp()), lambda action: action
    return distributions.Beta(*shape), lambda action: (action + 1) / 2


@pytest.mark.parametrize("family", [Gaussian, Beta])
def test_densities_entropies_and_divergences_are_torchs(family):
    torch.manual_seed(0)
    old, new = ((1 + 3 * torch.rand(5, 2), 1 + torch.rand(2 if family is Gaussian else (5, 2))) for _ in range(2))
    (theirs, scaled), action = torchs(family, new), torch.rand(5, 2) * 2 - 1
    stretch = 2 * np.log(2) * (family is Beta)
    log_prob, entropy = family().judge(new, action)
    assert_close(log_prob[:, 0], theirs.log_prob(scaled(action)).sum(1) - stretch)
    assert_close(entropy, theirs.entropy().sum(1).mean() + stretch)
    assert_close(family().divergence(old, new), distributions.kl_divergence(torchs(family, old)[0], theirs).sum(1))
    assert family().judge(new, action.sign())[0].isfinite().all()


def test_a_softmaxs_divergence_leaves_out_forbidden_choices():
    family = drive([*COUNTER, "env=toys:Bandit", "env.kwargs.discrete=true"], 0).algorithm._family
    old, new = torch.tensor([[[0, 0, FORBIDDEN]], [[0, np.log(3), FORBIDDEN]]])
    assert family.divergence((old,), (new,)).item() == pytest.approx(0.5 * np.log(2) + 0.5 * np.log(2 / 3))


@pytest.mark.parametrize("raw", [(-20.0, -20.0), (0, 0), (-20, 300), (40, 2), (900, 700)])
def test_a_betas_draws_are_its_quantiles(raw):
    noise, output = torch.linspace(-4, 4, 81)[:, None], torch.tensor(raw).float().expand(81, 2)
    theirs = stats.beta(*(part[0].item() for part in BetaMean.shape(output)), loc=-1, scale=2)
    head = BetaMean(torch.nn.Identity())
    assert theirs.cdf(head.draw(output, noise)) == pytest.approx(stats.norm.cdf(noise), abs=2e-4)
    assert head(output)[0].item() == pytest.approx(theirs.mean(), abs=1e-6)


@pytest.mark.parametrize("actions", ["greedy", "sampled"])
@pytest.mark.second_tier
def test_a_beta_acts_is_saved_and_is_exported_as_one(here, actions):
    onnxruntime = pytest.importorskip("onnxruntime")
    agent = drive([*COUNTER, "env=toys:Bandit", "algo.distribution=beta", f"eval.actions={actions}"], 0)
    last = agent.algorithm.policy.net.layers[-1]
    last.weight.data.zero_(), last.bias.data.copy_(torch.tensor([1.0, 6, 4, 1]).expm1().log())
    true, rows = stats.beta([2, 7], [5, 2], loc=[0, -30], scale=[2, 20]), np.zeros(2000, np.int64)
    saved = rebuilt(torch.load(io.BytesIO(agent.policy().to_bytes())), agent._config, agent.adapter, here)
    onnxruntime.set_seed(0)
    exported = onnxruntime.InferenceSession(to_onnx(saved)).run(None, {"observation": rows})[0]
    acted = agent.algorithm.act(np.zeros((2000, 2), np.float32), 0) * [1, 10] + [1, -20]
    for found, drawn in [(acted, True), (saved(rows), saved.sampled), (exported, saved.sampled)]:
        if drawn:
            assert all(stats.kstest(levels, "uniform").pvalue > 1e-4 for levels in true.cdf(found).T)
        else:
            assert found == pytest.approx(np.tile(true.mean(), (2000, 1)), rel=1e-5)


@pytest.mark.second_tier
def test_a_softmax_acts_is_saved_and_is_exported_with_its_chances():
    onnxruntime = pytest.importorskip("onnxruntime")
    # Between two choices, Gumbel noise of the wrong sign would draw as well.
    chances = [0.1, 0.3, 0.6]
    agent = drive([*COUNTER, "env=toys:Bandit", "env.kwargs.discrete=true", "eval.actions=sampled"], 0)
    last = agent.algorithm.policy.q.layers[-1]
    last.weight.data.zero_(), last.bias.data.copy_(torch.tensor(chances).log())
    saved, rows = agent.policy(), np.zeros(10_000, np.int64)
    onnxruntime.set_seed(0)
    exported = onnxruntime.InferenceSession(to_onnx(saved)).run(None, {"observation": rows})[0]
    acted = agent.algorithm.act(np.zeros((len(rows), 2), np.float32), 0).ravel() + 5
    for found in (acted, saved(rows), exported):
        assert [np.mean(found == choice) for choice in (5, 6, 7)] == pytest.approx(chances, abs=0.025)


ADAPTIVE = [*COUNTER, "algo=ppo_adaptive", "env=toys:Bandit"]


@pytest.mark.parametrize("task", ["algo.distribution=beta", "algo.distribution=gaussian", "env.kwargs.discrete=true"])
@pytest.mark.sampled
def test_the_adaptive_setting_learns_is_recorded_and_resumes(here, task):
    overrides = [*ADAPTIVE, task, "algo.max_kl=0.1", "total_steps=2400", "eval.every=1200", "eval.episodes=8"]
    rl_runner.train([*overrides, "total_steps=1210"])
    run = rl_runner.train(overrides)
    assert fingerprint(run) == fingerprint(rl_runner.train([*overrides, "out=unbroken", "device.graphs=false"]))
    assert json.loads((run / "run.json").read_text())["recorded"]
    assert returns(run)[2400] > returns(run)[0] / 2
    rates = [rate for _, rate in logged(run, "lr")]
    assert 0.999e-5 < min(rates) < max(rates) < 1.001e-2


def test_the_adaptive_update_is_a_plain_loop_of_rsl_rls_rules():
    agent = drive([*ADAPTIVE, "algo.epochs=8", "algo.log_std=0", "algo.max_grad_norm=0.3", "device.graphs=false"], 0)
    ours, batches = agent.algorithm, []
    actor, critic, log_std = copy.deepcopy((ours.policy.net, ours.critic, ours.log_std))
    first = copy.deepcopy(actor)
    update, ours.update = ours.update, lambda batch: batches.append(batch) or update(batch)
    while agent.learner.owed or not batches:
        agent.learner.work(24) if agent.learner.owed else agent.step()
    assert_close(torch.std_mean(agent.buffer.notes[:, 2], correction=0), (torch.tensor(1.0), torch.tensor(0.0)))
    groups, rates = ([*actor.parameters(), log_std], list(critic.parameters())), [1e-3]
    adam = torch.optim.Adam([*groups[0], *groups[1]])
    for batch in batches:
        old_log_prob, old_value, advantage, target = batch.notes[:, :4].split(1, 1)
        now = distributions.Normal(actor.plain(batch.obs), log_std.exp())
        kl = distributions.kl_divergence(distributions.Normal(first(batch.obs), 1), now).sum(1).mean()
        rates.append(np.clip(rates[-1] * (1 / 1.5 if kl > 0.02 else 1.5 if kl < 0.005 else 1), 1e-5, 1e-2))
        adam.param_groups[0]["lr"] = rates[-1]
        ratio = (now.log_prob(batch.action).sum(1, keepdim=True) - old_log_prob).exp()
        loss = ours.actor_loss(ratio, advantage) + ours.critic_loss(critic.plain(batch.obs), old_value, target)
        adam.zero_grad()
        (loss - 0.005 * now.entropy().sum(1).mean()).backward()
        for group in groups:
            torch.nn.utils.clip_grad_norm_(group, 0.3)
        adam.step()
    assert set(np.sign(np.diff(rates))) == {-1, 0, 1}
    assert ours.joint_optimizer.vitals()["lr"] == pytest.approx(rates[-1], rel=1e-5)
    assert_close(ours.joint_optimizer.parameters, (*groups[0][:-1], *groups[1], log_std), atol=2e-5, rtol=0)


def test_the_epochs_stop_after_the_first_update_past_max_kl():
    agent, seen = drive([*COUNTER, "algo.lr=0.02", "algo.epochs=50", "algo.max_kl=0.01"], 0), []
    for _ in range(2):
        for _ in range(24):
            agent.step()
        while agent.learner.owed:
            agent.learner.work(agent.collector.step)
            seen.append(agent.learner.meter.take_means()["approx_kl"])
        assert seen[0] == pytest.approx(0, abs=1e-7) and max(seen[:-1]) <= 0.01 < seen[-1] and len(seen) < 150
        seen.clear()


def test_the_error_at_the_horizon_names_a_way_on_that_works(here):
    first = [*COUNTER, "env=toys:Bandit", "algo.lr=0.01", "algo.lr_horizon=96", "total_steps=96"]
    run = rl_runner.train(first)
    with pytest.raises(rl_runner.BadInput, match="falls to 0") as error:
        rl_runner.train([*first, "total_steps=144"])
    advice = str(error.value).split("`")[1].replace("RUN_FOLDER", str(run)).split()
    further = rl_runner.train([*first, *advice])
    assert returns(further)[0] == returns(run)[96] != returns(further)[48]
    assert logged(further, "action_std")[0][1] == pytest.approx(logged(run, "action_std")[-1][1], abs=0.1)
    assert [rate for _, rate in logged(further, "lr")] == [0.01, 0.005]


@pytest.mark.parametrize(
    ("name", "more"), [("penalised:PenalisedPPO", ["algo=ppo", *PPO]), ("held:HeldNoise", ["algo=sac"])], ids=str
)
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.sampled
def test_the_manuals_variants_are_recorded_and_change_the_run(here, monkeypatch, name, more, count):
    module = name.partition(":")[0]
    (here / f"{module}.py").write_text((REPO / "docs/variants.md").read_text().split(f"# {module}.py")[1].split("`")[0])
    monkeypatch.syspath_prepend(here)
    overrides = [*WALK, *more, f"env.count={count}"]
    run = rl_runner.train([*overrides, f"algo.class={name}"])
    assert json.loads((run / "run.json").read_text())["recorded"]
    assert logged(run, "actor_loss") != logged(rl_runner.train(overrides), "actor_loss")
