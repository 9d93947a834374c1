"""TQC, REDQ, DroQ, CrossQ, FlashSAC and SimbaV2: their sizes, values worked by hand, and the ways to get them wrong."""

import copy
import math

import numpy as np
import pytest
import torch
from grid import overrides_for
from parts import TINY, build, column, compose, drive, plain, random_batch, record_demonstrations, returns, setup_for
from torch import nn
from torch.testing import assert_close

import rl_runner
from rl_runner.algorithms.losses import project, quantile_loss
from rl_runner.algorithms.rollouts import ReturnScale
from rl_runner.config.registry import part_class
from rl_runner.nn.layers import BatchRenorm, BoundedLogStd, UnitBatchNorm, UnitLinear, UnitRMSNorm
from rl_runner.policies.export import to_onnx
from rl_runner.speed import native

SMALL = ["algo.actor_hidden=[8]", "algo.lr=0.01"]


def update(algorithm, seed=0):
    algorithm.begin_update(0)
    return algorithm.update(random_batch(algorithm, seed=seed))


def calls_of(module):
    """Each later call's mode and number of rows."""
    seen = []
    module.register_forward_pre_hook(lambda module, inputs: seen.append((module.training, len(inputs[0]))))
    return seen


def fix_outputs(critics, *outputs):
    for net, output in zip(critics.nets, outputs, strict=True):
        net.register_forward_hook(lambda _, x, y, output=output: y * 0 + torch.tensor(output))


@pytest.mark.parametrize(
    ("choice", "actor", "critics"),
    [
        ("tqc", 73_484, [78_361] * 2),
        ("tqc_large", 73_484, [550_425] * 5),
        ("redq", 73_484, [72_193] * 10),
        ("droq", 73_484, [73_217] * 2),
        ("crossq", 74_542, [4_255_791] * 2),
        ("crossq algo.hidden=[256,256]", 74_542, [73_263] * 2),
        ("flashsac", 268_590, [1_085_843] * 2),
        ("simba_v2", 168_716, [4_526_693] * 2),
    ],
)
def test_parameter_counts_on_half_cheetah(choice, actor, critics):
    setup = setup_for(obs_dim=17, action_dim=6)
    setup.config.update(compose(*f"algo={choice}".split()))
    ours = part_class("algo", setup.config["algo"]["class"])(setup)
    assert [sum(p.numel() for p in net.parameters()) for net in (ours.policy, *ours.critics.nets)] == [actor, *critics]


@pytest.mark.parametrize(
    "overrides",
    [
        "tqc algo.temperature=0.05 total_steps=700",
        "redq algo.temperature=0.05 algo.critics=4 algo.updates_per_step=2 total_steps=600",
        "droq algo.temperature=0.05 algo.updates_per_step=2 total_steps=600",
        "crossq algo.temperature=0.05 algo.actor_hidden=[32] algo.renorm_warmup=100 total_steps=900",
        "flashsac algo.hidden=[16] algo.actor_hidden=[16] algo.lr=0.01 total_steps=700",
        "simba_v2 algo.hidden=[16] algo.actor_hidden=[16] algo.lr=0.01 total_steps=500",
    ],
    ids=lambda overrides: overrides.split()[0],
)
@pytest.mark.sampled
def test_each_learns_a_toy_task_and_exports(here, overrides):
    small = ["algo.hidden=[32,32]", "algo.batch_size=32", "algo.lr=3e-3", "algo.warmup_steps=200", "eval.every=1e6"]
    run = rl_runner.train([*TINY, "env=toys:Bandit", "eval.episodes=10", *small, *f"algo={overrides}".split()])
    assert list(returns(run).values())[-1] > -0.25  # the middle of the bounds scores -1
    assert to_onnx(rl_runner.load_policy(run))  # which checks the model against the policy


@pytest.mark.parametrize("fast", [True, False])
def test_the_quantile_loss_worked_by_hand(fast):
    assert quantile_loss(torch.tensor([[0.0, 1.0]]), torch.tensor([[0.5, 3.0]]), 2, fast) == 0.453125


