"""Loads demonstrations: finds the data, reads it, repairs it and says what was done."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from rl_runner.demos import convert, minari_datasets
from rl_runner.demos.archive import open_archive
from rl_runner.demos.continuity import do_without_final_observations, keep_rows, replace_reset_states
from rl_runner.demos.demonstrations import Demonstrations
from rl_runner.demos.episodes import Episodes, find_episodes
from rl_runner.demos.layouts import read_layout
from rl_runner.demos.memory import require_memory
from rl_runner.demos.recording import Recording, counted, last_rows
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput, suggest


@dataclass(frozen=True)
class _Source:
    location: str
    recording: Recording
    sha256: Callable[[], str]
    # Set where the source has more episodes than were read.
    total_episodes: int | None = None


def load_demonstrations(
    path: str,
    adapter: Adapter,
    time_limit: int | None,
    *,
    episodes: int | None = None,
    allow_pickle: bool = False,
    need_rewards: bool = False,
    rescale_actions: bool = False,
) -> Demonstrations:
    """The first `episodes` episodes of a file, a Minari folder or a Minari id, or all of them."""
    with _naming(path):
        source = _read(path, episodes, allow_pickle)
        recording = source.recording
        convert.require_same_task(recording, adapter)
        if need_rewards and recording.rewards is None:
            raise BadInput(
                "It has no rewards, and this algorithm learns from them. "
                "Add a 'rewards' array, or use algo=dac, which needs none."
            )
        found = find_episodes(recording, time_limit, episodes)
        lengths = found.lengths
        # The headers cannot show how wide discrete observations become as one-hot rows.
        require_memory(int(lengths.sum()) * sum(leaf.size for leaf in adapter.leaves if leaf.one_hot), 0)
        fell, counting = int(found.terminated.sum()), np.count_nonzero(~found.fragment)
        returns = _returns(recording, found)
        contents = (*_contents(source, found, returns), f"{fell:,} terminated, {counting - fell:,} truncated")
        warnings = [*recording.warnings, *found.warnings]
        later_repairs = [*convert.observation_repairs(recording.observations, adapter), *recording.repairs]
        # Each stored array is let go once it is converted, so that a file is never held twice.
        obs = convert.inner_observations(recording.observations, adapter, lengths, "observations")
        recording.observations = {}
        action, action_repairs = convert.inner_actions(recording.actions, adapter, lengths, rescale_actions)
        if not (rescale_actions or recording.exact_flags):
            warnings += convert.scale_warnings(recording.actions, adapter)
        reward = None if recording.rewards is None else recording.rewards[: len(obs)].astype(np.float32)
        recording.actions, recording.rewards = action, reward
        ended = last_rows(lengths)
        terminated = ended & np.repeat(found.terminated, lengths)
        repairs = [*found.repairs, *action_repairs]
        if found.gaps is not None:
            ended |= found.gaps
        if recording.final_observations is not None:
            next_obs = np.roll(obs, -1, axis=0)
            finals, ones = recording.final_observations, np.ones_like(lengths)
            next_obs[ended] = convert.inner_observations(finals, adapter, ones, "final observations")
        elif recording.next_observations is not None and found.has_final_observations:
            next_obs = convert.inner_observations(recording.next_observations, adapter, lengths, "next observations")
            if not (recording.exact_flags or recording.whole_episodes):
                repairs += replace_reset_states(obs, next_obs, ended, terminated)
        else:
            next_obs, kept, ended = do_without_final_observations(obs, ended, terminated, repairs)
            obs, action, next_obs, terminated, ended = (
                keep_rows(array, kept) for array in (obs, action, next_obs, terminated, ended)
            )
            reward = None if reward is None else keep_rows(reward, kept)
        return Demonstrations(
            obs=obs,
            action=action,
            reward=reward,
            next_obs=next_obs,
            terminated=terminated,
            ended=ended,
            sha256=source.sha256(),
            location=source.location,
            contents=contents,
            repairs=(*repairs, *later_repairs),
            warnings=tuple(warnings),
            returns=returns if found.gaps is None else None,
        )


def describe_demonstrations(path: str, *, episodes: int | None, allow_pickle: bool) -> list[str]:
    """As much of the summary as can be known without an environment."""
    with _naming(path):
        source = _read(path, episodes, allow_pickle)
        found = find_episodes(source.recording, None, episodes)
        contents = _contents(source, found, _returns(source.recording, found))
    recording = source.recording
    notes = [*(f"repair: {repair}" for repair in recording.repairs), *(f"warning: {w}" for w in recording.warnings)]
    lines = (*contents, convert.describe_shapes(recording), *notes)
    return [f"demonstrations: {source.location}", *(f"  {line}" for line in lines)]


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"Cannot use the demonstrations in {path}. {error}") from error
    except OSError as error:
        raise BadInput(
            f"Cannot read the demonstrations in {path}: {error.strerror or error}. Check the path and its permissions."
        ) from error


def _read(text: str, episodes: int | None, allow_pickle: bool) -> _Source:
    if episodes is not None and episodes < 1:
        raise BadInput(f"demos.episodes is {episodes}. Set it to 1 or more, or to null for all.")
    # Path.expanduser raises on an unknown "~name", which may well be a file's name.
    path = Path(os.path.expanduser(text)).resolve()  # noqa: PTH111
    location = str(path)
    if not path.exists():
        if not minari_datasets.is_dataset_id(text):
            neighbours = [other.name for other in path.parent.glob("*")]
            raise BadInput(f"There is no file {path}.{suggest(path.name, neighbours) or ' Check the path.'}")
        path, location = minari_datasets.folder_of_id(text), text
    if folder := minari_datasets.data_folder(path):
        recording, total = minari_datasets.read_dataset(folder, episodes, allow_pickle)
        return _Source(location, recording, partial(minari_datasets.hash_dataset, folder), total)
    if not path.is_file():
        raise BadInput(
            "It is neither a file nor a Minari dataset's folder, which holds data/metadata.json. "
            "Name an npz or HDF5 file, or such a folder."
        )
    with open_archive(path, allow_pickle) as archive:
        return _Source(location, read_layout(archive), partial(_hash_file, path))


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _returns(recording: Recording, found: Episodes) -> np.ndarray | None:
    if recording.rewards is None:
        return None
    rewards = recording.rewards[: found.lengths.sum()]
    convert.require_finite(rewards, found.lengths, "rewards")
    return np.add.reduceat(rewards, np.cumsum(found.lengths) - found.lengths, dtype=np.float64)[~found.fragment]


def _contents(source: _Source, found: Episodes, summed: np.ndarray | None) -> tuple[str, ...]:
    recording = source.recording
    taken, steps = np.count_nonzero(~found.fragment), int(found.lengths.sum())
    if summed is not None:
        returns = f"mean return {summed.mean():.1f}"
    elif recording.returns is not None and len(recording.returns) >= taken:
        returns = f"mean return {recording.returns[:taken].mean():.1f} (as stored; no rewards)"
    else:
        returns = "no rewards"
    total = source.total_episodes or found.available
    share = f" (the first of {total:,})" if taken < total else ""
    return (
        f"layout: {recording.layout}",
        f"{counted(taken, 'episode')}{share}, {counted(steps, 'step')}, {returns}",
    )
