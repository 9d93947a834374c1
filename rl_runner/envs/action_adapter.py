"""The half of the adapter that turns inner actions into the environment's, and back."""

from typing import Any

import numpy as np

from rl_runner.envs.actions import Actions


class ActionAdapter:
    """A policy's outputs, like an inner action's columns, are first for the choices and then for continuous numbers."""

    def __init__(self, actions: Actions) -> None:
        self.actions, self.discrete = actions, actions.discrete
        self.mixed = bool(actions.counts) and not self.discrete
        # Of the discrete part: a policy's outputs, and an inner action's columns.
        self.choice_dim, self.choice_width = sum(actions.branches), len(actions.branches)
        self.branched = self.choice_width > 1
        self._low, self._high = (np.array(bound[len(actions.counts) :]) for bound in (actions.low, actions.high))
        self.action_centre, self.action_radius = (self._high + self._low) / 2, (self._high - self._low) / 2
        self.action_dim, self.action_width = self.choice_dim + len(self._low), self.choice_width + len(self._low)
        self.resting_action = np.zeros(self.action_width, np.float32)
        self.resting_action[: self.choice_width] = actions.starts if self.branched else 0
        self._is_one_choice = self.discrete and not actions.shape
        self._first_choice = int(actions.low[0]) if self._is_one_choice else 0

    @property
    def action_layout(self) -> str:
        words = []
        for place, part in self.actions.parts.items():
            kind = f"{' x '.join(map(str, part.counts))} discrete actions"
            kind = kind if part.discrete else f"actions of shape {tuple(part.shape)}"
            words.append(f"{kind} in '{'/'.join(map(str, place))}'" if place else kind)
        return ", ".join(words)

    def best_action(self, values: np.ndarray) -> Any:
        """The largest output of each branch."""
        if not self.branched:
            return values.argmax(-1)
        starts = self.actions.starts
        return np.stack([branch.argmax(-1) for branch in np.split(values, starts[1:], -1)], -1) + starts

    def mixed_action(self, choices: Any, numbers: np.ndarray) -> np.ndarray:
        return np.concatenate([np.reshape(choices, (*numbers.shape[:-1], self.choice_width)), numbers], -1)

    def env_action(self, action: Any) -> Any:
        return self.env_actions(np.reshape(action, (1, -1)))[0]

    def env_actions(self, rows: np.ndarray) -> Any:
        """A member of the environment's space for each row."""
        actions = self.actions
        if self._is_one_choice:
            return [int(choice) + self._first_choice for choice in rows.ravel().tolist()]
        if actions.nesting is None:
            return actions.shaped(self._flat(rows))
        stacks = zip(actions.parts.values(), self.env_parts(rows), strict=True)
        members = [stack.tolist() if part.discrete and not part.shape else stack for part, stack in stacks]
        return [actions.nested(values) for values in zip(*members, strict=True)]

    def env_batch(self, rows: np.ndarray) -> Any:
        """As a vector environment takes them, with the stack inside each part."""
        if self._is_one_choice:
            return rows[:, 0].astype(np.int64) + self._first_choice
        return self.actions.nested(self.env_parts(rows))

    def env_parts(self, rows: np.ndarray) -> list[np.ndarray]:
        flat, actions = self._flat(rows), self.actions
        return [part.shaped(flat[:, actions.columns[place]]) for place, part in actions.parts.items()]

    def _flat(self, rows: np.ndarray) -> np.ndarray:
        if self.discrete:
            return self.actions.from_columns(rows)
        scaled = self.action_centre + self.action_radius * rows[:, self.choice_width :]
        scaled = np.minimum(np.maximum(scaled, self._low), self._high)
        return np.hstack([self.actions.from_columns(rows[:, : self.choice_width]), scaled]) if self.mixed else scaled

    def inner_actions(self, raw: np.ndarray) -> np.ndarray:
        """Float32 rows from a stack of the environment's actions, flat if they have parts, and within its bounds."""
        rows, actions = np.asarray(raw, np.float64).reshape(len(raw), -1), self.actions
        radius = np.where(self.action_radius > 0, self.action_radius, 1)
        numbers = (rows[:, len(actions.counts) :] - self.action_centre) / radius
        return (self.mixed_action(actions.to_columns(rows), numbers) if actions.counts else numbers).astype(np.float32)