@pytest.mark.parametrize("name", native.libraries())
@pytest.mark.parametrize(("sets", "quantiles", "targets"), [(1, 1, 1), (2, 25, 46), (5, 7, 3), (1, 32, 32)])
def test_its_kernel_has_autograds_values_and_gradients(monkeypatch, name, sets, quantiles, targets):
    monkeypatch.setattr(native, "libraries", lambda only=native.libraries()[name]: {name: only})  # noqa: B008
    torch.manual_seed(0)
    values, goals = torch.randn(9, sets * quantiles, requires_grad=True), 2 * torch.randn(9, 50)[:, :targets]
    losses = [quantile_loss(values, goals, quantiles, fast) for fast in (True, False)]
    assert_close(*losses)
    assert_close(*(torch.autograd.grad((loss * torch.arange(9.0)[:, None]).sum(), values) for loss in losses))


def test_tqc_drops_from_the_pool_and_not_for_the_actor():
    ours = build("algo", "algo=tqc", "algo.quantiles=3", "algo.dropped=1")
    for critics in (ours.critics, ours.critics_target.module):
        fix_outputs(critics, [1.0, 2.0, 3.0], [4.0, 5.0, 9.0])
    pair = torch.ones(1, 2), torch.ones(1, 1)
    assert ours.target_value(*pair).tolist() == [[1, 2, 3, 4]]
    assert ours.actor_value(*pair) == 4


def test_redq_draws_one_subset_a_batch_and_its_actor_sees_the_mean():
    ours = build("algo", "algo=redq", "algo.critics=4")
    for critics in (ours.critics, ours.critics_target.module):
        fix_outputs(critics, [1.0], [2.0], [3.0], [6.0])
    pair = torch.ones(5, 2), torch.ones(5, 1)
    draws = [ours.target_value(*pair).unique().item() for _ in range(600)]
    # Of the six pairs, three hold the smallest, two the next and one the third; the largest is never the smaller.
    assert [draws.count(value) / 100 for value in (1, 2, 3, 6)] == pytest.approx([3, 2, 1, 0], abs=0.4)
    assert ours.actor_value(*pair).unique() == 3


@pytest.mark.parametrize(("more", "entropy"), [([], -6), (["algo.entropy_per_dimension=-0.5"], -3)])
def test_redqs_target_entropy_grows_with_the_actions_dimensions(more, entropy):
    assert build("algo", "algo=redq", "algo.critics=2", *more, action_dim=6).usual_entropy() == entropy


def test_redq_steps_its_actor_once_a_step_and_moves_every_target():
    agent = drive([*TINY, "env=Pendulum-v1", "algo=redq", "algo.critics=3", "algo.subset=1"], 22)
    ours = agent.algorithm
    steps = [
        int(o.state_dict()["steps"]) for o in (ours.critic_optimizer, ours.actor_optimizer, ours.temperature_optimizer)
    ]
    assert steps == [40, 2, 2]
    before = copy.deepcopy(ours.critics_target.module.nets)
    update(ours)
    assert all(
        plain(a.state_dict()) != plain(b.state_dict())
        for a, b in zip(before, ours.critics_target.module.nets, strict=True)
    )


def test_droq_drops_in_every_critic_pass_before_the_norm_and_never_in_the_actor():
    ours = build("algo", "algo=droq", "algo.critic_dropout=0.5", "algo.hidden=[64]")
    first, second = ours.critics.nets
    assert not torch.equal(first.layers[0].weight, second.layers[0].weight) and not first.layers[0].bias.any()
    assert first.layers[0].weight.abs().max().item() == pytest.approx(math.sqrt(6 / (3 + 64)), rel=0.05)
    second.load_state_dict(first.state_dict())
    pair = torch.ones(1, 2), torch.ones(1, 1)
    values = [
        value for critics in (ours.critics, ours.critics, ours.critics_target) for value in critics(*pair)[0].tolist()
    ]
    assert len(set(values)) == 6
    assert torch.equal(ours.policy(pair[0]), ours.policy(pair[0])) and not ours.policy.net.norms
    first.norms[0].register_forward_pre_hook(lambda _, inputs: values.append((inputs[0] == 0).float().mean().item()))
    first.plain(torch.ones(50, 3))
    assert values[-1] == pytest.approx(0.5, abs=0.05)


