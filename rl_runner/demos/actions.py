"""Checks a recording's actions against the environment's, and puts them in the adapter's inner form."""

import math

import numpy as np

from rl_runner.demos.choices import Choices
from rl_runner.demos.recording import OTHER_TASK, Recording, blocks, join_path, place, require_finite_rows
from rl_runner.envs.spaces import Adapter, same_layout
from rl_runner.errors import BadInput

# A bound written in float64 may lie a rounding error outside the same bound in float32.
_ROUNDING = 1e-6


def arrange_parts(recording: Recording, adapter: Adapter) -> None:
    """Puts the parts of a Dict's or Tuple's actions in the order of the adapter's flat row."""
    actions, stored = adapter.actions, recording.action_parts
    wanted = {join_path(*keys): tuple(part.shape) for keys, part in actions.parts.items()}
    if [*stored] == [""]:
        if actions.nesting is None:
            return
        # One array can stand for Tuples, but not for a Dict, whose order a file's writer chooses.
        are_tuples = all(isinstance(key, int) for keys in actions.parts for key in keys)
        if are_tuples and math.prod(stored[""]) == len(actions.low):
            stored = wanted
    if stored.keys() != wanted.keys() or not all(same_layout(stored[path], wanted[path]) for path in wanted):
        ours, theirs = (
            ", ".join(f"'{join_path('actions', path)}' {shape}" for path, shape in shapes.items())
            for shapes in (wanted, stored)
        )
        raise BadInput(f"It has {theirs}, but the environment takes {ours}. Store them so. {OTHER_TASK}")
    rows, ends = recording.actions.reshape(len(recording.actions), -1), np.cumsum([*map(math.prod, stored.values())])
    parts = dict(zip(stored, np.split(rows, ends[:-1], axis=1), strict=True))
    recording.actions, recording.action_bounds = np.hstack([parts[join_path(*keys)] for keys in actions.columns]), None


def inner_actions(recording: Recording, adapter: Adapter, lengths: np.ndarray, choices: Choices) -> np.ndarray:
    stored, repairs = recording.actions[: lengths.sum()], recording.repairs
    require_finite_rows(stored, lengths, "actions")
    low, high = np.array(adapter.actions.low), np.array(adapter.actions.high)
    first = len(adapter.actions.counts)  # of the continuous columns
    if not adapter.discrete:
        _question_scale(stored.reshape(len(stored), -1)[:, first:], recording, low[first:], high[first:], choices)
    if choices.rescale_actions:
        if adapter.discrete:
            raise BadInput("Discrete actions cannot be rescaled. Drop demos.rescale_actions (--rescale-actions).")
        repairs.append("rescaled the actions from [-1, 1] to the environment's bounds")
    inner, outside, furthest = np.empty((len(stored), adapter.action_width), np.float32), 0, (0.0, 0.0)
    for block in blocks(stored):
        rows = stored[block].reshape(-1, len(low)).astype(np.float64)
        if choices.rescale_actions:
            rows[:, first:] = adapter.action_centre + adapter.action_radius * rows[:, first:]
        bounded = rows.clip(low, high)
        if len(odd := np.argwhere(rows[:, :first] != bounded[:, :first].round())):
            row, column = odd[0]
            raise BadInput(
                f"It has the action {rows[row, column]:g} at {place(block.start + row, lengths)}, but the "
                f"environment takes whole numbers from {low[column]:g} to {high[column]:g}. {OTHER_TASK}"
            )
        excess = np.abs(rows - bounded)
        outside += int((excess > _ROUNDING * (high - low)).any(axis=1).sum())
        furthest = max(furthest, (excess.max(), rows.flat[excess.argmax()]))
        inner[block] = adapter.inner_actions(bounded)
    if adapter.discrete and (list(stored.shape[1:]) != adapter.actions.shape or stored.dtype.kind == "f"):
        repairs.append(f"read {stored.dtype} actions of shape {stored.shape[1:]} as discrete choices")
    if outside:
        repairs.append(f"clipped {outside:,} of {len(inner):,} actions to the bounds (furthest out: {furthest[1]:.3g})")
    return inner


def require_legal(
    actions: np.ndarray, masks: np.ndarray, adapter: Adapter, lengths: np.ndarray, choices: Choices
) -> None:
    entries = adapter.actions.entries(actions[: len(masks)].reshape(len(masks), -1))
    if len(forbidden := np.flatnonzero(~np.take_along_axis(masks, entries, 1).all(axis=1))):
        choices.doubt(
            f"Its action mask forbids the action taken at {place(forbidden[0], lengths)}. Store with each "
            "observation the mask that came with it, or set env.action_mask=none."
        )


def _question_scale(
    rows: np.ndarray, recording: Recording, low: np.ndarray, high: np.ndarray, choices: Choices
) -> None:
    least, most = rows.min(axis=0), rows.max(axis=0)
    within_unit = least.min() >= -1 - _ROUNDING and most.max() <= 1 + _ROUNDING
    if recording.action_bounds is not None:
        scaled = within_unit and all(np.allclose(*pair) for pair in zip(recording.action_bounds, (-1, 1), strict=True))
        unsure = not np.allclose(recording.action_bounds, (low, high))
    else:
        # A narrower bound tells the two scales apart, unless an action passes it.
        passes = (np.maximum(low - least, most - high) > _ROUNDING * (high - low)).any()
        wider = max(-low.min(), high.max()) > 1 + _ROUNDING
        scaled, unsure = False, within_unit and recording.flags != "exact" and (wider or passes)
    if unsure or any(map(_too_far_out, rows.T, low, high)):
        remedy = "If they are in other units, such as degrees, convert them in the file."
        if within_unit:
            remedy = (
                "If they were stored scaled to [-1, 1], as in Stable-Baselines3's buffers, "
                "set demos.rescale_actions=true (--rescale-actions)."
            )
        choices.ask(
            "rescale_actions",
            f"Its actions lie in [{least.min():.3g}, {most.max():.3g}] and the task's bounds in [{low.min():.3g}, "
            f"{high.max():.3g}], so they may be on another scale. {remedy} If the task received them as they are, "
            "set demos.rescale_actions=false (--no-rescale-actions).",
            True if scaled and unsure else None,
        )


def _too_far_out(values: np.ndarray, low: float, high: float) -> bool:
    """For a policy's unclipped outputs, which thin out beyond the bounds."""
    reach, radius = np.abs(values - (low + high) / 2), (high - low) / 2
    if not radius or reach.max() <= 1.1 * radius:
        return False
    at_another_bound = np.count_nonzero(reach > 0.95 * reach.max()) > max(2, 0.04 * len(reach))
    return bool(at_another_bound or np.mean(reach > 3 * radius) > 0.25 or np.mean(reach > 10 * radius) > 0.01)
