"""DQN at MinAtar's settings, beside the learner of Young and Tian (2019), in plain torch on the bare game."""

import copy
import math

import numpy as np
import pytest
import torch
from parts import drive
from torch import nn

from rl_runner.algorithms.exploration import scheduled
from rl_runner.ground.seeds import derive_seed

minatar = pytest.importorskip("minatar")
GAMES = {"Breakout": "breakout", "SpaceInvaders": "space_invaders", "Asterix": "asterix"}
STEPS, UPDATES, TARGET_EVERY = 600, 120, 50


def bare_steps(game, actions):
    """The game at its own defaults, with planes of 0 and 1 in front."""
    env, over, episodes = minatar.Environment(game), True, 0
    for action in actions:
        if over:
            env.seed(derive_seed(0, "training", episodes := episodes + 1))
            env.reset()
            env.last_action = 0
        before = env.state()
        reward, over = env.act(action)
        yield before.transpose(2, 0, 1), action, reward, env.state().transpose(2, 0, 1), over


@pytest.mark.parametrize("game", GAMES)
def test_it_makes_the_papers_updates(game, monkeypatch):
    agent = drive(["algo=dqn", f"env=MinAtar/{game}-v0", "device=cpu", "device.graphs=false"], STEPS)
    dqn, buffer = agent.algorithm, agent.buffer
    options = dqn.options
    assert (options.learning_starts, options.target_every, options.updates_per_step) == (5000, 1000, 1)
    assert buffer.options.capacity == 100_000
    assert scheduled(options.exploration, 105_000) == pytest.approx(0.1)
    options.target_every = TARGET_EVERY

    actions = [int(step[1][0]) for step in buffer.stored_steps(0, STEPS)]
    columns = [torch.tensor(np.array(one)).float() for one in zip(*bare_steps(GAMES[game], actions), strict=True)]
    layers = nn.Conv2d(columns[0].shape[1], 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(1024, 128), nn.ReLU()
    plain = nn.Sequential(*layers, nn.Linear(128, 6))
    for theirs, ours in zip(plain.parameters(), dqn.policy.parameters(), strict=True):
        if theirs.dim() > 1:  # uniform within 1 / sqrt(fan-in), as torch's own
            assert 0.95 < ours.abs().max() * math.sqrt(theirs[0].numel()) <= 1
        theirs.detach().copy_(ours)
    first, target = nn.utils.parameters_to_vector(plain.parameters()).detach(), copy.deepcopy(plain)
    optimizer = torch.optim.RMSprop(plain.parameters(), 2.5e-4, alpha=0.95, eps=0.01, centered=True)

    for update in range(1, UPDATES + 1):
        rows = torch.randint(STEPS, (32,), generator=torch.Generator().manual_seed(update))
        monkeypatch.setattr(buffer, "choose", lambda count, rows=rows: rows[:count])
        agent.learner.work(STEPS)
        obs, action, reward, next_obs, over = (column[rows] for column in columns)
        wanted = reward + 0.99 * (1 - over) * target(next_obs).detach().amax(1)
        loss = nn.functional.smooth_l1_loss(plain(obs)[torch.arange(32), action.long()], wanted)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        target = copy.deepcopy(plain) if update % TARGET_EVERY == 0 else target
        assert agent.learner.meter.take_means()["loss"] == pytest.approx(loss.item(), rel=1e-3)
    theirs, ours = (nn.utils.parameters_to_vector(net.parameters()) for net in (plain, dqn.policy))
    assert (ours - theirs).norm() < 1e-3 * (theirs - first).norm()
