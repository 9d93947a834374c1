"""Each update against the paper's pseudocode, written out in plain torch with torch.optim."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from parts import build, column, random_batch
from torch.distributions import Normal
from torch.nn.functional import huber_loss, mse_loss
from torch.testing import assert_close

from rl_runner import MLP, Batch

OPTIONS = ["algo.lr=0.01", "algo.tau=0.1"]


def plain(module):
    module = copy.deepcopy(module)
    for part in module.modules():
        if isinstance(part, MLP):
            part.fast = False
    return module


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def polyak(target, source, tau):
    for own, followed in zip(target.parameters(), source.parameters(), strict=True):
        own.data = (1 - tau) * own.data + tau * followed.data


def adam(module):
    return torch.optim.Adam(module.parameters(), 0.01)


def noise_of(algorithm):
    generator = torch.Generator().set_state(algorithm.generator.get_state())
    return lambda like: torch.randn(like.shape, generator=generator)


def update(algorithm, batch):
    algorithm.begin_update(0)
    return algorithm.update(batch)


def assert_same(*pairs):
    for ours, reference in pairs:
        assert_close(list(ours.parameters()), list(reference.parameters()), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("fast", ["true", "false"])
@pytest.mark.parametrize("name", ["ddpg", "td3"])
def test_ddpg_and_td3(name, fast):
    ours = build("algo", f"algo={name}", f"device.fast={fast}", *OPTIONS, action_dim=2)
    actor, critics, normal = plain(ours.policy.net), plain(ours.critics.nets), noise_of(ours)
    actor_target, critics_target, actor_adam, critic_adam = plain(actor), plain(critics), adam(actor), adam(critics)
    assert len(critics) == (2 if name == "td3" else 1)
    for index in range(1, 7):
        b = random_batch(ours, seed=index)
        update(ours, b)
        action = actor_target(b.next_obs).tanh()
        if name == "td3":
            action = (action + (0.2 * normal(action)).clamp(-0.5, 0.5)).clamp(-1, 1)
        next_qs = [critic(torch.cat([b.next_obs, action], 1)) for critic in critics_target]
        y = (b.reward + b.discount * torch.min(next_qs[0], next_qs[-1])).detach()
        descend(critic_adam, sum(mse_loss(critic(torch.cat([b.obs, b.action], 1)), y) for critic in critics))
        if name == "ddpg" or index % 2 == 0:
            descend(actor_adam, -critics[0](torch.cat([b.obs, actor(b.obs).tanh()], 1)).mean())
            polyak(actor_target, actor, 0.1)
            polyak(critics_target, critics, 0.1)
    assert_same((ours.policy, actor), (ours.critics, critics))
    assert_same((ours.actor_target.module, actor_target), (ours.critics_target.module, critics_target))


@pytest.mark.parametrize("learned", [True, False])
def test_sac(learned):
    ours = build(
        "algo", "algo=sac", "algo.temperature=0.5", f"algo.learn_temperature={learned}", *OPTIONS, action_dim=2
    )
    actor, critics, normal = plain(ours.policy.net), plain(ours.critics.nets), noise_of(ours)
    critics_target, actor_adam, critic_adam = plain(critics), adam(actor), adam(critics)
    log_alpha = torch.tensor(0.5).log().requires_grad_()
    alpha_adam = torch.optim.Adam([log_alpha], 0.01)

    def sample(obs):
        mean, log_std = actor(obs).chunk(2, 1)
        raw = mean + log_std.exp() * normal(mean)
        log_prob = Normal(mean, log_std.exp()).log_prob(raw) - (1 - raw.double().tanh() ** 2).log().float()
        return raw.tanh(), log_prob.sum(1, keepdim=True)

    def smaller(nets, obs, action):
        return torch.min(*(net(torch.cat([obs, action], 1)) for net in nets))

    for index in range(5):
        b, alpha = random_batch(ours, seed=index), log_alpha.exp().item()
        update(ours, b)
        action, log_prob = sample(b.next_obs)
        y = (b.reward + b.discount * (smaller(critics_target, b.next_obs, action) - alpha * log_prob)).detach()
        descend(critic_adam, sum(mse_loss(critic(torch.cat([b.obs, b.action], 1)), y) for critic in critics))
        action, log_prob = sample(b.obs)
        descend(actor_adam, (alpha * log_prob - smaller(critics, b.obs, action)).mean())
        if learned:
            descend(alpha_adam, -(log_alpha * (log_prob.detach() - 2)).mean())
        polyak(critics_target, critics, 0.1)
    assert_same((ours.policy, actor), (ours.critics, critics), (ours.critics_target.module, critics_target))
    assert ours.log_temperature.item() == pytest.approx(log_alpha.item())


@pytest.mark.parametrize("double", [True, False])
def test_dqn_with_importance_weights_and_hard_targets(double):
    ours = build("algo", "algo=dqn", f"algo.double={double}", "algo.lr=0.01", "algo.target_every=4", action_dim=3)
    net = plain(ours.policy.q.net)
    target, optimizer, weights = plain(net), adam(net), torch.linspace(0.1, 1, 8).unsqueeze(1)
    for index in range(1, 8):
        b = random_batch(ours, seed=index, weights=weights)
        update(ours, b)
        best = (net if double else target)(b.next_obs).argmax(1, keepdim=True)
        y = (b.reward + b.discount * target(b.next_obs).gather(1, best)).detach()
        descend(optimizer, (weights * huber_loss(net(b.obs).gather(1, b.action), y, reduction="none")).mean())
        if index == 4:
            target = plain(net)
    assert_same((ours.policy, net), (ours.q_target.module, target))


def test_dqfd_loss_worked_by_hand():
    overrides = ["algo.value_loss=mse", "algo.n_step_weight=2", "algo.margin_weight=3", "algo.l2_weight=0.1"]
    ours = build("algo", "algo=dqfd", *overrides, action_dim=2)
    for parameter in ours.policy.parameters():
        parameter.data.zero_()
    ours.policy.q.net.layers[-1].bias.data[:] = torch.tensor([1.0, 2.0])  # Q is (1, 2) everywhere
    ours.q_target.follow()
    batch = random_batch(ours, rows=2, is_demo=column(1, 0).bool())
    batch.action[:], batch.reward, batch.discount = 0, column(3, 0), column(0.25, 0)
    batch.one_step = random_batch(ours, rows=2)
    batch.one_step.reward, batch.one_step.discount = column(1, 0), column(0.5, 0.5)
    one_step, n_step, margin, l2 = (1 + 0) / 2, (2.5**2 + 1) / 2, (2 + 0.8 - 1) / 2, 1 + 4
    metrics = update(ours, batch)
    assert metrics["loss"].item() == pytest.approx(one_step + 2 * n_step + 3 * margin + 0.1 * l2)
    assert metrics["target"].flatten().tolist() == [2, 1]  # priorities come from the 1-step error
    # The second action's bias: the margin pushes it down by 3 / 2, and L2, once, by 0.1 * 2 * 2.
    assert ours.policy.q.net.layers[-1].bias.grad[1].item() == pytest.approx(1.5 + 0.4)


def test_noisy_layers_draw_afresh_for_acting_and_each_pass_and_never_in_evaluation():
    ours = build("algo", "algo=dqn", "algo.noisy=true", "algo.noisy_sigma=3", action_dim=4)
    obs = torch.ones(1, 2)
    outputs = [net(obs) for net in (ours.policy.q, ours.policy.q, ours.q_target, ours.q_target)]
    assert len({tuple(output.flatten().tolist()) for output in outputs}) == 4
    assert len({int(ours.act(np.ones(2, np.float32), 10**9)) for _ in range(50)}) > 1
    state, evaluated = ours.generator.get_state(), copy.deepcopy(ours.policy).eval()
    assert torch.equal(evaluated.q(obs), evaluated.q(obs))
    assert torch.equal(ours.generator.get_state(), state)
    update(ours, random_batch(ours))
    assert ours.policy.q.net.scale[0].weight.grad.abs().sum() > 0


def test_td7():
    ours = build("algo", "algo=td7", "algo.lr=0.01", "algo.embedding=6", "algo.target_every=3", action_dim=2)
    encoders, actor, critics, normal = plain(ours.encoders), plain(ours.actor.net), plain(ours.critics), noise_of(ours)
    frozen, frozen_target, actor_target, critics_target = plain(encoders), plain(encoders), plain(actor), plain(critics)
    encoder_adam, actor_adam, critic_adam, checkpoint = adam(encoders), adam(actor), adam(critics), plain(ours.policy)
    assert [net.activation for net in (encoders.pair_net, actor.body, critics[0].body)] == ["elu", "relu", "elu"]

    def norm(x):
        return x / x.abs().mean(1, keepdim=True)

    def act(net, nets, obs):
        return net.body(torch.cat([norm(net.linear(obs)), norm(nets.state_net(obs))], 1)).tanh()

    def values(qs, nets, obs, action):
        zs = norm(nets.state_net(obs))
        zsa = nets.pair_net(torch.cat([zs, action], 1))
        return [q.body(torch.cat([norm(q.linear(torch.cat([obs, action], 1))), zsa, zs], 1)) for q in qs]

    seen, low, high = [], 0, 0
    for index in range(1, 9):
        b = random_batch(ours, seed=index)
        b.one_step = replace(b, next_obs=b.next_obs.flip(0))
        update(ours, b)
        predicted = encoders.pair_net(torch.cat([norm(encoders.state_net(b.obs)), b.action], 1))
        descend(encoder_adam, mse_loss(predicted, norm(encoders.state_net(b.one_step.next_obs)).detach()))
        action = act(actor_target, frozen_target, b.next_obs)
        action = (action + (0.2 * normal(action)).clamp(-0.5, 0.5)).clamp(-1, 1)
        next_q = torch.min(*values(critics_target, frozen_target, b.next_obs, action))
        y = (b.reward + b.discount * next_q.clamp(low, high)).detach()
        seen += y.flatten().tolist()
        descend(critic_adam, sum(huber_loss(q, y) for q in values(critics, frozen, b.obs, b.action)))
        if index % 2 == 0:
            descend(actor_adam, -torch.cat(values(critics, frozen, b.obs, act(actor, frozen, b.obs))).mean())
        if index % 3 == 0:
            actor_target, critics_target, frozen_target, frozen = plain(actor), plain(critics), frozen, plain(encoders)
            low, high = min(seen), max(seen)
    assert_same((ours.encoders, encoders), (ours.actor, actor), (ours.critics, critics))
    assert_same((ours.frozen_target.module, frozen_target), (ours.policy, checkpoint))
    assert ours.value_range.tolist() == pytest.approx([low, high], abs=1e-4)
    ours.schedule._promote()
    assert_close(ours.policy(b.obs), act(actor, frozen, b.obs), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("waits", "at_first"), [(True, [3, 7, 1.5]), (False, [3.5, 2.5, -0.75])])
def test_quick_learns_from_one_step_until_it_meets_a_termination(waits, at_first):
    ours = build("algo", "algo=quick", f"algo.n_step_needs_termination={waits}", obs_dim=1)
    ours.next_value = lambda batch: batch.next_obs
    ours.value_range.copy_(torch.tensor([-1.0, 10.0]))

    def targets(goes_on):
        # The second row's values are cut to 10, and the third's to -1.
        obs = torch.zeros(3, 1)
        batch = Batch(obs, obs, column(3, 0, -0.5), column(2, 99, -99), column(0.25 * goes_on, 0.25, 0.25))
        batch.one_step = Batch(obs, obs, column(1, 2, 2), column(4, 99, -99), column(0.5 * goes_on, 0.5, 0.5))
        return update(ours, batch)["target"].flatten().tolist()

    assert [targets(True), targets(False), targets(True)] == [at_first, [3, 2.5, -0.75], [3.5, 2.5, -0.75]]


@pytest.mark.parametrize("fast", ["true", "false"])
def test_quick(fast):
    settings = "embedding=6 target_every=2 policy_tau=0.3 pessimism=0.25 value_unit=2 lr_schedule=constant"
    overrides = [f"algo.{one}" for one in settings.split()]
    ours = build("algo", "algo=quick", f"device.fast={fast}", *OPTIONS, *overrides, action_dim=2)
    ours.actor.net.body.layers[-1].bias.data += torch.tensor([3.0, 0.0])  # so that one action is saturated
    encoders, actor, critics, normal = plain(ours.encoders), plain(ours.actor.net), plain(ours.critics), noise_of(ours)
    frozen, frozen_target, critics_target, average = map(plain, (encoders, encoders, critics, ours.average.module))
    actor_target = plain(ours.actor_target.module.net)
    encoder_adam, actor_adam, critic_adam = adam(encoders), adam(actor), adam(critics)
    squares, seen, low, high = [], [], 0, 0
    for index in range(1, 9):
        b = random_batch(ours, seed=index)
        b.reward = b.reward * index
        b.one_step = replace(b, reward=b.reward / 2, next_obs=b.next_obs.flip(0))
        metrics = update(ours, b)
        squares.append(b.one_step.reward.square().mean().item())
        unit = 2 * np.average(squares, weights=0.999 ** np.arange(index)[::-1]) ** 0.5
        reached = encoders(b.one_step.next_obs).detach()
        descend(encoder_adam, mse_loss(encoders.pair(encoders(b.obs), b.action), reached))

        zs, next_zs = frozen(b.obs), frozen_target(b.next_obs)
        action = (actor_target(b.next_obs, next_zs).tanh() + (0.2 * normal(b.action)).clamp(-0.5, 0.5)).clamp(-1, 1)
        first, second = critics_target(b.next_obs, action, frozen_target.pair(next_zs, action), next_zs).split(1, 1)
        future = unit * ((first + second) / 2 - (first - second).abs() / 8)
        target = (b.reward + b.discount * future.clamp(low, high)).detach()
        seen += target.flatten().tolist()
        q = critics(b.obs, b.action, frozen.pair(zs, b.action), zs)
        descend(critic_adam, sum(huber_loss(one, target / unit) for one in q.split(1, 1)))
        expected = q * unit, target, (q - target / unit).abs()
        assert_close((metrics["q"], metrics["target"], metrics["priority"]), expected, atol=1e-3, rtol=1e-4)
        if index % 2 == 0:
            zs = frozen(b.obs)
            output = actor(b.obs, zs)
            value = critics(b.obs, output.tanh(), frozen.pair(zs, output.tanh()), zs).mean()
            descend(actor_adam, 0.1 * (output.abs() - 2.5).relu().square().sum(1).mean() - value)
            for pair in (actor_target, actor), (critics_target, critics), (frozen_target, frozen), (frozen, encoders):
                polyak(*pair, 0.1)
            polyak(average.actor, actor, 0.3)
            polyak(average.state_net, frozen.state_net, 0.3)
            low, high = min(seen), max(seen)
    assert_same((ours.encoders, encoders), (ours.actor, actor), (ours.critics, critics))
    ours.noise.perturb = lambda action, *_: action
    ours.schedule._promote()
    for action in torch.from_numpy(ours.act(b.obs.numpy(), 0)), ours.policy(b.obs):
        assert_close(action, average(b.obs), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("factor", [0, 2.0**-10, 2.0**10])
def test_quick_learns_the_same_at_any_scale_of_rewards_and_stays_finite_without_any(factor):
    def weights(factor):
        torch.manual_seed(0)
        ours = build("algo", "algo=quick", "algo.embedding=6", "algo.target_every=2")
        for seed in range(8):
            batch = random_batch(ours, seed=seed)
            batch.reward, batch.one_step = batch.reward * factor, batch
            update(ours, batch)
        return torch.cat([one.flatten() for net in (ours.actor, ours.critics) for one in net.parameters()])

    scaled = weights(factor)
    assert scaled.isfinite().all() and torch.allclose(scaled, weights(1), atol=1e-5) == bool(factor)


def test_the_actor_has_its_own_start_width_and_decay():
    overrides = ["algo.actor_starts=4", "algo.actor_hidden=[3]", "algo.actor_lr_decay=0.5", "algo.lr_decay_every=10"]
    ours = build("algo", *overrides)
    assert ["actor_loss" in update(ours, random_batch(ours)) for _ in range(8)] == [False] * 5 + [True, False, True]
    assert (ours.policy.net.layers[0].out_features, ours.critics.nets[0].layers[0].out_features) == (3, 8)
    ours.begin_update(step=25)
    assert (ours.actor_optimizer.lr, ours.critic_optimizer.lr) == (3e-4 / 4, 3e-4)


@pytest.mark.parametrize("name", ["ddpg", "td3", "sac"])
def test_an_absorbing_state_bootstraps_with_the_zero_action_and_trains_no_actor(name):
    ours = build("algo", f"algo={name}", "algo.actor_every=1")
    batch = random_batch(ours, absorbing=torch.ones(8, 1), next_absorbing=torch.ones(8, 1))
    expected = batch.target(ours.critics_target(batch.next_obs, torch.zeros(8, 1)).amin(1, keepdim=True))
    before = plain(ours.policy)
    assert_close(update(ours, batch)["target"], expected)
    assert_same((ours.policy, before))