def test_batch_renormalisation_worked_by_hand():
    norm, batch = BatchRenorm(1, warmup=1), column(1, 3)
    assert norm(batch).flatten().tolist() == pytest.approx([-1 / 1.001**0.5, 1 / 1.001**0.5])  # plain, in its warm-up
    assert (norm.running_mean.item(), norm.running_var.item()) == pytest.approx((0.02, 1))
    norm.running_mean.zero_(), norm.running_var.fill_(0.01)
    assert norm.eval()(batch).flatten().tolist() == pytest.approx([1 / 0.011**0.5, 3 / 0.011**0.5])
    assert norm.train()(batch).flatten().tolist() == pytest.approx([1.99106, 7.96424], abs=1e-5)
    assert norm.passes == 2


def test_its_gradient_goes_through_the_batchs_statistics_only_and_survives_a_dead_unit():
    norm, x = BatchRenorm(2, warmup=0), torch.tensor([[1.0, 0], [3, 0], [8, 0]], requires_grad=True)
    (slope,) = torch.autograd.grad(norm(x)[0].sum(), x)
    live = x[:, 0]
    m, v = live.mean(), live.var(unbiased=False)
    r, d = ((v.item() + 1e-3) / 1.001) ** 0.5, m.item() / 1.001**0.5
    (expected,) = torch.autograd.grad((r * (live[0] - m) + d * v.sqrt()) / (v + r * r * 1e-3).sqrt(), live)
    assert_close(slope[:, 0], expected)
    assert slope.isfinite().all()


def test_crossq_makes_one_joint_pass_and_sets_each_networks_mode():
    ours = build("algo", "algo=crossq", *SMALL)
    critics, actor = calls_of(ours.critics), calls_of(ours.policy.net)
    for _ in range(3):
        update(ours)
    assert critics == [(True, 16)] * 3 + [(False, 8)]
    assert actor == [(False, 8)] * 3 + [(True, 8)]
    ours.explore_in_mode(np.ones((1, 2), np.float32), 0, 0)
    assert (ours.policy.net[0].passes, ours.critics.nets[0][0].passes, ours.critics_target) == (1, 3, None)
    assert [o._constants.betas[0] for o in (ours.critic_optimizer, ours.temperature_optimizer)] == [0.5, 0.9]


def test_crossqs_target_comes_from_the_second_half_without_gradient():
    ours = build("algo", "algo=crossq", *SMALL, "algo.learn_temperature=false", "algo.temperature=0")
    halves = torch.tensor([1.0] * 8 + [3.0] * 8)[:, None]
    for net, scale in zip(ours.critics.nets, (1, 2), strict=True):
        net.register_forward_hook(lambda _, x, y, scale=scale: y * 0 + scale * halves)
    batch, metrics = random_batch(ours), update(ours)
    assert_close(metrics["target"], batch.reward + 3 * batch.discount)
    assert metrics["q"].unique(dim=0).tolist() == [[1, 2]] and not metrics["target"].requires_grad


@pytest.mark.parametrize(("form", "slope"), [("log", 1.5), ("linear", 0.75)])
def test_the_two_forms_of_the_temperatures_loss(form, slope):
    ours = build("algo", "algo=sac", "algo.temperature=0.5", f"algo.temperature_loss={form}")
    ours.update_temperature(torch.tensor(0.5))
    assert ours.log_temperature.grad == pytest.approx(slope)


def test_the_projection_keeps_mass_that_lands_on_an_atom_or_beyond():
    moved, chances = torch.tensor([[-7.0, 0.0, 0.25, 9.0]]), torch.tensor([[0.1, 0.2, 0.4, 0.3]])
    target = project(moved, chances, torch.tensor([-1.0, 0.0, 1.0]))
    assert target[0].tolist() == pytest.approx([0.1, 0.2 + 0.3, 0.1 + 0.3])


