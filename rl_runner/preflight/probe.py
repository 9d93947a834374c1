"""Tries an environment for a few steps before a run: its interface, whether it repeats, whether a copy disturbs it."""

import itertools
import pickle
import time
from contextlib import chdir, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from rl_runner.config.env_ids import env_class
from rl_runner.config.tree import Config
from rl_runner.envs.carried import Carried, generator_state, generators_in, users_layers
from rl_runner.envs.layers import time_limit
from rl_runner.envs.player import players_for_evaluation
from rl_runner.envs.recipe import Recipe
from rl_runner.envs.simulator import OneLane
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput, EnvFault
from rl_runner.preflight import pitfalls
from rl_runner.preflight.random_play import (
    MOST_STEPS,
    SECONDS,
    Played,
    fault_within,
    random_action,
    random_steps,
    seeded_globals,
)
from rl_runner.preflight.settle import Ranges, choices
from rl_runner.training.task import Task, native_lanes

_MOST_AT_ONCE, _QUICK_TO_MAKE = 16, 1.0  # evaluation's copies, and the seconds that the first may take
_MOST_BYTES_AT_ONCE, _LANES_TO_WEIGH = 200_000_000, 64
# Pairs of trials, with and without a copy, that must all differ alike. Chance can make a few do so.
_FEWEST_PAIRS, _MOST_PAIRS, _SECONDS_FOR_PAIRS = 4, 12, 10.0


@dataclass
class Findings:
    adapter: Adapter
    time_limit: int | None
    choices: Config  # see `settle`
    rows: np.ndarray  # for each step: both observations, the reward, and whether it ended an episode
    error: str | None  # what the environment raised
    lane_bytes: int = 0  # the memory that one more takes
    repeats: bool = True

    @property
    def warnings(self) -> list[str]:
        advice = "Draw its random numbers from self.np_random, after super().reset(seed=seed)."
        warning = f"The environment does not repeat itself from a seed, so neither will this run. {advice}"
        return [] if self.repeats else [warning]


def probe(config: Config) -> Findings:
    for pitfall in () if config["settled"] else pitfalls.in_config(config):
        raise BadInput(pitfall)
    if config["eval"]["on"] == "training_env" and config["env"]["count"] != native_lanes(config):
        raise BadInput(
            "eval.on=training_env is for an environment that exists once, and env.count makes copies. Drop one."
        )
    apart = config["env"]["parallel"] and config["eval"]["on"] == "process"
    if config["env"]["count"] > 1 and not apart and native_lanes(config) == 1:  # copies share a process
        config = config | {"eval": config["eval"] | {"on": "copy", "episodes": 1}}
    first = _trial(config)
    if first.error:  # the run will meet it too, and keep the traceback
        return first
    if batched := first.choices["env.vector"] == "auto":
        first.lane_bytes = Recipe.of(config).look(_try_batch, config)
    elif native_lanes(config) > 1:  # only the trial shows a mask, under which it trains on copies
        return probe(config | {"env": config["env"] | {"vector": "copies"}})
    steps, copies = len(first.rows), config["eval"]["on"] != "training_env" and config["eval"]["episodes"] > 0
    copy_after = int(np.append(first.rows[:-1, -1], 1).argmax()) // 2 + 1 if copies else None  # in mid-episode
    plain, beside, deadline = [first.rows], list[np.ndarray](), time.monotonic() + _SECONDS_FOR_PAIRS
    while len(beside) < _FEWEST_PAIRS or (len(beside) < _MOST_PAIRS and time.monotonic() < deadline):
        other = _again(config, steps, copy_after)
        first.lane_bytes = first.lane_bytes if batched else other.lane_bytes
        if other.lane_bytes > _MOST_BYTES_AT_ONCE / _MOST_AT_ONCE and first.choices["eval.at_once"] != "batch":
            first.choices["eval.at_once"] = 1
        if other.error and copies:
            raise _disturbed(config, f"training's instance raised {other.error}")
        if not beside and np.array_equal(other.rows, first.rows):
            return first
        alone = _again(config, steps, None) if copies else other
        plain.append(alone.rows)
        beside.append(other.rows)
        if alone.error or not copies or not _set_apart(plain, beside):
            first.repeats = False
            return first
    raise _disturbed(config, "training's episode went on differently, as if the two shared one simulator")


def _again(config: Config, steps: int, copy_after: int | None) -> Findings:
    try:
        return _trial(config, steps, copy_after)
    except BadInput as error:
        advice = _other_places(config) if copy_after else "Let its close() release what it holds."
        raise BadInput(f"A second instance of the environment failed. {error}\n{advice}") from error


def _disturbed(config: Config, effect: str) -> BadInput:
    return BadInput(
        f"Evaluating on a copy of {config['env']['id']} would disturb training: after a copy was used and closed, "
        f"{effect}.\n{_other_places(config)}"
    )


def _other_places(config: Config) -> str:
    if config["env"]["count"] > native_lanes(config):
        return "Set env.parallel=true and eval.on=process, so that each copy has a process."
    process = "eval.on=process to evaluate in another process, " * (config["eval"]["on"] == "copy")
    return f"Set {process}eval.on=training_env to evaluate between training episodes, or eval.episodes=0 for none."


