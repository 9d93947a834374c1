"""Checks a recording's values against the environment's spaces, and puts them in the adapter's inner form."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rl_runner.demos.recording import Parts, Recording, blocks, join_path
from rl_runner.envs.spaces import Adapter, Leaf
from rl_runner.errors import BadInput

_NEARLY_ONE = 0.9
_OTHER_TASK = "It seems to be for another task: check the environment, its env.kwargs and its env.wrappers."


def describe_shapes(recording: Recording) -> str:
    shapes = {path: array.shape[1:] for path, array in recording.observations.items()}
    return _shapes_text(shapes, recording.actions.shape[1:])


def require_same_task(recording: Recording, adapter: Adapter) -> None:
    wanted = {_path(leaf): tuple(leaf.shape) for leaf in adapter.leaves}
    fits = _fits(recording.actions.shape[1:], tuple(adapter.actions.shape))
    for parts in (recording.observations, recording.next_observations):
        if parts is not None:
            parts = _arranged(parts, adapter)
            fits &= all(path in parts and _fits(parts[path].shape[1:], wanted[path]) for path in wanted)
    if not fits:
        raise BadInput(
            f"It has {describe_shapes(recording)}, but the environment has "
            f"{_shapes_text(wanted, tuple(adapter.actions.shape))}. {_OTHER_TASK}"
        )


def inner_observations(parts: Parts, adapter: Adapter, lengths: np.ndarray, name: str) -> np.ndarray:
    parts = _arranged(parts, adapter)
    nested: dict[Any, Any] = {}
    for leaf in adapter.leaves:
        values = parts[_path(leaf)][: lengths.sum()]
        require_finite(values, lengths, name)
        branch, route = nested, ["root", *leaf.path]
        for key in route[:-1]:
            branch = branch.setdefault(key, {})
        branch[route[-1]] = values
    try:
        return adapter.observations(nested["root"])
    except ValueError as error:
        raise BadInput(f"Among its {name}, {error}. {_OTHER_TASK}") from error


def observation_repairs(parts: Parts, adapter: Adapter) -> list[str]:
    parts = _arranged(parts, adapter)
    repairs = []
    if unused := sorted(parts.keys() - {_path(leaf) for leaf in adapter.leaves}):
        repairs.append(f"left out parts of the observations that the environment lacks: {', '.join(unused)}")
    if any(parts[_path(leaf)].dtype == np.float64 and leaf.dtype == "float32" for leaf in adapter.leaves):
        repairs.append("read float64 observations as the environment's float32")
    return repairs


def inner_actions(
    stored: np.ndarray, adapter: Adapter, lengths: np.ndarray, rescale: bool
) -> tuple[np.ndarray, list[str]]:
    """The actions, and the repairs that they needed."""
    stored = stored[: lengths.sum()]
    require_finite(stored, lengths, "actions")
    low, high = np.array(adapter.actions.low), np.array(adapter.actions.high)
    repairs = []
    if rescale:
        if adapter.discrete:
            raise BadInput("Discrete actions cannot be rescaled. Drop demos.rescale_actions (--rescale-actions).")
        repairs.append("rescaled the actions from [-1, 1] to the environment's bounds")
    inner, outside, furthest = np.empty((len(stored), adapter.action_width), np.float32), 0, (0.0, 0.0)
    for block in blocks(stored):
        rows = stored[block].reshape(-1, len(low)).astype(np.float64)
        if rescale:
            rows = adapter.action_centre + adapter.action_radius * rows
        bounded = rows.clip(low, high)
        if adapter.discrete and len(odd := np.argwhere(rows != bounded.round())):
            row, column = odd[0]
            raise BadInput(
                f"It has the action {rows[row, column]:g} at {_place(block.start + row, lengths)}, but the "
                f"environment takes whole numbers from {low[column]:g} to {high[column]:g}. {_OTHER_TASK}"
            )
        excess = np.abs(rows - bounded)
        # A bound written in float64 may lie a rounding error outside the same bound in float32.
        outside += int((excess > 1e-6 * (high - low)).any(axis=1).sum())
        furthest = max(furthest, (excess.max(), rows.flat[excess.argmax()]))
        inner[block] = adapter.inner_actions(bounded)
    if adapter.discrete and (list(stored.shape[1:]) != adapter.actions.shape or stored.dtype.kind == "f"):
        repairs.append(f"read {stored.dtype} actions of shape {stored.shape[1:]} as discrete choices")
    if outside:
        repairs.append(f"clipped {outside:,} of {len(inner):,} actions to the bounds (furthest out: {furthest[1]:.3g})")
    return inner, repairs


def scale_warnings(stored: np.ndarray, adapter: Adapter) -> Iterator[str]:
    """Actions that keep within [-1, 1] and come close to an end of it that is not the task's own bound."""
    rows = stored.reshape(len(stored), -1)
    least, most, low, high = rows.min(0), rows.max(0), np.array(adapter.actions.low), np.array(adapter.actions.high)
    if adapter.discrete or least.min() < -1 - 1e-6 or most.max() > 1 + 1e-6:
        return
    fills = ((least < -_NEARLY_ONE) & ~np.isclose(low, -1)) | ((most > _NEARLY_ONE) & ~np.isclose(high, 1))
    if fills.any():
        yield (
            f"The demonstrations' actions fill [-1, 1], where the task's bounds are [{low[fills][0]:g}, "
            f"{high[fills][0]:g}]. If they were stored scaled, as in Stable-Baselines3's buffers, add "
            "demos.rescale_actions=true (--rescale-actions)."
        )


