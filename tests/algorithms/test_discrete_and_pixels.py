"""C51, QR-DQN, Munchausen, discrete SAC and DrQ-v2 against values worked by hand."""

import math

import pytest
import torch
from grid import small
from parts import TINY, build, column, drive, random_batch, returns
from torch import nn

import rl_runner
from rl_runner import Batch
from rl_runner.algorithms.drq_v2 import shifted


def giving(module, *outputs):
    """Makes a network's output constant."""
    last = [layer for layer in module.modules() if isinstance(layer, nn.Linear)][-1]
    last.weight.data.zero_(), last.bias.data.copy_(torch.tensor(outputs))


def batch_of(action, reward, discount):
    obs = torch.zeros(len(action), 2)
    return Batch(obs, column(*action).long(), column(*reward), obs, column(*discount))


def logs(*chances):
    return [math.log(chance) for chance in chances]


@pytest.mark.parametrize(("double", "following"), [(False, [0.1, 0.2, 0.7]), (True, [0.5, 0.3, 0.2])])
def test_c51_projects_onto_its_atoms(double, following):
    c51 = build("algo", "algo=c51", "algo.atoms=3", "algo.value_range=[-1,1]", f"algo.double={double}", action_dim=2)
    giving(c51.policy, *logs(0.2, 0.3, 0.5, 0.6, 0.3, 0.1))
    giving(c51.q_target.module, *logs(0.5, 0.3, 0.2, 0.1, 0.2, 0.7))
    low, middle, high = following
    # Exactly on atoms and past the end; between atoms; a termination.
    targets = torch.tensor([[0, low, middle + high], [low / 2, low / 2 + middle + high / 2, high / 2], [0, 0.75, 0.25]])
    priority = c51.loss(batch_of([0, 0, 0], [1, 0, 0.25], [1, 0.5, 0]))["priority"]
    torch.testing.assert_close(priority[:, 0], -targets @ torch.tensor(logs(0.2, 0.3, 0.5)))


def test_dueling_is_on_each_atoms_logits():
    c51 = build("algo", "algo=c51", "algo.atoms=2", "algo.dueling=true", action_dim=2)
    giving(c51.policy, 1, 2, 10, 20, 30, 60)
    assert c51.policy.q.each(torch.zeros(1, 2)).tolist() == [[[1 - 10, 2 - 20], [1 + 10, 2 + 20]]]


def test_qr_dqn_averages_over_targets_and_sums_over_levels():
    qr = build("algo", "algo=qr_dqn", "algo.quantiles=2", action_dim=2)
    giving(qr.policy, 9, 9, 0, 3)
    giving(qr.q_target.module, -1, 4, 0, 1)
    # Targets 0.5 and 3 against the values 0 (level 0.25) and 3 (level 0.75).
    expected = (0.25 * 0.125 + 0.25 * 2.5) / 2 + (0.25 * 2 + 0) / 2
    assert qr.loss(batch_of([1], [1], [0.5]))["loss"].item() == pytest.approx(expected)


def test_munchausen_scales_before_clipping_and_pays_on_terminal_rows():
    agent = build("algo", "algo=munchausen_dqn", action_dim=3)
    giving(agent.q_target.module, 100, 99.5, 0)
    target = agent.td_target(batch_of([0, 1, 2], [1, 1, 1], [0.5, 0, 0]))
    assert target[:, 0].tolist() == pytest.approx([1 + 50, 1 - 0.9 * 0.5, 1 - 0.9], abs=1e-4)


def test_discrete_sac_sums_exactly():
    sac = build("algo", "algo=discrete_sac", "algo.temperature=0.5", "algo.lr=1e-9", action_dim=2)
    giving(sac.policy, *logs(0.25, 0.75))
    for critics in (sac.critics, sac.critics_target.module):
        giving(critics[0], 1, 6), giving(critics[1], 2, 4)
    entropy = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))
    value = 0.25 * 1 + 0.75 * 4 + 0.5 * entropy
    sac.begin_update(0)
    metrics = sac.update(batch_of([1], [1], [0.5]))
    assert metrics["q"].tolist() == [[6, 4]]
    assert (metrics["target"].item(), metrics["actor_loss"].item()) == pytest.approx((1 + 0.5 * value, -value))
    assert sac.log_temperature.grad.item() == pytest.approx(entropy - 0.5 * math.log(2))


