"""Reading what an environment's step returns."""

from __future__ import annotations

import math
from typing import Any, TypeVar

import numpy as np

from rl_runner.errors import RunFailed

Value = TypeVar("Value")


def require_finite(value: Value, what: str) -> Value:
    numbers: Any = value
    # Summed as Python floats, float32 values cannot overflow, and a few of them are quicker to check than in NumPy.
    if not math.isfinite(sum(value.ravel().tolist()) if isinstance(value, np.ndarray) else numbers):
        raise RunFailed(f"{what} {'is NaN' if np.isnan(numbers).any() else 'is infinite'}")
    return value


def success_of(info: dict[str, Any]) -> float | None:
    success = info.get("is_success", info.get("success"))
    return None if success is None else float(np.asarray(success).item())
