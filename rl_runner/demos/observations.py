"""Turns a recording's observations into what the run's environment would have shown, in the adapter's inner form."""

from typing import Any

import numpy as np

from rl_runner.demos.archive import require_fit
from rl_runner.demos.recording import OTHER_TASK, Parts, Recording, is_text, join_path, require_finite_rows, take_rows
from rl_runner.envs.masks import MASK_KEY
from rl_runner.envs.spaces import Adapter, Leaf, same_layout
from rl_runner.envs.suites import WORD_BITS, category_planes, word_bits
from rl_runner.errors import BadInput, EnvFault

_PLANES = category_planes(np.zeros(3)).size
_BESIDE_MASK = "observation"  # where an observation that is no Dict goes, once it has a mask


class Observer:
    """Made only for a recording whose shapes fit the environment's."""

    def __init__(self, recording: Recording, adapter: Adapter, frames: int) -> None:
        self._adapter, self._frames = adapter, frames
        # By their paths in the file.
        self._leaves = {join_path(*leaf.path): leaf for leaf in adapter.leaves}
        self.mask_is_apart = adapter.mask is not None and join_path(*adapter.mask.path) not in recording.observations
        if self.mask_is_apart:
            self._leaves = {path: leaf for path, leaf in self._leaves.items() if leaf is not adapter.mask}
        ours, theirs = ({path.partition("/")[0] for path in paths} for paths in (self._leaves, recording.observations))
        if self.mask_is_apart and ours == {_BESIDE_MASK} and _BESIDE_MASK not in theirs:
            self._leaves = {path.partition("/")[2]: leaf for path, leaf in self._leaves.items()}
        elif theirs == {_BESIDE_MASK, MASK_KEY} and _BESIDE_MASK not in ours:
            self._leaves = {join_path(_BESIDE_MASK, path): leaf for path, leaf in self._leaves.items()}
        self.unstacked = self._fit(recording, recording.observations)
        if recording.next_observations and self._fit(recording, recording.next_observations) != self.unstacked:
            raise BadInput("Its observations and next observations differ in shape. Store them alike.")
        entries = 0 if recording.masks is None else recording.masks[0].size
        if adapter.mask is not None and self.mask_is_apart and entries != adapter.mask.size:
            raise BadInput(
                f"The task has a mask of its {adapter.mask.size} actions, and the file holds none. Store each "
                f"observation's as '{join_path(*adapter.mask.path)}', or set env.action_mask=none."
            )
        self._past: Parts = {}
        self._history = np.zeros((0, frames), int)

    def observations(self, recording: Recording, lengths: np.ndarray) -> np.ndarray:
        """Before `following`, which needs their frames."""
        rows, repairs = int(lengths.sum()), recording.repairs
        stored = _arranged(recording.observations, list(self._leaves))
        # The headers cannot show how much wider than the file these become.
        grown = [leaf for path, leaf in self._leaves.items() if leaf.one_hot or leaf.size > np.size(stored[path][0])]
        require_fit(rows * sum(leaf.size for leaf in grown), 0)
        if unused := sorted(stored.keys() - self._leaves.keys()):
            repairs.append(f"left out parts of the observations that the environment lacks: {', '.join(unused)}")
        if any(stored[path].dtype == np.float64 and leaf.dtype == "float32" for path, leaf in self._leaves.items()):
            repairs.append("read float64 observations as the environment's float32")
        parts = self._as_observed(take_rows(recording.observations, slice(rows)))
        if self.unstacked:
            repairs.append(f"stacked each observation's last {self._frames} frames")
            self._past = {path: parts[path] for path in self.unstacked}
            starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
            self._history = np.maximum(np.arange(rows)[:, None] + np.arange(1 - self._frames, 1), starts[:, None])
        return self._inner(parts, recording.masks, self._history[:, :-1], lengths, "observations")

    def following(self, parts: Parts, lengths: np.ndarray) -> np.ndarray:
        """The observations that the steps led to."""
        parts = self._as_observed(take_rows(parts, slice(lengths.sum())))
        return self._inner(parts, None, self._history[:, 1:], lengths, "next observations")

    def _inner(self, parts: Parts, masks: Any, earlier: np.ndarray, lengths: np.ndarray, name: str) -> np.ndarray:
        for values in parts.values():
            require_finite_rows(values, lengths, name)
        for path, past in self._past.items():
            parts[path] = np.concatenate([past[earlier], parts[path].reshape(-1, 1, *past.shape[1:])], axis=1)
        filled = [(leaf, parts[path]) for path, leaf in self._leaves.items()]
        if self._adapter.mask is not None and self.mask_is_apart:
            filled.append((self._adapter.mask, masks[: lengths.sum()] != 0))
        inner = np.zeros((lengths.sum(), self._adapter.obs_dim), np.float32)
        for leaf, values in filled:
            try:
                inner[:, leaf.columns] = leaf.encode(values)
            except ValueError as error:
                raise BadInput(f"Among its {name}, {error}. {OTHER_TASK}") from error
        return inner

    def _as_observed(self, parts: Parts) -> Parts:
        parts = _arranged(parts, list(self._leaves))
        return {path: _decoded(parts[path], leaf) for path, leaf in self._leaves.items() if path in parts}

    def _fit(self, recording: Recording, parts: Parts) -> list[str]:
        """The paths of which the file holds one frame, where the environment has several."""
        stored = {path: array.shape[1:] for path, array in self._as_observed(take_rows(parts, slice(1))).items()}
        wanted = {path: tuple(leaf.shape) for path, leaf in self._leaves.items()}
        unfit = [path for path in wanted if path not in stored or not same_layout(stored[path], wanted[path])]
        frame = {path: shape[1:] for path, shape in wanted.items() if self._frames > 1 and shape[:1] == (self._frames,)}
        single = [path for path in unfit if path in stored and path in frame and same_layout(stored[path], frame[path])]
        actions = tuple(self._adapter.actions.shape)
        if set(unfit) - set(single) == {"mission"} and "mission" not in stored:
            raise BadInput(
                "It has no missions, and in this task the mission says what to do. Store each observation's as "
                "text, in the part 'mission'."
            )
        if unfit != single or not same_layout(recording.actions.shape[1:], actions):
            raise BadInput(
                f"It has {describe_shapes(recording)}, but the environment has {_shapes_text(wanted, actions)}. "
                f"{OTHER_TASK}"
            )
        return single