def _set_apart(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    """Whether some value differs between two groups of trials by much more than within them."""
    a, b = np.array(first), np.array(second)
    gap = np.maximum(a.min(0) - b.max(0), b.min(0) - a.max(0))
    return bool((gap > 2 * (np.ptp(a, axis=0) + np.ptp(b, axis=0))).any())


def _trial(config: Config, steps: int | None = None, copy_after: int | None = None) -> Findings:
    return Recipe.of(config).look(_play, config, steps, copy_after)


def _play(config: Config, steps: int | None, copy_after: int | None) -> Findings:
    env_class(config["env"]["id"])  # which may import torch
    began, is_first = time.monotonic(), steps is None
    with chdir(Path.cwd()), seeded_globals() as have_been_drawn_from, closing(Task(config)) as task:
        # Evaluation may use several instances if an episode has no past. No trial could show that of a user's class.
        side_by_side = is_first and time.monotonic() - began < _QUICK_TO_MAKE and not users_layers(task.env)
        rows, error, played, ranges, copy_bytes = [], None, list[Played](), Ranges(), None
        own_startup = have_been_drawn_from() and config["env"]["count"] > 1
        generators = generators_in(task.env) if is_first and not config["settled"] else []
        try:
            for step in itertools.islice(random_steps(task.stepper, task.adapter, to_the_end=is_first), steps):
                rows.append(_as_row(step, task.adapter))
                ranges.add(step.next_obs)
                played.append(step if task.goals else step._replace(obs=None, next_obs=None))
                if len(rows) == copy_after:
                    copy_bytes = _use_a_copy(config, task)
            if generators or side_by_side:  # the same steps again leave a generator as it is, if their seeds reach it
                left = pickle.dumps([*map(generator_state, generators)])
                again = itertools.islice(random_steps(task.stepper, task.adapter), len(rows))
                side_by_side &= np.array_equal(rows, [_as_row(step, task.adapter) for step in again])
                own_startup |= pickle.dumps([*map(generator_state, generators)]) != left
            if is_first and not config["settled"]:
                for pitfall in pitfalls.in_task(config, task):
                    raise BadInput(pitfall)
            task.stepper.reset(0)  # a lost connection may show only here
            if task.goals and config["env"]["check_goals"]:
                task.goals.audit.check(*(np.array(column) for column in list(zip(*played, strict=True))[:4]))
        except BadInput:
            raise
        except (Exception, SystemExit) as raised:
            error = f"{type(raised).__name__}: {raised}"
            # Once a copy has been at work, the fault may be its doing.
            if copy_bytes is None and (fault := raised if isinstance(raised, EnvFault) else fault_within(task.env)):
                raise fault from None
        found = choices(config, task, ranges, [step.info for step in played], own_startup)
        only_batched = found["env.vector"] == "auto" and isinstance(task.env.unwrapped, OneLane)
        in_batch = only_batched and config["eval"]["on"] != "process"
        found["eval.at_once"] = "batch" if in_batch else _MOST_AT_ONCE if side_by_side else 1
        deadline = time.monotonic() + SECONDS
        may_tamper = is_first and not (error or config["settled"] or config["eval"]["on"] == "training_env")  # a robot?
        found["env.clears_on_seed"] = may_tamper and Carried(task.env).clears_on_seed(deadline)
        return Findings(task.adapter, time_limit(task.env), found, np.array(rows), error, copy_bytes or 0)


def _try_batch(config: Config) -> int:
    """Until an episode has ended and the next begun. Gives a pool's memory for each lane, which no fixed cost hides."""
    is_pool, before = config["env"]["id"].startswith("envpool/"), psutil.Process().memory_info().rss
    lanes = min(max(2, config["env"]["count"] // 16), _LANES_TO_WEIGH) if is_pool else 2
    config = config | {"env": config["env"] | {"count": lanes}}
    with chdir(Path.cwd()), seeded_globals(), closing(Task(config, lanes)) as task:
        envs, rng, deadline = task.open_envs(), np.random.default_rng(0), time.monotonic() + SECONDS
        for _ in range(MOST_STEPS):
            over = envs.over and len(envs.obs)
            envs.begin()
            envs.step(np.reshape(task.adapter.random_action(rng, envs.obs), (envs.count, -1)))
            if over or time.monotonic() > deadline:
                break
        return max(psutil.Process().memory_info().rss - before, 0) // lanes if is_pool else 0


def _as_row(step: Played, adapter: Adapter) -> np.ndarray:
    return np.concatenate([_brief(step.obs, adapter), _brief(step.next_obs, adapter), [step.reward, step.ended]])


def _use_a_copy(config: Config, task: Task) -> int:
    """As an evaluation would. Returns the memory that it took."""
    with seeded_globals(), task.stepper.spaces_left_alone(), chdir(task.made_in):
        try:
            before = psutil.Process().memory_info().rss
            with players_for_evaluation(task.recipe, task.adapter) as (player,):
                player.act(random_action(task.adapter, np.random.default_rng(1), player.begin(1000).flat))
                player.begin(1001)
                return max(psutil.Process().memory_info().rss - before, 0)
        except (BadInput, EnvFault):
            raise
        except Exception as error:
            raise BadInput(f"Beside the first, it raised {type(error).__name__}: {error}.") from error


def _brief(obs: np.ndarray, adapter: Adapter) -> np.ndarray:
    """With each image's rows summed."""
    sums = [obs[leaf.columns].reshape(leaf.planes).sum((0, 2)) for leaf in adapter.images]
    return np.concatenate([obs[: adapter.images[0].offset], *sums]) if sums else obs
