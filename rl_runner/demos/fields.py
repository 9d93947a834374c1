"""An archive's arrays by what they mean, however their keys are spelled."""

from __future__ import annotations

import math

import numpy as np

from rl_runner.demos.archive import Archive, Entry
from rl_runner.demos.recording import Parts, is_text, join_path, stack_parts
from rl_runner.errors import BadInput

# These flag every episode's end, time limits included.
DONE_SPELLINGS = ("dones", "done")

SPELLINGS = {
    "observations": ("observations", "observation", "obs", "states", "state", "obs_B_T_Do"),
    "actions": ("actions", "action", "acs", "acts", "act", "a_B_T_Da"),
    "rewards": ("rewards", "reward", "rews", "rew", "r_B_T"),
    "next_observations": ("next_observations", "next_observation", "next_obs", "next_states", "next_state"),
    "terminals": ("terminals", "terminal", "terminations", "terminated", *DONE_SPELLINGS),
    "timeouts": ("timeouts", "timeout", "truncations", "truncated"),
    "episode_starts": ("episode_starts", "episode_start"),
    "episode_ends": ("episode_terminals",),
    "episode_returns": ("episode_returns", "ep_rets", "rets"),
    "lengths": ("len_B", "lens", "lengths", "episode_lengths"),
    "indices": ("indices",),
}


class Fields:
    def __init__(self, archive: Archive, mask_names: tuple[str, ...]) -> None:
        self.archive = archive
        present = archive.top_keys()
        # The file's key for each field that it has; of two spellings, the one listed first.
        self.keys = {
            field: next(key for key in spellings if key in present)
            for field, spellings in SPELLINGS.items()
            if not set(spellings).isdisjoint(present)
        }
        self.repairs: list[str] = []
        for field in ("observations", "actions"):
            if field not in self:
                raise self.missing(field, SPELLINGS[field])
        masks = [
            key for name in mask_names for key in (name, f"infos/{name}", f"info/{name}") if key in archive.entries
        ]
        if masks and archive.group(self.keys["observations"]).keys().isdisjoint(mask_names):
            self.keys["masks"] = masks[0]
        archive.check_headers(self.keys.values())
        if 0 in self.header("actions").shape:
            raise BadInput("The file is empty: it holds no steps. Record at least one episode.")

    def __contains__(self, field: str) -> bool:
        return field in self.keys

    def missing(self, what: str, spellings: tuple[str, ...]) -> BadInput:
        found = self.archive.top_keys()
        listed = ", ".join(found[:30]) + (", ..." if len(found) > 30 else "")
        return BadInput(f"It has no {what}. Keys found: {listed or 'none'}. Add one of: {', '.join(spellings)}.")

    def header(self, field: str) -> Entry:
        return next(iter(self.archive.group(self.keys[field]).values()))

    def parts(self, field: str) -> Parts:
        return self.archive.read(self.keys[field])

    def numbers(self, field: str, parts: Parts) -> Parts:
        """Rows of a field as arrays of numbers; a pickle may hold one Python object for each row."""
        key = self.keys.get(field, field)
        if "" in parts and parts[""].dtype.hasobject and len(parts[""]):
            try:
                parts = stack_parts(parts[""].tolist())
            except (KeyError, ValueError) as error:
                raise BadInput(f"The rows of '{key}' differ in shape. Give every step the same.") from error
        if not parts:
            raise BadInput(f"The rows of '{key}' are empty. Store numbers there.")
        for path, array in parts.items():
            # A part of an observation may be text, as MiniGrid's mission is.
            if path and field.endswith("observations") and (is_text(array) or all(type(x) is str for x in array.flat)):
                parts[path] = array if is_text(array) else array.astype(str)
            elif array.dtype.kind not in "biuf":
                raise BadInput(f"'{join_path(key, path)}' holds {array.dtype} values. Store numbers there.")
        return parts

    def array(self, field: str, parts: Parts) -> np.ndarray:
        if set(parts) != {""}:
            raise BadInput(f"'{self.keys[field]}' has the parts {', '.join(parts)}. Store it as one array.")
        return parts[""]

    def vector(self, field: str, parts: Parts | None = None) -> np.ndarray:
        """A field with one number a row: the file's, or the rows given."""
        array = self.array(field, self.numbers(field, self.parts(field) if parts is None else parts))
        if math.prod(array.shape[1:]) != 1:
            raise BadInput(f"'{self.keys[field]}' has shape {array.shape}. Store one number a row there.")
        return array.reshape(-1)

    def flags(self, field: str, parts: Parts | None = None) -> np.ndarray:
        values = self.vector(field, parts)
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
