"""Loads demonstrations: reads the data, repairs it and says what was done."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from rl_runner.demos.actions import arrange_parts, inner_actions, require_legal
from rl_runner.demos.choices import Choices
from rl_runner.demos.continuity import do_without_final_observations, replace_reset_states
from rl_runner.demos.dataset_env import DatasetEnv
from rl_runner.demos.demonstrations import Demonstrations
from rl_runner.demos.episodes import Episodes, find_episodes
from rl_runner.demos.observations import Observer, describe_shapes
from rl_runner.demos.recording import Parts, Recording, counted, episode_ends, keep_rows, require_finite_rows
from rl_runner.demos.source import Source
from rl_runner.envs.make import opened_env
from rl_runner.envs.masks import MASK_NAMES
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput, naming_os_errors


def load_demonstrations(
    path: str, adapter: Adapter, time_limit: int | None, choices: Choices, need_rewards: bool = False
) -> Demonstrations:
    """From a file, a Minari folder or a Minari id. What the file shows is filled in among the `choices`."""
    env = choices.env
    with _naming(f"{path} for {env['id']}" if "id" in env else path):
        source = Source(path)
        if source.env and "id" in env and not choices.settled:
            source.env.require_stated(env, choices.typed)
        recording = source.read(choices, (env.get("action_mask", "auto"), *MASK_NAMES) if adapter.mask else ())
        arrange_parts(recording, adapter)
        observer = Observer(recording, adapter, env.get("frame_stack", 1))
        if need_rewards and recording.rewards is None:
            raise BadInput(
                "It has no rewards, and this algorithm learns from them. "
                "Add a 'rewards' array, or use algo=dac, which needs none."
            )
        if need_rewards and (held := recording.action_repeat) and held != env.get("action_repeat", held):
            choices.doubt(f"Its steps are those of env.action_repeat={held}. Set that, or record it with the run's.")
        found = find_episodes(recording, time_limit, choices)
        _require_usable(found, observer, time_limit, source.env, choices)
        returns = _returns(recording, found)
        rows: dict[str, Any] = {"reward": None} | _transitions(recording, found, observer, adapter, choices)
        lost, sha256 = rows.pop("lost_lives", None), source.sha256()
        if env.get("atari") in ("classic", "100k") and (need_rewards or adapter.absorbing):
            _stop_at_lost_lives(rows, lost, choices)
    fell, counting = found.terminated.sum(), np.count_nonzero(~found.fragment)
    read_as = {"rescale_actions": bool(choices.rescale_actions), "zero_rows": choices.zero_rows, "ends": choices.ends}
    return Demonstrations(
        **rows,
        contents=(*_contents(source, recording, found, returns), f"{fell:,} terminated, {counting - fell:,} truncated"),
        repairs=tuple(recording.repairs),
        settings={"path": source.location, "sha256": sha256, **read_as},
        returns=returns if found.gaps is None else None,
    )


def describe_demonstrations(path: str, choices: Choices) -> list[str]:
    """As much of the summary as can be known without an environment, which leaves out how episodes ended."""
    with _naming(path):
        source = Source(path)
        recording = source.read(choices)
        repairs = [f"repair: {repair}" for repair in recording.repairs]
        found = find_episodes(recording, None, replace(choices, settled=True))
        lines = (*_contents(source, recording, found, _returns(recording, found)), describe_shapes(recording), *repairs)
    return [f"demonstrations: {source.location}", *(f"  {line}" for line in lines)]


def _transitions(
    recording: Recording, found: Episodes, observer: Observer, adapter: Adapter, choices: Choices
) -> Parts:
    """Each stored array is let go once it is converted, so that a file is never held twice."""
    lengths = found.lengths
    obs = observer.observations(recording, lengths + recording.finals)
    recording.observations = {}
    action = inner_actions(recording, adapter, lengths, choices)
    steps = ~episode_ends(lengths + 1) if recording.finals else np.ones(len(obs), bool)
    if adapter.mask is not None:
        require_legal(recording.actions, obs[steps, adapter.mask.columns], adapter, lengths, choices)
    recording.actions, ended = action, episode_ends(lengths)
    terminated = ended & np.repeat(found.terminated, lengths)
    if found.gaps is not None:
        ended |= found.gaps
    rows = {"obs": obs, "action": action, "terminated": terminated, "ended": ended}
    if recording.lost_lives is not None:
        rows["lost_lives"] = recording.lost_lives[: len(action)]
    if recording.rewards is not None:
        rows["reward"] = recording.rewards = recording.rewards[: len(action)].astype(np.float32)
    if recording.finals:
        return rows | {"next_obs": keep_rows(obs.copy(), np.roll(steps, 1)), "obs": keep_rows(obs, steps)}
    if not recording.next_observations or observer.mask_is_apart:
        return do_without_final_observations(rows, recording.repairs)
    next_obs = observer.following(recording.next_observations, lengths)
    if not (recording.flags == "exact" or recording.whole_episodes):
        recording.repairs += replace_reset_states(obs, next_obs, ended, terminated)
    return rows | {"next_obs": next_obs}


def _stop_at_lost_lives(rows: Parts, lost: np.ndarray | None, choices: Choices) -> None:
    """As the agent's own rows do."""
    if lost is not None:
        rows |= {name: rows[name] | lost for name in ("terminated", "ended")}
        return
    with opened_env(choices.env, training=False) as game:
        if game.get_wrapper_attr("ale").lives():  # Pong, for one, has none
            choices.doubt(
                "It does not show where lives were lost, which ends the agent's own returns under this env.atari. "
                "Record it again, flag those steps in 'lost_lives', or set env.atari=sticky."
            )


def _require_usable(
    found: Episodes, observer: Observer, time_limit: int | None, named: DatasetEnv | None, choices: Choices
) -> None:
    if found.gaps is not None:
        if observer.unstacked or observer.mask_is_apart:
            lacking, key = (
                ("earlier frames", "frame_stack=1") if observer.unstacked else ("next masks", "action_mask=none")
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
    with naming_os_errors(f"read the demonstrations in {path}", "Check the path and its permissions."):
        try:
            yield
        except BadInput as error:
            raise BadInput(f"Cannot use the demonstrations in {path}. {error}") from error


def _returns(recording: Recording, found: Episodes) -> np.ndarray | None:
    if recording.rewards is None:
        return None
    rewards = recording.rewards[: found.lengths.sum()]
    require_finite_rows(rewards, found.lengths, "rewards")
    return np.add.reduceat(rewards, np.cumsum(found.lengths) - found.lengths, dtype=np.float64)[~found.fragment]


def _contents(source: Source, recording: Recording, found: Episodes, summed: np.ndarray | None) -> tuple[str, ...]:
    taken, steps = np.count_nonzero(~found.fragment), int(found.lengths.sum())
    if summed is not None:
        returns = f"mean return {summed.mean():.1f}"
    elif recording.returns is not None and len(recording.returns) >= taken:
        returns = f"mean return {recording.returns[:taken].mean():.1f} (as stored; no rewards)"
    else:
        returns = "no rewards"
    share = f" (the first of {recording.total_episodes:,})" if taken < recording.total_episodes else ""
    return (
        f"layout: {recording.layout}",
        *([f"recorded for: {source.env}"] if source.env else []),
        f"{counted(taken, 'episode')}{share}, {counted(steps, 'step')}, {returns}",
    )
