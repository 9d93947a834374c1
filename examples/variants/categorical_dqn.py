"""C51 (Bellemare et al. 2017), as a variant of DQN."""

import torch
from torch import Tensor, nn

from rl_runner import DQN, Batch, rules


class CategoricalQ(nn.Module):
    def __init__(self, net: nn.Module, atoms: Tensor) -> None:
        super().__init__()
        self.net, self.atoms = net, nn.Buffer(atoms)

    def log_chances(self, obs: Tensor) -> Tensor:
        """Of shape (rows, actions, atoms)."""
        return self.net(obs).unflatten(1, (-1, len(self.atoms))).log_softmax(2)

    def forward(self, obs: Tensor) -> Tensor:
        return self.log_chances(obs).exp() @ self.atoms


class CategoricalDQN(DQN):
    option_rules = {"atoms": rules.number("at least 2", lambda x: x >= 2, whole=True), "support": rules.RANGE}

    def make_q(self) -> nn.Module:
        atoms = torch.linspace(*self.options.support, self.options.atoms, device=self.device)
        return CategoricalQ(self.make_body(self.action_dim * len(atoms)), atoms)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        online, trailing = self.policy.q, self.q_target.module
        atoms = online.atoms
        with torch.no_grad():
            best = (online if self.options.double else trailing)(batch.next_obs).argmax(1, keepdim=True)
            chances = _of_action(trailing.log_chances(batch.next_obs), batch.unless_absorbed(best)).exp()
            moved = batch.target(atoms[None]).clamp(*self.options.support)
            # Each moved atom's mass goes to its two neighbours, by how near they are.
            shares = (1 - (moved[:, :, None] - atoms).abs() / (atoms[1] - atoms[0])).clamp(min=0)
            target = (chances[:, :, None] * shares).sum(1)
        per_row = -(target * _of_action(online.log_chances(batch.obs), batch.action)).sum(1, keepdim=True)
        return {"loss": batch.mean(per_row), "priority": per_row}


def _of_action(per_action: Tensor, action: Tensor) -> Tensor:
    return per_action.take_along_dim(action[:, :, None], 1)[:, 0]
