"""What a file says, in one form for every layout."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from rl_runner.errors import BadInput

# A stack of observations, by the path of each part ("goal", "arm/0"). A plain array has the path "".
Parts = dict[str, np.ndarray]

# The key by which a file of `rlrun record` is known, whose end flags are exactly the environment's.
OWN_FORMAT_KEY = "rlrun_format"
OWN_FORMAT = 1

OTHER_TASK = "It seems to be for another task: check the environment, its env.kwargs and its env.wrappers."


@dataclass
class Recording:
    """Every array has one row a step. None or nothing stands for what the file does not say."""

    layout: str
    observations: Parts
    actions: np.ndarray
    rewards: np.ndarray | None = None
    next_observations: Parts = field(default_factory=dict)
    # True where the observations and masks have one more row for each episode, its final one.
    finals: bool = False
    terminals: np.ndarray | None = None
    timeouts: np.ndarray | None = None
    lost_lives: np.ndarray | None = None
    action_repeat: int | None = None
    # Each episode's last row, where the layout marks episodes apart from the two flags.
    ends: np.ndarray | None = None
    # One for each episode that ran to its end.
    returns: np.ndarray | None = None
    # False where the rows are one stream, which may stop in the middle of an episode.
    whole_episodes: bool = False
    # "exact" flags need no second look. Both of "gymnasium"'s together mean a termination on the last allowed step.
    # With "dones", `terminals` may flag any kind of end.
    flags: Literal["exact", "gymnasium", "dones", "plain"] = "plain"
    # Action masks that are kept apart from the observations.
    masks: np.ndarray | None = None
    # The shape of each part of the actions. If they have several, `actions` holds them flat and side by side.
    action_parts: dict[str, tuple[int, ...]] = field(default_factory=dict)
    # Low and high, where the file states them.
    action_bounds: tuple[np.ndarray, np.ndarray] | None = None
    # The file's own, for the fields that were read.
    keys: tuple[str, ...] = ()
    # Read or not, once that is known.
    total_episodes: int = 0
    # What was assumed or changed so far.
    repairs: list[str] = field(default_factory=list)

    @property
    def flagged(self) -> np.ndarray:
        """The rows that anything marks as an episode's last."""
        marks = [flags for flags in (self.terminals, self.timeouts, self.ends) if flags is not None]
        return np.any([np.zeros(len(self.actions), bool), *marks], axis=0)


def blocks(array: np.ndarray) -> Iterator[slice]:
    """Rows of about half a megabyte at a time, so that what is worked out from them stays small."""
    rows = max(1, 2**19 // max(1, array[:1].nbytes))
    return (slice(start, start + rows) for start in range(0, len(array), rows))


def keep_rows(array: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`array[kept]`, in the array's own memory."""
    filled = 0
    for block in blocks(array):
        rows = array[block][kept[block]]
        array[filled : filled + len(rows)] = rows
        filled += len(rows)
    return array[:filled]


def split_parts(value: Any, path: str = "") -> Parts:
    """The arrays inside nested dicts and tuples."""
    if not isinstance(value, Mapping | tuple):
        return {path: np.asarray(value)}
    parts: Parts = {}
    for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
        parts |= split_parts(inner, join_path(path, key))
    return parts


def stack_parts(values: Sequence[Any], name: str = "") -> Parts:
    """One stack from single, possibly nested, values."""
    rows = [split_parts(value, name) for value in values]
    return {path: np.stack([row[path] for row in rows]) for path in rows[0]}


def take_rows(parts: Parts, rows: np.ndarray | slice) -> Parts:
    return {path: array[rows] for path, array in parts.items()}


def is_text(array: np.ndarray) -> bool:
    return array.dtype.kind in "US"


def join_path(*names: str | int) -> str:
    return "/".join(filter(None, map(str, names)))


def episode_ends(lengths: np.ndarray) -> np.ndarray:
    """A mask of each episode's last row."""
    ends = np.zeros(lengths.sum(), bool)
    ends[np.cumsum(lengths) - 1] = True
    return ends


def require_finite_rows(values: np.ndarray, lengths: np.ndarray, name: str) -> None:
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
    raise BadInput(f"Its {name} hold {value}, first at {place(row, lengths)}. Remove or mend that episode.")


def place(row: int, lengths: np.ndarray) -> str:
    episode = int(np.searchsorted(np.cumsum(lengths), row, side="right"))
    return f"step {row - lengths[:episode].sum() + 1:,} of episode {episode + 1:,}"


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