def test_the_return_scale_worked_by_hand():
    scale = ReturnScale(gamma=0.5, limit=5)
    for reward, ended in [(2, False), (2, False), (-4, True), (1, False)]:
        scale.observe(reward, ended)
    assert scale.divisor() == pytest.approx(np.std([2, 3, -4, -1]))
    steady = ReturnScale(gamma=0, limit=5)
    steady.observe(-10, False)
    assert steady.divisor() == 2


def test_every_step_reaches_the_scale_and_replay_stays_raw(tmp_path):
    agent = drive([*TINY, "algo=flashsac", *SMALL, "env=toys:Counter", "env.max_episode_steps=3"], 22)
    assert (agent.algorithm.returns.count, agent.algorithm.returns.largest) == (22, pytest.approx(1 + 0.99 + 0.99**2))
    assert agent.buffer.sample(50).reward.unique() == 1


def test_the_categorical_loss_takes_the_whole_distribution_of_the_smaller_target():
    options = ["algo.atoms=3", "algo.value_limit=1", "algo.learn_temperature=false", "algo.temperature=0"]
    ours = build("algo", "algo=simba_v2", *SMALL, *options)
    online = [0.5, 0.25, 0.25]
    fix_outputs(ours.critics, *[np.log(online).tolist()] * 2)
    fix_outputs(ours.critics_target.module, np.log([0.1, 0.1, 0.8]).tolist(), np.log([0.2, 0.6, 0.2]).tolist())
    ours.observe_reward(2.0, False)  # so rewards are halved
    batch = random_batch(ours, rows=1)
    batch.reward, batch.discount = column(1), column(0.5)  # the atoms move to 0, 0.5 and 1
    loss = ours.update_critics(batch, torch.zeros(()))["critic_loss"]
    assert loss.item() == pytest.approx(-np.dot([0, 0.2 + 0.3, 0.3 + 0.2], np.log(online)))


@pytest.mark.parametrize("name", ["flashsac", "simba_v2"])
def test_weights_return_to_their_length_after_each_step_and_targets_do_not(name):
    ours = build("algo", f"algo={name}", *SMALL, "algo.lr=0.3", "algo.tau=0.5")
    for seed in range(3):
        update(ours, seed)
    for layer in (*ours.policy.modules(), *ours.critics.modules()):
        if isinstance(layer, nn.Linear):
            assert_close(layer.weight.norm(dim=1), torch.ones(layer.out_features))
        elif isinstance(layer, UnitBatchNorm | UnitRMSNorm):
            assert sum(p.square().sum().item() for p in layer.parameters()) == pytest.approx(len(layer.weight))
    trailing = next(layer for layer in ours.critics_target.module.modules() if isinstance(layer, UnitLinear))
    assert trailing.weight.norm(dim=1).min() < 0.99


def test_the_log_deviation_lies_between_its_bounds():
    assert BoundedLogStd()(torch.tensor([[7.0, 8, 9, -99, 0, 99]])).tolist() == [[7, 8, 9, -10, -4, 2]]


def test_flashsacs_order_modes_and_statistics():
    ours = build("algo", "algo=flashsac", *SMALL, action_dim=6)
    assert ours._target_entropy == pytest.approx(-2.869, abs=1e-3)
    critics, targets, actor = map(calls_of, (ours.critics, ours.critics_target.module, ours.policy.net))
    ours.critics.nets[0][0].running_mean.fill_(100)
    metrics = [update(ours), update(ours)]
    assert actor == [(True, 16), (False, 8), (False, 8)]
    assert critics == [(False, 8), (True, 16), (True, 16)] and targets == [(True, 16)] * 2
    assert metrics[0]["temperature"].item() == ours.log_temperature.exp().item() != pytest.approx(0.01, rel=1e-4)
    assert ours.critics_target.module.nets[0][0].running_mean.abs().max() < 1


def test_flashsac_holds_its_noise_and_not_its_action():
    ours = build("algo", "algo=flashsac", *SMALL)
    ours.policy.explore = lambda obs, noise: (obs[0], noise[0])
    actions = np.array([ours.act(np.full(2, step), step) for step in range(6000)])
    assert len(actions) / len(set(actions[:, 1])) == pytest.approx(2.134, rel=0.06)
    assert len(set(actions[:, 0])) == 6000