def test_a_shift_is_a_crop_of_the_padded_stack():
    images = torch.rand(3, 2, 5, 6, generator=torch.Generator().manual_seed(0))
    offsets = torch.tensor([[0, 0], [2, -1], [-4, 4]])
    padded = nn.functional.pad(images, (4,) * 4, "replicate")
    crops = [padded[row, :, 4 - down : 9 - down, 4 - right : 10 - right] for row, (down, right) in enumerate(offsets)]
    assert torch.equal(shifted(images, offsets), torch.stack(crops))


def test_drq_v2_shifts_each_observation_and_each_next_one_by_its_own_draw():
    task = ["env=pixel_toys:Spot", "env.kwargs.discrete=false", "env.kwargs.form=grey", "env.frame_stack=1"]
    settings = [*TINY, *small("drq_v2")[1], "network.convolutions=[[2,3,2]]", "algo.shift=1"]
    drq, seen = drive([*task, *settings], 0).algorithm, []
    drq.encoder.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    dot, zeros = torch.zeros(200, 12, 12), torch.zeros(200, 1)
    dot[:, 5, 5] = 1
    drq.begin_update(0)
    drq.update(Batch(dot.flatten(1), zeros, zeros, dot.flatten(1), zeros))
    first, second = (rows.argmax(1).tolist() for rows in seen)
    assert {*first} == {*second} == {12 * row + across for row in (4, 5, 6) for across in (4, 5, 6)}
    assert first != second


def test_drq_v2s_actor_leaves_the_encoder_alone_and_its_gradient_passes_the_bounds():
    overrides = ["env=pixel_toys:Spot", "env.kwargs.discrete=false", "env.kwargs.size=84", "env.frame_stack=3"]
    drq = drive([*overrides, *TINY, "algo=drq_v2"], 0).algorithm
    features = drq.encoder(torch.rand(2, 9 * 84 * 84))
    assert features.shape == (2, 39_200)
    assert not {*map(id, drq.encoder.parameters())} & {*map(id, drq.actor_optimizer.parameters)}
    giving(drq.policy[1], 2.0)
    drq.begin_update(0)
    action = drq.noisy_action(features.detach().repeat(20, 1))
    assert math.tanh(2) - 0.3 == pytest.approx(action.min().item())
    assert action.max() == 1
    (slope,) = torch.autograd.grad(action.mean(), [*drq.policy[1].parameters()][-1])
    assert slope.item() == pytest.approx(1 - math.tanh(2) ** 2, rel=1e-4)


@pytest.mark.parametrize("algo", ["c51", "qr_dqn", "munchausen_dqn", "rainbow", "discrete_sac"])
@pytest.mark.sampled
def test_it_learns(here, algo):
    settings = ["algo.lr=1e-2", "total_steps=400", "eval.every=400", "eval.episodes=8", "env.kwargs.discrete=true"]
    settings.append("eval.actions=greedy")
    assert returns(rl_runner.train(["env=toys:Bandit", *TINY, *small(algo)[1], *settings]))[400] == 0


@pytest.mark.parametrize("seed", [0, 1])
def test_drq_v2_learns_what_only_the_picture_shows(here, seed):
    task = ["env=pixel_toys:Spot", "env.kwargs.discrete=false", "env.kwargs.form=blind", "env.pixels=true"]
    task += ["env.kwargs.size=16", "env.pixel_size=16", "total_steps=500", "eval.every=500", "eval.episodes=20"]
    sizes = [
        "network.convolutions=[[8,3,2]]",
        "algo.features=8",
        "algo.hidden=[32]",
        "algo.batch_size=16",
        "algo.shift=1",
    ]
    settings = ["algo.lr=2e-3", "algo.gamma=0", "buffer.n_step=1", "algo.warmup_steps=100", f"seed={seed}"]
    scores = returns(rl_runner.train(["algo=drq_v2", *TINY, *task, *sizes, *settings]))
    assert scores[0] < 0.5 and scores[500] > 0.9  # of 1


def test_c51_breaks_near_ties_after_a_resume_as_it_would_have():
    unbroken, resumed = (build("algo", "algo=c51", "algo.target_every=1", action_dim=3) for _ in range(2))
    unbroken.begin_update(1)
    unbroken.update(batch := random_batch(unbroken, 512))
    last = unbroken.q_target.module.net.layers[-1]
    last.weight.mul_(1e-6), last.bias.zero_()
    resumed.load_state_dict(unbroken.state_dict())
    chosen = []
    for c51 in (unbroken, resumed):
        c51.row_losses = lambda taken, best_next, batch: chosen.append(best_next) or batch.reward
        c51.loss(batch)
    assert torch.equal(*chosen)
