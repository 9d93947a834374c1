"""The modules, optimisers and options that parts hold: what has been set on them, and what nothing trains."""

import copy
import time
from collections.abc import Iterator
from itertools import islice, product
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from rl_runner.config.fingerprint import fingerprint
from rl_runner.errors import RunFailed
from rl_runner.ground.packing import attributes_of, is_users, pack_attributes
from rl_runner.nn.optimizer import Optimizer, trained_by
from rl_runner.nn.target import Target
from rl_runner.parts.changes import ITERATOR, Change, outline_of, put_back

_OPTIMIZER_SETTINGS = ("scheduled", "lr", "first_lr", "decay", "decay_every", "max_grad_norm")  # in this order
_HELD = (nn.Module, nn.Parameter, Optimizer, torch.optim.Optimizer, Target, SimpleNamespace)
_ALIASES = ("_last_trained", "_current", "_switched", "_built")  # where built-ins keep a network that has been replaced
_UPDATES_TO_MOVE = 50
_SHARE_OF_TIME = 0.002  # for looking through the parts, which may hold a million objects


def _is_held(value: Any) -> bool:
    """A collection is judged by its first item, since it may be a long list of numbers."""
    if isinstance(value, list | tuple | dict):
        return any(map(_is_held, islice(value.values() if isinstance(value, dict) else value, 1)))
    return isinstance(value, _HELD) or is_users(type(value))


def held(parts: dict[str, Any], without: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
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
        waiting += [(f"{path}.{name}", item) for name, item in inner[::-1] if name not in without and _is_held(item)]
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
        self._restored = changes
        self.put_back()

    def put_back(self) -> None:
        """Again after the callbacks' `on_start`, which may build what they go into, and must not undo them."""
        owners = dict(held(self._parts))
        for path, name, value in self._restored:
            if path in owners:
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

    def __init__(self, parts: dict[str, Any], callbacks: dict[str, Any]) -> None:
        self._owners, self._next_update, self._next_time = callbacks | parts, 0, 0.0
        loose, self._trained, _ = _sort_weights(parts)
        pairs = product(loose.items(), self._trained.values())
        copies = {path for (path, one), other in pairs if one.any() and one.equal(other.to(one.device))}
        layers = {path.rpartition(".")[0] for path in copies} - parts.keys()  # a zero bias belongs with its weights
        originals = (path for path in loose if path not in copies and path.rpartition(".")[0] not in layers)
        self._first = {path: loose[path].detach().clone() for path in originals}
        self._late: dict[str, Tensor] = {}

    def check(self) -> None:
        """Those that were built. Once, after some updates."""
        if self._first:
            _require_moved(self._first, _sort_weights(self._owners)[0])
            self._first = {}

    def check_late(self, updates: int) -> None:
        """One made in mid-run may be a snapshot or a teacher, so it counts only in the place of an abandoned one."""
        if updates < self._next_update or (began := time.monotonic()) < self._next_time:
            return
        loose, trained, abandoned = _sort_weights(self._owners)
        self._trained |= trained
        late = {path: one.detach().clone() for path, one in loose.items() if self._trained.get(path) in abandoned}
        _require_moved(self._late, late)
        self._late, self._next_update = late, updates + _UPDATES_TO_MOVE
        self._next_time = began + (time.monotonic() - began) / _SHARE_OF_TIME


def _sort_weights(owners: dict[str, Any]) -> tuple[dict[str, Tensor], dict[str, Tensor], set[Tensor]]:
    """By path, those that want an optimiser and those that have one; and the abandoned, which only an optimiser has."""
    things = dict(held(owners, without=_ALIASES))
    optimised = {weights for thing in things.values() for weights in trained_by(thing)}
    weights: dict[str, Tensor] = {path: thing for path, thing in things.items() if isinstance(thing, nn.Parameter)}
    loose = {path: one for path, one in weights.items() if one.requires_grad and one not in optimised}
    return loose, {path: one for path, one in weights.items() if one in optimised}, optimised - set(weights.values())


def _require_moved(before: dict[str, Tensor], now: dict[str, Tensor]) -> None:
    if idle := [path for path in before if path in now and before[path].equal(now[path])]:
        raise RunFailed(
            f"no optimiser holds {', '.join(idle[:3])}{' and more' * (len(idle) > 3)}, so it cannot learn. "
            "Give it to self.optimizer(...); or, if it is meant to stay fixed, call requires_grad_(False) on it"
        )
