"""Independent random streams from a run's one seed."""

import hashlib
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def derive_seed(seed: int, *purpose: object) -> int:
    """A 32-bit seed, which every generator accepts, for one named use."""
    return int.from_bytes(hashlib.sha256(repr((seed, *purpose)).encode()).digest()[:4], "little")


def seed_globals(seed: int) -> None:
    """For environments that draw from Python's or NumPy's global generator instead of their own."""
    random.seed(seed)
    np.random.seed(seed)


def global_states() -> dict[str, Any]:
    """Torch's only if it is imported, so that trying an environment does not wait for it."""
    numpy_state: Any = np.random.get_state()
    kind, key, *rest = numpy_state
    states = {"python": random.getstate(), "numpy": (kind, key.tolist(), *rest)}
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state()
        states |= {"cuda": torch.cuda.get_rng_state_all()} if torch.cuda.is_initialized() else {}  # dropout's
    return states


def restore_globals(states: dict[str, Any]) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    if "torch" in states:
        (torch := sys.modules["torch"]).set_rng_state(states["torch"])
        if torch.cuda.is_initialized():
            torch.cuda.set_rng_state_all(states.get("cuda", [])[: torch.cuda.device_count()])


@contextmanager
def preserved_globals() -> Iterator[None]:
    states = global_states()
    try:
        yield
    finally:
        restore_globals(states)


def reseed(generator: Any, seed: int) -> None:
    """One of NumPy's, Python's or torch's, in place."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        getattr(generator, "manual_seed", generator.seed)(seed)
