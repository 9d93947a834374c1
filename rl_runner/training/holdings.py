"""The modules, optimisers and options that parts hold: what has been set on them, and what nothing trains."""

import copy
from collections.abc import Iterator
from itertools import islice
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn

from rl_runner.config.fingerprint import fingerprint
from rl_runner.errors import RunFailed
from rl_runner.ground.packing import attributes_of, is_users, pack_attributes
from rl_runner.nn.optimizer import Optimizer, trained_by
from rl_runner.nn.target import Target
from rl_runner.parts.changes import ITERATOR, Change, outline_of, put_back

_OPTIMIZER_SETTINGS = ("scheduled", "lr", "first_lr", "decay", "decay_every", "max_grad_norm")  # in this order
_HELD = (nn.Module, nn.Parameter, Optimizer, torch.optim.Optimizer, Target, SimpleNamespace)


def _is_held(value: Any) -> bool:
    """A collection is judged by its first item, since it may be a long list of numbers."""
    if isinstance(value, list | tuple | dict):
        return any(map(_is_held, islice(value.values() if isinstance(value, dict) else value, 1)))
    return isinstance(value, _HELD) or is_users(type(value))


def held(parts: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each once. Its path goes through a private collection, which may be a cache, only if there is no other."""
    waiting, seen = list(parts.items()), set[int]()
    while waiting:
        path, value = waiting.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        inner: list[tuple[Any, Any]] = []
        if isinstance(value, nn.Module):
            inner = [*value.named_children(), *value.named_parameters(recurse=False)]
        elif isinstance(value, list | tuple | dict):
            inner = list(value.items() if isinstance(value, dict) else enumerate(value))
        elif isinstance(value, Target):
            inner = [("module", value.module)]
        elif path in parts or isinstance(value, SimpleNamespace) or is_users(type(value)):
            inner = sorted(attributes_of(value).items(), key=lambda one: (one[0][0] == "_", isinstance(one[1], list)))
        waiting += [(f"{path}.{name}", item) for name, item in inner[::-1] if _is_held(item)]
        yield path, value


class Adjustments:
    """Rates, options, frozen weights and what a module's `state_dict` leaves out, where they have changed."""

    def __init__(self, parts: dict[str, Any]) -> None:
        self._parts, self._restored = parts, list[Change]()
        self._built = {key: fingerprint(value) for key, value in self._read().items()}
        self._built_outlines = set(self._outlines())

    def _read(self) -> dict[tuple[str, str], Any]:
        found: dict[tuple[str, str], Any] = {}
        for path, owner in held(self._parts):
            values = attributes_of(owner) if isinstance(owner, nn.Module | SimpleNamespace) else {}
            if isinstance(owner, nn.Module):
                values |= {name: one for name, one in owner.named_buffers("", False) if name not in owner.state_dict()}
            elif isinstance(owner, nn.Parameter | Optimizer):
                names = _OPTIMIZER_SETTINGS if isinstance(owner, Optimizer) else ["requires_grad"]
                values = {name: getattr(owner, name) for name in names}
            public = {name: value for name, value in values.items() if name[0] != "_"}
            found |= {(path, name): saved for name, saved in pack_attributes(owner, public).items()}
        return found

    def _outlines(self) -> Iterator[Change]:
        for path, owner in held(self._parts):
            names = [*attributes_of(owner), "children"] if "._" not in path else ()
            outlines = {name: outline_of(owner, path, name) for name in names if name[0] != "_"}
            yield from ((path, name, saved) for name, saved in outlines.items() if saved[1])

    def changes(self) -> list[Change]:
        now = self._read()
        changed = {key for key, saved in now.items() if fingerprint(saved) != self._built.get(key)}
        changed |= {(path, "first_lr") for path, name in changed if name == "lr"}  # which setting a rate moves
        unsaved = [one for one in self._outlines() if one not in self._built_outlines or ITERATOR in one[2][1]]
        return unsaved + [(*key, copy.deepcopy(saved)) for key, saved in now.items() if key in changed]

    def restore(self, changes: list[Change]) -> None:
        owners, self._restored = dict(held(self._parts)), changes
        for path, name, value in changes:
            if path in owners:  # a callback's `on_start` may make others
                put_back(owners[path], name, value)

    def unrestored(self) -> list[str]:
        """Once, after the callbacks' `on_start`, which may make the same changes again."""
        changes, self._restored = self._restored, []
        owners = dict(held(self._parts)) if changes else {}
        return [
            f"{path}.{name}".removesuffix(".children")
            for path, name, saved in changes
            if saved[0] == "outline" and (saved != outline_of(owners.get(path), path, name) or ITERATOR in saved[1])
        ]


class Untrained:
    """Watches the parameters that no optimiser holds, other than copies of those that one does."""

    def __init__(self, parts: dict[str, Any]) -> None:
        self._parts = parts
        loose, trained = self._sorted()
        self._first = {
            path: weights.detach().clone()
            for path, weights in loose.items()
            if not any(
                weights.any() and weights.shape == other.shape and torch.equal(weights, other) for other in trained
            )
        }
        # A copied layer's zero bias belongs with its weights.
        copied = {path.rpartition(".")[0] for path in loose.keys() - self._first.keys()}
        self._first = {
            path: first for path, first in self._first.items() if path.rpartition(".")[0] not in copied - parts.keys()
        }

    def _sorted(self) -> tuple[dict[str, nn.Parameter], list[Any]]:
        things = dict(held(self._parts))
        trained = [weights for thing in things.values() for weights in trained_by(thing)]
        known = set(map(id, trained))
        weights = {path: thing for path, thing in things.items() if isinstance(thing, nn.Parameter)}
        return {path: one for path, one in weights.items() if one.requires_grad and id(one) not in known}, trained

    def check(self) -> None:
        """Once, after some updates."""
        first, self._first = self._first, {}
        loose = self._sorted()[0] if first else {}
        if idle := [path for path in first if path in loose and torch.equal(loose[path], first[path])]:
            raise RunFailed(
                f"no optimiser holds {', '.join(idle[:3])}{' and more' * (len(idle) > 3)}, so it cannot learn. "
                "Give it to self.optimizer(...); or, if it is meant to stay fixed, call requires_grad_(False) on it"
            )