def require_finite(values: np.ndarray, lengths: np.ndarray, name: str) -> None:
    """Finite in float32, that is, as the networks will see them."""
    if values.dtype.kind != "f":
        return
    largest = float(np.finfo(np.float32).max)
    # A NaN fails every comparison, and spreads to the minimum and the maximum.
    if -largest <= float(values.min()) and float(values.max()) <= largest:
        return
    rows = values.reshape(len(values), -1).astype(np.float64)
    row, column = np.argwhere(~(np.abs(rows) <= largest))[0]
    value = "NaN" if np.isnan(rows[row, column]) else f"{rows[row, column]:g}"
    raise BadInput(f"Its {name} hold {value}, first at {_place(row, lengths)}. Remove or mend that episode.")


def _place(row: int, lengths: np.ndarray) -> str:
    episode = int(np.searchsorted(np.cumsum(lengths), row, side="right"))
    return f"step {row - lengths[:episode].sum() + 1:,} of episode {episode + 1:,}"


def _path(leaf: Leaf) -> str:
    return join_path(*map(str, leaf.path))


def _arranged(parts: Parts, adapter: Adapter) -> Parts:
    """A tuple of numbers and an array of them are the same observation, and recorders mix the two up."""
    paths = [_path(leaf) for leaf in adapter.leaves]
    if set(parts) == {""} and paths == _members(paths) and parts[""].shape[1:2] == (len(paths),):
        return {path: parts[""][:, int(path)] for path in paths}
    if paths == [""] and len(parts) == 1:  # robomimic keeps even a plain array under a key
        return {"": next(iter(parts.values()))}
    members = _members(list(parts))
    if paths == [""] and set(parts) == set(members) and all(array.ndim == 1 for array in parts.values()):
        return {"": np.stack([parts[path] for path in members], axis=1)}
    return parts


def _members(paths: list[str]) -> list[str]:
    """The paths that a tuple with this many members has."""
    return [str(index) for index in range(len(paths))]


def _fits(stored: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """The same shape apart from axes of length 1, or that shape flattened."""
    axes = [length for length in stored if length != 1]
    return axes in ([length for length in wanted if length != 1], [math.prod(wanted)])


def _shapes_text(observations: dict[str, tuple[int, ...]], actions: tuple[int, ...]) -> str:
    listed = ", ".join(f"{path} {shape}".strip() for path, shape in observations.items())
    return f"observations of shape {listed} and actions of shape {actions}"
