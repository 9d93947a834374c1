"""A file's arrays by what they mean, however their keys are spelled."""

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from rl_runner.demos.recording import Parts, Recording, episode_ends, is_text, keep_rows, stack_parts
from rl_runner.errors import BadInput

# These flag every episode's end, time limits included.
_DONE_SPELLINGS = ("dones", "done")

SPELLINGS = {
    "observations": ("observations", "observation", "obs", "states", "state", "obs_B_T_Do"),
    "actions": ("actions", "action", "acs", "acts", "act", "a_B_T_Da"),
    "rewards": ("rewards", "reward", "rews", "rew", "r_B_T"),
    "next_observations": ("next_observations", "next_observation", "next_obs", "next_states", "next_state"),
    "terminals": ("terminals", "terminal", "terminations", "terminated", *_DONE_SPELLINGS),
    "timeouts": ("timeouts", "timeout", "truncations", "truncated"),
    "lost_lives": ("lost_lives",),
    "episode_starts": ("episode_starts", "episode_start"),
    "episode_ends": ("episode_terminals",),
    "episode_returns": ("episode_returns", "ep_rets", "rets"),
    "lengths": ("len_B", "lens", "lengths", "episode_lengths"),
    "indices": ("indices",),
}
PER_STEP = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts", "lost_lives", "masks")


