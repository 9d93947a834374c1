"""Reading what an environment returns, and saying in its author's terms what is wrong with it."""

import math
import reprlib
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from rl_runner.envs.spaces import Adapter, Leaf, same_layout
from rl_runner.errors import EnvFault, RunFailed

Value = TypeVar("Value")

_RESULTS = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}


def require_finite(value: Value, what: str, adapter: Adapter | None = None) -> Value:
    """`adapter` names the entries of an observation."""
    numbers: Any = value
    if isinstance(value, np.ndarray) and value.size < 100:
        numbers = sum(value.ravel().tolist())  # quicker than NumPy's sum; in both, float32 values cannot overflow
    elif hasattr(numbers, "sum"):
        numbers = numbers.sum(dtype=float)
    if math.isfinite(numbers):
        return value
    array = np.asarray(value)
    *lane, entry = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
    place = f" at {adapter.entry_name(entry) if adapter else f'entry {entry}'}" * bool(array.ndim)
    place += f" of lane {lane[0]}" if lane and len(array) > 1 else ""
    raise RunFailed(f"{what} {'is NaN' if np.isnan(array).any() else 'is infinite'}{place}")


def success_of(info: dict[str, Any]) -> float | None:
    key = "is_success" if "is_success" in info else "success"
    if (success := info.get(key)) is None:
        return None
    if (number := _number(success)) not in (0, 1):
        raise EnvFault(
            f"the environment's step() returned info['{key}'] = {reprlib.repr(success)}. A success is 0 or 1, "
            "or False or True: give any other measure another key"
        )
    return number


def fault_in(result: Any, method: str, adapter: Adapter) -> str | None:
    """What is wrong with the result of reset() or step(). Slow, so ask only once reading it has failed."""
    names = _RESULTS[method]
    is_sequence = isinstance(result, tuple | list)
    if not is_sequence or len(result) != len(names) or (method == "reset" and not isinstance(result[1], dict | None)):
        found = f"{len(result)} values" if is_sequence and len(result) != len(names) else _shown(result)
        is_old = (is_sequence and len(result) == 4) if method == "step" else result is not None
        return f"{found}{', as in the old gym API' * is_old}. It must return ({', '.join(names)})"
    if method == "step" and _number(result[1]) is None:
        return f"{_shown(result[1])} as the reward. It must be one number"
    if method == "step" and not hasattr(result[4], "get"):
        return f"{_shown(result[4])} as info. It must be a dict, if only {{}}"
    for name, flag in zip(names[2:4], result[2:4], strict=True):
        if np.size(flag) != 1:
            return f"{_shown(flag)} as {name}. It must be one bool"
    return next(filter(None, (_leaf_fault(result[0], leaf) for leaf in adapter.leaves)), None)


def _leaf_fault(value: Any, leaf: Leaf) -> str | None:
    place = "observation"
    for key in leaf.path:
        try:
            value = value[key]
        except (LookupError, TypeError):
            has = f"has the keys {list(value)}" if isinstance(value, Mapping) else f"is {_shown(value)}"
            return f"an {place} that {has}, but observation_space calls for {place}[{key!r}]. Make the two agree"
        place += f"[{key!r}]"
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        return f"{_shown(value)} as the {place}. It must be an array of numbers, of shape {leaf.dims}"
    if not same_layout(array.shape, leaf.dims):
        return f"an {place} of shape {array.shape}, but observation_space says {leaf.dims}. Make the two agree"
    try:
        leaf.encode(array)
    except ValueError as error:
        return f"{_shown(value)} as the {place}: {error}. Make it agree with observation_space"
    return None


def _number(value: Any) -> float | None:
    try:
        item = np.asarray(value).item()
        return None if isinstance(item, str) else float(item)
    except (TypeError, ValueError):
        return None


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size != 1:
        return f"an array of shape {value.shape}"
    return reprlib.repr(value)