@pytest.mark.parametrize(
    ("name", "updates", "critic", "actor"),
    [
        ("flashsac", 1, 3e-4, 3e-4),
        ("flashsac", 101, 1.5e-4, 2.25e-4),
        ("simba_v2", 51, 7.5e-5, 7.5e-5),
        ("simba_v2", 999, 5e-5, 5e-5),
        ("xqc", 151, 3e-5, 1.65e-4),
    ],
)
def test_each_rate_falls_by_its_optimisers_own_steps(name, updates, critic, actor):
    ours = build("algo", f"algo={name}", "algo.actor_hidden=[8]", "algo.lr_horizon=100")
    for _ in range(updates):
        ours.begin_update(0)
    rates = [o.lr for o in (ours.critic_optimizer, ours.actor_optimizer, ours.temperature_optimizer)]
    assert rates == pytest.approx([critic, actor, actor])


def test_simba_v2s_body_against_its_formulas():
    ours = build("algo", "algo=simba_v2", *SMALL, "algo.hidden=[4,4]", action_dim=2)
    body, x = ours.critics.nets[0], torch.randn(3, 4)
    assert (ours._target_entropy, body.blocks[0].share[0].item()) == (-1, 0.5)

    def unit(x):
        return x / x.norm(dim=1, keepdim=True)

    y = unit(math.sqrt(2 / 4) * unit(torch.cat([x, torch.full((3, 1), 3.0)], 1)) @ body.embed.linear.weight.T)
    for block in body.blocks:
        inner = (math.sqrt(2 / 16) * y @ block.up.linear.weight.T).relu() + 1e-8
        y = unit(y + (unit(inner @ block.down.weight.T) - y) / 3)
    assert_close(body(x), y @ body.heads[0][0].linear.weight.T @ body.heads[0][1].weight.T)


def test_simba_v2_standardises_observations_without_clipping(tmp_path):
    normalizer = drive(overrides_for(tmp_path, "simba_v2", "uniform", "env"), 10).normalizer
    assert normalizer.array(np.full(3, 1e3, np.float32)).min() > 100


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("algo=tqc algo.dropped=25", "below algo.quantiles"),
        ("algo=droq algo.subset=3", "cannot be larger"),
        ("algo=crossq network=residual", "networks and norms of its own"),
        ("algo=crossq algo.batch_size=1", "at least 2"),
        ("algo=flashsac algo.hidden=[64,32]", "all equal"),
        ("algo=simba_v2 algo.reward_scale=2", "environment's own returns"),
    ],
)
def test_settings_that_make_no_sense_are_refused(arguments, message):
    with pytest.raises(rl_runner.BadInput, match=message):
        compose(*arguments.split())


def test_xqcs_networks_against_their_formulas():
    ours = build("algo", "algo=xqc", *SMALL, "algo.hidden=[6,4]", action_dim=2)
    body, x = ours.critics.nets[0], torch.randn(16, 4) * 0.1 + 3
    first, second, head = (layer for layer in body if isinstance(layer, nn.Linear))

    def normed(x):
        return (x - x.mean(0)) / (x.var(0, correction=0) + 1e-3).sqrt()

    expected = normed(normed(normed(x) @ first.weight.T).relu() @ second.weight.T).relu() @ head.weight.T
    assert_close(body(x), expected, atol=1e-4, rtol=1e-4)
    assert_close(body[0].running_mean, 0.01 * x.mean(0))
    assert_close(second.weight @ second.weight.T, torch.eye(4))
    assert (first.bias, second.bias, expected.shape[1], ours._target_entropy) == (None, None, 101, -1)
    assert body._all_stages(), "the kernels take the whole of it"