class Fields:
    def __init__(self, names: Collection[str], read: Callable[[list[str]], Parts], mask_names: tuple[str, ...]) -> None:
        """Of the arrays with these `names`, only those that mean something are `read`."""
        self._present = sorted({name.split("/")[0] for name in names})
        # The file's key for each field that it has; of two spellings, the one listed first.
        self.keys = {
            field: next(key for key in spellings if key in self._present)
            for field, spellings in SPELLINGS.items()
            if not set(spellings).isdisjoint(self._present)
        }
        self.require("observations", SPELLINGS["observations"])
        self.require("actions", SPELLINGS["actions"])
        masks = [key for name in mask_names for key in (name, f"infos/{name}", f"info/{name}") if key in names]
        if masks and not any(f"{self.keys['observations']}/{name}" in names for name in mask_names):
            self.keys["masks"] = masks[0]
        self.arrays = read([name for field in self.keys for name in self.names(field, names)])
        self.repairs: list[str] = []
        if single := [name for name, array in self.arrays.items() if not array.ndim]:
            raise BadInput(f"'{single[0]}' is a single value. Store it as an array.")
        if not self.first("actions").size:
            raise BadInput("The file is empty: it holds no steps. Record at least one episode.")

    def __contains__(self, field: str) -> bool:
        return field in self.keys

    def require(self, what: str, keys: tuple[str, ...]) -> None:
        if {*self.keys, *self.keys.values()}.isdisjoint(keys):
            listed = ", ".join(self._present[:30]) + (", ..." if len(self._present) > 30 else "")
            raise BadInput(f"It has no {what}. Keys found: {listed or 'none'}. Add one of: {', '.join(keys)}.")

    def names(self, field: str, among: Collection[str]) -> list[str]:
        """A key names one array, or a group of them such as "observations/goal" and "observations/state"."""
        return [name for name in among if field in self and f"{name}/".startswith(f"{self.keys[field]}/")]

    def first(self, field: str) -> np.ndarray:
        return self.arrays[self.names(field, self.arrays)[0]]

    def require_rows(self, fields: Collection[str], expected: int) -> None:
        for name in (name for field in fields for name in self.names(field, self.arrays)):
            if len(self.arrays[name]) != expected:
                raise BadInput(
                    f"'{name}' has {len(self.arrays[name]):,} rows where the actions call for {expected:,}. "
                    "The file is cut off or was put together wrongly; write it again."
                )

    def parts(self, field: str) -> Parts:
        """As arrays of numbers. A part of an observation may also be text, as MiniGrid's mission is."""
        arrays = unpickled({name: self.arrays.pop(name) for name in self.names(field, self.arrays)})
        for name, array in arrays.items():
            if array.dtype.kind not in "biuf" and not ("observations" in field and "/" in name and is_text(array)):
                raise BadInput(f"'{name}' holds {array.dtype} values. Store numbers there.")
        self.arrays |= arrays
        return {name[len(self.keys[field]) + 1 :]: array for name, array in arrays.items()}

    def vector(self, field: str) -> np.ndarray:
        if set(parts := self.parts(field)) != {""}:
            raise BadInput(f"'{self.keys[field]}' has the parts {', '.join(parts)}. Store it as one array.")
        array = parts[""]
        if math.prod(array.shape[1:]) != 1:
            raise BadInput(f"'{self.keys[field]}' has shape {array.shape}. Store one number a row there.")
        return array.reshape(-1)

    def flags(self, field: str) -> np.ndarray:
        values = self.vector(field)
        if values.dtype == bool:
            return values
        odd = values[(values != 0) & (values != 1)]
        if len(odd):
            raise BadInput(f"'{self.keys[field]}' holds {odd[0]}. Store only 0 and 1, or booleans, there.")
        self.repairs.append(f"read the 0 and 1 in '{self.keys[field]}' as false and true")
        return values.astype(bool)

    def whole_numbers(self, field: str) -> np.ndarray:
        values = self.vector(field)
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int64)
        if (whole != values).any() or (whole < 1).any():
            raise BadInput(f"'{self.keys[field]}' must hold whole numbers above 0. Write the file again.")
        return whole

    def as_steps(self, layout: str, longer: Collection[str] = ()) -> Recording:
        """From one row a step, in all fields but the `longer` ones."""
        parts = self.parts("actions")
        self.require_rows([field for field in PER_STEP if field not in longer], steps := len(self.first("actions")))
        actions = parts[""] if [*parts] == [""] else np.hstack([part.reshape(steps, -1) for part in parts.values()])
        recording = Recording(
            layout,
            self.parts("observations"),
            actions,
            rewards=self.vector("rewards") if "rewards" in self else None,
            next_observations=self.parts("next_observations"),
            terminals=self.flags("terminals") if "terminals" in self else None,
            timeouts=self.flags("timeouts") if "timeouts" in self else None,
            lost_lives=self.flags("lost_lives") if "lost_lives" in self else None,
            masks=self.parts("masks").get(""),
            returns=self.vector("episode_returns") if "episode_returns" in self else None,
            flags="dones" if self.keys.get("terminals") in _DONE_SPELLINGS else "plain",
            keys=tuple(self.keys.values()),
            action_parts={path: part.shape[1:] for path, part in parts.items()},
            repairs=self.repairs,
        )
        if recording.flags == "dones" and recording.terminals is not None and recording.timeouts is not None:
            recording.terminals &= ~recording.timeouts
        return recording

    def as_episodes(self, layout: str, lengths: np.ndarray) -> Recording:
        """From whole episodes end to end. Each may have a final observation and mask, and one flag for all steps."""
        ends, final = episode_ends(lengths), episode_ends(lengths + 1)
        seen = [field for field in ("observations", "masks") if field in self]
        longer = [field for field in seen if {len(array) for array in self.parts(field).values()} == {len(final)}]
        if longer != seen:  # one is of no use without the other
            for name in (name for field in longer for name in self.names(field, list(self.arrays))):
                self.arrays[name] = keep_rows(self.arrays[name], ~final)
        if "terminals" in self and len(self.first("terminals")) == len(lengths):
            self.arrays[self.keys["terminals"]] = ends & np.repeat(self.flags("terminals"), lengths)
        recording = self.as_steps(layout, longer)
        recording.ends, recording.whole_episodes, recording.finals = ends, True, longer == seen
        if recording.finals and (masks := recording.masks) is not None:
            # As in the environment, a last state with no legal action has them all.
            masks[final & ~masks.reshape(len(masks), -1).any(axis=1)] = 1
        return recording


def unpickled(arrays: dict[str, Any]) -> Parts:
    """A pickle may hold one Python object for each row."""
    plain: Parts = {}
    for name, rows in arrays.items():
        try:
            array = np.asarray(rows)
            parts = stack_parts(array.tolist(), name) if array.dtype.hasobject and array.ndim else {name: array}
        except (IndexError, KeyError, ValueError) as error:
            raise BadInput(f"The rows of '{name}' are missing or differ in shape. Give each step the same.") from error
        if not parts:
            raise BadInput(f"The rows of '{name}' are empty. Store numbers there.")
        plain |= parts
    return plain
