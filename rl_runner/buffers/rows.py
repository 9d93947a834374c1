"""Transitions as rows of one float32 table, the form shared by replay and demonstrations."""

import math
from dataclasses import dataclass

import numpy as np

from rl_runner.config.tree import Config
from rl_runner.demos.demonstrations import Demonstrations
from rl_runner.envs.spaces import Adapter


class Layout:
    """The columns: observation, action, reward, next observation, terminated, and ended for any cause.

    If `packed`, each frame of an image takes one column, with its place among the stored frames. What a network
    with memory has `recalled` is stored with the action.
    """

    def __init__(self, adapter: Adapter, packed: bool = False, recalled: int = 0) -> None:
        obs_dim = adapter.obs_dim - packed * sum(leaf.size - leaf.frames for leaf in adapter.images)
        action_width = adapter.action_width + recalled
        self.sizes = [obs_dim, action_width, 1, obs_dim, 1, 1]
        self.width = sum(self.sizes)
        self.obs = slice(0, obs_dim)
        self.action = slice(obs_dim, obs_dim + action_width)
        self.recalled, self.reward = slice(self.action.stop - recalled, self.action.stop), self.action.stop
        self.next_obs = slice(self.reward + 1, self.width - 2)
        self.terminated, self.ended = self.width - 2, self.width - 1

    def is_absorbing(self, table: np.ndarray) -> np.ndarray:
        return np.asarray(table[:, self.obs.stop - 1] == 1)


def planned_rows(config: Config, adapter: Adapter) -> int:
    """The most rows of its own that a run will hold. A step into an absorbing state adds two."""
    steps = max(config["total_steps"] - offline_steps(config), 0)
    steps += config["env"]["count"] - 1  # the last round may pass the end
    return int(min(config["buffer"]["capacity"], steps * (1 + adapter.absorbing)))


def offline_steps(config: Config) -> float:
    steps = config["algo"]["offline_steps"]
    return math.inf if steps == "all" else steps


def row_bytes(adapter: Adapter) -> int:
    """In replay, where a step adds one frame of each image."""
    frames = sum(leaf.size // leaf.frames * (1 if leaf.in_bytes else 4) for leaf in adapter.images)
    return 4 * Layout(adapter, packed=True).width + frames


@dataclass(frozen=True)
class Rows:
    table: np.ndarray
    weights: np.ndarray  # of each row in the discriminator's loss
    returns: np.ndarray | None = None  # of the whole episodes


def with_absorbing_states(table: np.ndarray, layout: Layout) -> np.ndarray:
    """Each termination leads to the absorbing state, then to one absorbing-to-absorbing row (Kostrikov et al.)."""
    if not table[:, layout.terminated].any():
        return table
    absorbing = np.zeros(layout.sizes[0], np.float32)
    absorbing[-1] = 1
    loop = np.zeros(layout.width, np.float32)
    loop[layout.obs], loop[layout.next_obs], loop[layout.ended] = absorbing, absorbing, 1
    terminal = np.flatnonzero(table[:, layout.terminated])
    table = table.copy()
    table[terminal, layout.next_obs] = absorbing
    table[terminal, layout.terminated] = table[terminal, layout.ended] = 0
    return np.insert(table, terminal + 1, loop, axis=0)


def demonstration_rows(demos: Demonstrations, adapter: Adapter, subsample: int, rng: np.random.Generator) -> Rows:
    layout = Layout(adapter)
    reward = np.zeros(len(demos.obs)) if demos.reward is None else demos.reward
    columns = demos.obs, demos.action, reward, demos.next_obs, demos.terminated, demos.ended
    table = np.hstack([column.reshape(len(column), -1) for column in columns], dtype=np.float32)
    if adapter.absorbing:
        table = with_absorbing_states(table, layout)
    if subsample == 1:
        return Rows(table, np.ones(len(table), np.float32), demos.returns)

    loops = layout.is_absorbing(table) if adapter.absorbing else np.zeros(len(table), bool)
    keep, start = loops.copy(), 0
    for stop in np.flatnonzero(table[:, layout.ended]) + 1:
        keep[start + rng.integers(subsample) : stop : subsample] = True
        start = int(stop)
    if not keep.any():
        keep[rng.integers(len(keep))] = True
    table = table[keep]
    table[:, layout.ended] = 1  # the rows left are no longer consecutive
    return Rows(table, np.where(loops[keep], 1 / subsample, 1).astype(np.float32), demos.returns)


def lengthened(array: np.ndarray, rows: int) -> np.ndarray:
    """With zeros after its rows, which take no memory until they are written."""
    longer = np.zeros((rows, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