def test_xqcs_order_modes_and_lengths():
    ours = build("algo", "algo=xqc", *SMALL, "algo.lr=0.3")
    critics, targets, actor = map(calls_of, (ours.critics, ours.critics_target.module, ours.policy.net))
    assert ["actor_loss" in update(ours, seed) for seed in range(4)] == [True, False, False, True]
    assert actor[:3] == [(False, 8), (True, 8), (False, 8)]
    assert critics[:3] == [(True, 16), (False, 8), (True, 16)] and targets == [(True, 16)] * 4
    for net in (ours.policy.net, *ours.critics.nets):
        layers = [layer for layer in net if isinstance(layer, nn.Linear)]
        assert all(torch.allclose(layer.weight.norm(dim=1), torch.tensor(1.0)) for layer in layers)
        assert layers[-1].bias.any() and (net[0].weight ** 2 + net[0].bias ** 2).mean().item() != pytest.approx(1)


def test_xqcs_targets_follow_the_critics_weights_at_unit_length():
    ours = build("algo", "algo=xqc", *SMALL, "algo.lr=0.3", "algo.tau=0.25")
    before = copy.deepcopy(ours.critics_target.module)
    update(ours)
    each = (net.parameters() for net in (before, ours.critics, ours.critics_target.module))
    for old, critics, new in zip(*each, strict=True):
        assert_close(new, 0.75 * old + 0.25 * critics)


def test_xqc_divides_rewards_by_the_deviation_of_the_returns_alone():
    ours = build("algo", "algo=xqc", *SMALL, "algo.gamma=0.5")
    for reward in (100.0, -50.0, *[0.0] * 98):
        ours.observe_reward(reward, False)
    assert ours.returns.divisor() == pytest.approx(np.std([100, *[0] * 99]))


@pytest.mark.parametrize(("ended", "value"), [(False, 6), (True, 3), (False, -6)])
def test_xqcs_atoms_hold_returns_that_hardly_vary(ended, value):
    ours = build("algo", "algo=xqc", *SMALL, "algo.gamma=0.5")
    for _ in range(1000):
        ours.observe_reward(math.copysign(3, value), ended)
    assert value / ours.returns.divisor() == pytest.approx(math.copysign(4, value), rel=0.01)


@pytest.mark.parametrize(
    ("rewards", "terminated", "reach"),
    [
        ([2], False, 1.25 * 4),  # a reward of 2 for ever is worth 4
        ([2], True, 2),
        ([3, 1], False, 1.25 * 4),
        ([-2], False, 2 * 4),
        ([-2], True, 2),
    ],
)
def test_the_atoms_hold_what_lies_past_a_time_limit(rewards, terminated, reach):
    ours = build("algo", "algo=flashsac", *SMALL, "algo.gamma=0.5")
    for _ in range(500):
        for reward in rewards:
            ours.observe_reward(float(reward), True)
        ours.count_episode(len(rewards), sum(rewards), terminated)
    assert reach / ours.returns.divisor() == pytest.approx(5)


@pytest.mark.parametrize(
    ("rewards", "steps", "divisor"),
    [([10.0], 200, 2), ([-0.01, -10.0], 2, pytest.approx(4.995))],
    ids=["long", "avoidable costs"],
)
def test_other_tasks_keep_the_authors_scale(rewards, steps, divisor):
    ours = build("algo", "algo=flashsac", *SMALL)
    for reward in rewards:
        ours.observe_reward(reward, True)
    before = ours.returns.divisor()
    for _ in range(500):
        ours.count_episode(steps, steps * np.mean(rewards), False)
    assert ours.returns.divisor() == before == divisor


def test_the_scale_learns_of_a_time_limit_from_training():
    task = ["env=Pendulum-v1", "env.max_episode_steps=2", *TINY, "algo=flashsac", *SMALL, "algo.gamma=0.5"]
    scale = drive(task, 2).algorithm.returns
    assert scale.below == pytest.approx(0.05 * 2 * 2 * -scale.best_reward) and scale.below > 0


def test_the_scale_fits_demonstrations_beside_the_agents_steps(tmp_path):
    path = record_demonstrations(tmp_path / "d.npz", ["env=Pendulum-v1"], lambda _: np.zeros(1, "f"), episodes=1)
    agent = drive(["env=Pendulum-v1", *TINY, "algo=flashsac", *SMALL, "algo.gamma=0", f"demos.path={path}"], 0)
    with np.load(path) as recorded:
        assert agent.algorithm.returns.largest == pytest.approx(abs(recorded["rewards"]).max())