def describe_shapes(recording: Recording) -> str:
    shapes = {path: array.shape[1:] for path, array in recording.observations.items()}
    return _shapes_text(shapes, recording.actions.shape[1:])


def _decoded(values: np.ndarray, leaf: Leaf) -> np.ndarray:
    """MiniGrid's missions and codes, as a run's environment shows them."""
    shape = tuple(leaf.shape)
    if is_text(values):
        if len(shape) < 2 or shape[-1] != WORD_BITS:
            raise BadInput(f"Its observations hold text where the environment has numbers. {OTHER_TASK}")
        texts, which = np.unique(values, return_inverse=True)
        try:
            return np.array([word_bits(text, shape[-2]) for text in texts.astype(str)])[which.reshape(values.shape)]
        except (EnvFault, UnicodeDecodeError) as error:
            raise BadInput(f"It has a mission that the task cannot have given. {OTHER_TASK}") from error
    grid = (*shape[-3:-1], 3)
    if len(shape) < 3 or shape[-1] != _PLANES or not (values.shape[-3:] == grid or same_layout(values.shape[1:], grid)):
        return values
    planes = category_planes(values if values.shape[-3:] == grid else values.reshape(-1, *grid))
    if (planes.sum(axis=-1, dtype=np.uint8) != 3).any():
        raise BadInput("Its images hold other values than MiniGrid's codes. Store them as the environment gave them.")
    return planes


def _arranged(parts: Parts, paths: list[str]) -> Parts:
    """A tuple of numbers and an array of them are the same observation, and recorders mix the two up."""
    members = [str(index) for index in range(max(len(paths), len(parts)))]
    if set(parts) == {""} and paths == members and parts[""].shape[1:2] == (len(paths),):
        return {path: parts[""][:, int(path)] for path in paths}
    if paths == [""] and len(parts) == 1:  # robomimic keeps even a plain array under a key
        return {"": next(iter(parts.values()))}
    if paths == [""] and set(parts) == set(members) and all(array.ndim == 1 for array in parts.values()):
        return {"": np.stack([parts[path] for path in members], axis=1)}
    return parts


def _shapes_text(observations: dict[str, tuple[int, ...]], actions: tuple[int, ...]) -> str:
    listed = ", ".join(f"{path} {shape}".strip() for path, shape in observations.items())
    return f"observations of shape {listed} and actions of shape {actions}"
