"""Loads demonstrations: finds the data, reads it, repairs it and says what was done."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from rl_runner.demos import minari_datasets
from rl_runner.demos.actions import inner_actions, require_legal
from rl_runner.demos.archive import open_archive
from rl_runner.demos.choices import Choices
from rl_runner.demos.continuity import do_without_final_observations, keep_rows, replace_reset_states
from rl_runner.demos.dataset_env import DatasetEnv
from rl_runner.demos.demonstrations import Demonstrations
from rl_runner.demos.episodes import Episodes, find_episodes
from rl_runner.demos.layouts import read_layout
from rl_runner.demos.observations import Observer, describe_shapes
from rl_runner.demos.recording import Recording, counted, last_rows, require_finite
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
    path: str, adapter: Adapter, time_limit: int | None, choices: Choices, need_rewards: bool = False
) -> Demonstrations:
    """From a file, a Minari folder or a Minari id. What the file shows is filled in among the `choices`."""
    env = choices.env
    with _naming(f"{path} for {env['id']}" if "id" in env else path):
        named = minari_datasets.environment_at(path)
        if named and "id" in env and not choices.settled:
            named.require_stated(env, choices.typed)
        mask_names = (env.get("action_mask", "auto"), "action_mask", "action_masks") if adapter.mask else ()
        source = _read(path, choices, mask_names)
        recording = source.recording
        observer = Observer(recording, adapter, env.get("frame_stack", 1))
        if need_rewards and recording.rewards is None:
            raise BadInput(
                "It has no rewards, and this algorithm learns from them. "
                "Add a 'rewards' array, or use algo=dac, which needs none."
            )
        found = find_episodes(recording, time_limit, choices)
        _require_usable(found, observer, time_limit, named, choices)
        lengths = found.lengths
        fell, counting = int(found.terminated.sum()), np.count_nonzero(~found.fragment)
        returns = _returns(recording, found)
        contents = (*_contents(source, named, found, returns), f"{fell:,} terminated, {counting - fell:,} truncated")
        later_repairs = [*observer.repairs(recording.observations), *recording.repairs]
        # Each stored array is let go once it is converted, so that a file is never held twice.
        obs, masks = observer.observations(recording, lengths), observer.masks(recording)
        recording.observations = {}
        action, action_repairs = inner_actions(recording, adapter, lengths, choices)
        if masks is not None:
            require_legal(recording.actions, masks, adapter, lengths, choices)
        reward = None if recording.rewards is None else recording.rewards[: len(obs)].astype(np.float32)
        recording.actions, recording.rewards = action, reward
        ended = last_rows(lengths)
        terminated = ended & np.repeat(found.terminated, lengths)
        repairs = [*found.repairs, *action_repairs]
        if found.gaps is not None:
            ended |= found.gaps
        if recording.final_observations is not None:
            next_obs = np.roll(obs, -1, axis=0)
            next_obs[ended] = observer.following(recording.final_observations, recording.final_masks, lengths, True)
        elif recording.next_observations is not None and found.has_final_observations and not observer.mask_is_apart:
            next_obs = observer.following(recording.next_observations, None, lengths, False)
            if not (recording.exact_flags or recording.whole_episodes):
                repairs += replace_reset_states(obs, next_obs, ended, terminated)
        else:
            next_obs, kept, ended = do_without_final_observations(obs, ended, terminated, repairs)
            obs, action, next_obs, terminated, ended = (
                keep_rows(array, kept) for array in (obs, action, next_obs, terminated, ended)
            )
            reward = None if reward is None else keep_rows(reward, kept)
        sha256 = source.sha256()
        read_as = {
            "rescale_actions": bool(choices.rescale_actions),
            "zero_rows": choices.zero_rows,
            "ends": choices.ends,
        }
        return Demonstrations(
            obs=obs,
            action=action,
            reward=reward,
            next_obs=next_obs,
            terminated=terminated,
            ended=ended,
            sha256=sha256,
            location=source.location,
            contents=contents,
            repairs=(*repairs, *later_repairs),
            settings={"path": source.location, "sha256": sha256, **read_as},
            returns=returns if found.gaps is None else None,
        )


def describe_demonstrations(path: str, choices: Choices) -> list[str]:
    """As much of the summary as can be known without an environment, which leaves out how episodes ended."""
    with _naming(path):
        source = _read(path, choices, ())
        found = find_episodes(source.recording, None, replace(choices, settled=True))
        contents = _contents(source, minari_datasets.environment_at(path), found, _returns(source.recording, found))
    repairs = [f"repair: {repair}" for repair in source.recording.repairs]
    lines = (*contents, describe_shapes(source.recording), *repairs)
    return [f"demonstrations: {source.location}", *(f"  {line}" for line in lines)]


def _require_usable(
    found: Episodes, observer: Observer, time_limit: int | None, named: DatasetEnv | None, choices: Choices
) -> None:
    if found.gaps is not None:
        if observer.stacks or observer.mask_is_apart:
            lacking, key = (
                ("earlier frames", "frame_stack=1") if observer.stacks else ("next masks", "action_mask=none")
            )
            raise BadInput(
                f"Its rows are not consecutive steps, so their {lacking} are unknown. "
                f"Use the file as it was before it was shuffled or thinned, or set env.{key}."
            )
        return
    # A dataset may have been collected under another limit than the one that it names for evaluation.
    stated = choices.states_limit or (named is not None and named.limit == time_limit)
    if time_limit and (longest := found.lengths.max()) > time_limit and not stated:
        choices.doubt(
            f"Its episodes last up to {longest:,} steps, beyond the task's time limit of {time_limit:,}. Set "
            f"env.max_episode_steps to the limit under which they were recorded, or to {time_limit} to keep the "
            "task's. Check env.action_repeat too: each row must be one of the policy's steps."
        )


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


def _read(text: str, choices: Choices, mask_names: tuple[str, ...]) -> _Source:
    if choices.episodes is not None and choices.episodes < 1:
        raise BadInput(f"demos.episodes is {choices.episodes}. Set it to 1 or more, or to null for all.")
    # Path.expanduser raises on an unknown "~name", which may well be a file's name.
    path = Path(os.path.expanduser(text)).resolve()  # noqa: PTH111
    location = str(path)
    if not path.exists():
        if not minari_datasets.is_dataset_id(text):
            neighbours = [other.name for other in path.parent.glob("*")]
            raise BadInput(f"There is no file {path}.{suggest(path.name, neighbours) or ' Check the path.'}")
        path, location = minari_datasets.folder_of_id(text), text
    if folder := minari_datasets.data_folder(path):
        recording, total = minari_datasets.read_dataset(folder, choices, mask_names)
        return _Source(location, recording, partial(minari_datasets.hash_dataset, folder), total)
    if not path.is_file():
        raise BadInput(
            "It is neither a file nor a Minari dataset's folder, which holds data/metadata.json. "
            "Name an npz or HDF5 file, or such a folder."
        )
    with open_archive(path, choices.allow_pickle) as archive:
        return _Source(location, read_layout(archive, choices, mask_names), partial(_hash_file, path))


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _returns(recording: Recording, found: Episodes) -> np.ndarray | None:
    if recording.rewards is None:
        return None
    rewards = recording.rewards[: found.lengths.sum()]
    require_finite(rewards, found.lengths, "rewards")
    return np.add.reduceat(rewards, np.cumsum(found.lengths) - found.lengths, dtype=np.float64)[~found.fragment]


def _contents(source: _Source, named: DatasetEnv | None, found: Episodes, summed: np.ndarray | None) -> tuple[str, ...]:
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
        *([f"recorded for: {named}"] if named else []),
        f"{counted(taken, 'episode')}{share}, {counted(steps, 'step')}, {returns}",
    )
