"""Copies of an ordinary environment, here or spread over processes. Both give the same numbers."""

import copy
import operator
import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, compress
from pathlib import Path
from typing import Any
from zlib import crc32

import gymnasium
import numpy as np

from rl_runner.envs.batch import Envs, Round
from rl_runner.envs.carried import Carried
from rl_runner.envs.child import in_child
from rl_runner.envs.levels import Level, layers_outward, level_of, set_level
from rl_runner.envs.make import close_env, make_env
from rl_runner.envs.recipe import Recipe
from rl_runner.envs.spaces import Adapter
from rl_runner.envs.stepper import step_together, stepper_for
from rl_runner.envs.suites import LOST_LIFE
from rl_runner.errors import RunFailed, StateIntact
from rl_runner.ground.machine import usable_cores
from rl_runner.ground.seeds import derive_seed

Touch = tuple[int, str, str, Any]  # after how many of the episode's steps; "set" or "call"; a name; what it was given
_AS_BYTES = struct.Struct("d").pack


class _Group:
    """The copies in one process, by lane. Each keeps a checksum of its episode's observations and rewards."""

    def __init__(self, envs: dict[int, gymnasium.Env], recipe: Recipe, adapter: Adapter) -> None:
        self._steppers = {lane: stepper_for(env, adapter, recipe, recipe.env["count"]) for lane, env in envs.items()}
        self._checksums, self._carried = dict.fromkeys(envs, 0), {lane: Carried(env) for lane, env in envs.items()}

    def reset(self, lane: int, seed: int) -> tuple[np.ndarray, int, Any]:
        carried = self._carried[lane].snapshot()
        _, obs = self._steppers[lane].reset(seed)
        self._checksums[lane] = crc32(obs.data)
        return obs, self._checksums[lane], carried

    def step(self, lanes: list[int], actions: Any) -> tuple[Any, ...]:
        """Columns, with an entry for each of these lanes."""
        steppers, checksums = [self._steppers[lane] for lane in lanes], self._checksums
        _, rows, rewards, terminated, truncated, infos = step_together(steppers, actions)
        with_rows = map(crc32, rows, map(checksums.__getitem__, lanes))
        sums = list(map(crc32, map(_AS_BYTES, rewards), with_rows))
        checksums.update(zip(lanes, sums, strict=True))
        stopped = [over or info.get(LOST_LIFE, False) for over, info in zip(terminated, infos, strict=True)]
        ended = list(map(operator.or_, terminated, truncated))
        return rows, sums, rewards, stopped, ended, infos, [stepper.success for stepper in steppers]

    def level(self, lane: int, _: None) -> Level:
        return level_of(self._steppers[lane].env)

    def start_from(self, lane: int, level: Level) -> Any:
        set_level(self._steppers[lane].env, level)
        return self._carried[lane].snapshot()

    def touch(self, lane: int, touch: Touch) -> Any:
        (_, verb, name, given), env = touch, self._steppers[lane].env
        found = env.get_wrapper_attr(name)  # so that a mistyped name is an error
        if verb == "set":
            return env.set_wrapper_attr(name, given)
        return found(*given[0], **given[1]) if verb == "call" and callable(found) else found

    def replay(self, lane: int, episode: tuple[int | None, Any, Any, list[Touch]]) -> tuple[Any, int | None, bool]:
        """Returns the last observation, the checksum, and whether the episode has ended."""
        seed, actions, carried, touches = episode

        def touch_after(steps: int) -> None:
            while touches and touches[0][0] <= steps:
                self.touch(lane, touches.pop(0))

        touch_after(-1)
        self._carried[lane].restore(carried)
        try:
            if seed is None:  # none has begun, but `init.from` or a callback may have prepared the first
                return 0, 0, True
            (obs, checksum, _), ended = self.reset(lane, seed), False
            for steps, action in enumerate(actions):
                if ended:
                    return obs, None, True
                touch_after(steps)
                (obs,), (checksum,), _, _, (ended,), *_ = self.step([lane], [action])
        except RunFailed:
            return None, None, True
        finally:
            touch_after(len(actions))
        # The attributes of an environment in a vector's own worker were not saved, though the replay may not show it.
        is_hidden = isinstance(layers_outward(self._steppers[lane].env)[0], gymnasium.vector.AsyncVectorEnv)
        return obs, None if is_hidden else checksum, ended

    def each(self, lanes: Any, arguments: Any, method: str) -> list[Any]:
        return list(map(getattr(self, method), lanes, arguments))


@contextmanager
def _new_group(recipe: Recipe, adapter: Adapter, lanes: list[int], given: dict[int, gymnasium.Env]) -> Iterator[_Group]:
    with ExitStack() as stack:
        envs, folder = dict(given), Path.cwd()
        for lane in lanes[len(given) :]:
            os.chdir(folder)  # which a constructor may have left
            recipe.seed_startup(lane)
            envs[lane] = make_env(recipe.env, training=True)
            stack.callback(close_env, envs[lane])
        yield _Group(envs, recipe, adapter)


class Copies(Envs):
    """They need not pickle: each episode has its own seed, so its actions are enough to re-enter it."""

    _saved = ("over", "episodes", "numbers", "checksums", "logs", "carried", "touches")
    added_state = ("carried", "touches")

    def __init__(self, recipe: Recipe, adapter: Adapter, first: gymnasium.Env) -> None:
        super().__init__(count := recipe.env["count"])
        self._adapter, self._seed, self._seconds = adapter, recipe.seed, recipe.env["timeout_seconds"]
        self._lanes, self._stack, self._may_be_cut = list(range(count)), ExitStack(), bool(recipe.env["stagger"])
        self.obs = np.zeros((count, adapter.obs_dim), np.float32)
        self.episodes = 0  # begun, in all lanes
        self.numbers, self.checksums = [0] * count, [0] * count  # of each lane's latest episode
        self.logs = [bytearray() for _ in range(count)]  # its actions
        self.touches: list[list[Touch]] = [[] for _ in range(count)]  # what callbacks have done to it
        self._workers: dict[range, Any] = {}
        if recipe.env["parallel"]:
            # That evaluation needs a process of its own shows a simulator with one client to a process.
            processes = count if recipe.evaluation["on"] == "process" else min(count, usable_cores())
            for share in np.array_split(self._lanes, processes):
                worker = in_child(_new_group, recipe, adapter, share.tolist(), {}, seconds_to_close=self._seconds)
                self._workers[range(share[0], share[-1] + 1)] = self._stack.enter_context(worker)
        else:
            self._here = self._stack.enter_context(_new_group(recipe, adapter, self._lanes, {0: first}))
        self.start_from({})

    def _ask(self, method: str, lanes: list[int], arguments: Any, *more: Any) -> list[Any]:
        """Each group's answer for its share of `lanes`, which rise. Processes work at the same time."""
        if not self._workers:
            return [getattr(self._here, method)(lanes, arguments, *more)]
        for share, worker in self._workers.items():
            own = slice(*np.searchsorted(lanes, [share.start, share.stop]))
            worker.tell(method, lanes[own], arguments[own], *more)
        answers = []
        for share, worker in self._workers.items():
            try:
                answers.append(worker.answer(self._seconds))
            except RunFailed as error:
                place = f"copy {share[0]}" if len(share) == 1 else f"copies {share[0]} to {share[-1]}"
                raise StateIntact(f"in {place}, {error}") from error
        return answers

    def _each(self, method: str, lanes: list[int], arguments: Any) -> list[Any]:
        return list(chain(*self._ask("each", lanes, arguments, method)))

    def _seed_of(self, number: int) -> int:
        return derive_seed(self._seed, "training", number)

    def begin(self) -> list[int]:
        if lanes := self.over:
            numbers = range(self.episodes + 1, self.episodes + 1 + len(lanes))
            starts = self._each("reset", lanes, [*map(self._seed_of, numbers)])
            self.obs, self.over, self.episodes = self.obs.copy(), [], numbers[-1]
            for lane, number, start in zip(lanes, numbers, starts, strict=True):
                self.obs[lane], self.checksums[lane], self.carried[lane] = start
                if self.touches[lane]:  # what was set stays set
                    latest = {name: value for _, verb, name, value in self.touches[lane] if verb == "set"}
                    self.touches[lane] = [(-1, "set", *pair) for pair in latest.items()]
                self.numbers[lane], self.logs[lane] = number, bytearray()
        return lanes

    def step(self, actions: np.ndarray) -> Round:
        groups = self._ask("step", self._lanes, self._adapter.env_actions(actions))
        columns = [list(chain(*parts)) for parts in zip(*groups, strict=True)] if self._workers else groups[0]
        rows, checksums, reward, terminated, ended, infos, successes = columns
        data, size = actions.tobytes(), 4 * actions.shape[1]
        for start, log in zip(range(0, len(data), size), self.logs, strict=True):
            log += data[start : start + size]
        obs, self.checksums = self.obs, checksums
        self.over = list(compress(self._lanes, ended))
        if self.count == 1:
            self.obs = rows[0][None]
        else:
            self.obs, reward, terminated, ended = map(np.array, (rows, reward, terminated, ended))
        successes = {lane: successes[lane] for lane in self.over} if self.over else {}
        return Round(obs, actions, reward, self.obs, terminated, ended, None, infos, successes)

    def reenter(self) -> list[int]:
        episodes, lost = [], []
        for lane, number in enumerate(self.numbers):
            log = np.frombuffer(bytes(self.logs[lane]), np.float32).reshape(-1, self._adapter.action_width)
            seed, touches = self._seed_of(number) if number else None, copy.deepcopy(self.touches[lane])
            episodes.append((seed, self._adapter.env_actions(log), self.carried[lane], touches))
        for lane, (obs, checksum, ended) in enumerate(self._each("replay", self._lanes, episodes)):
            is_over = lane in self.over
            if checksum == self.checksums[lane] and (ended == is_over or (is_over and self._may_be_cut)):
                self.obs[lane] = obs
            else:
                lost.append(lane)
        self.over = sorted({*self.over, *lost})
        return lost

    def level(self) -> Level:
        return dict(self._each("level", [0], [None])[0])

    def start_from(self, level: Level) -> None:
        self.carried = self._each("start_from", self._lanes, [level] * self.count)  # what each episode begins with

    def _touch(self, verb: str, name: str, given: Any) -> tuple[Any, ...]:
        values = given if verb == "set" and isinstance(given, list | tuple) else [given] * self.count
        steps = [len(log) // (4 * self._adapter.action_width) for log in self.logs]
        touches = [(step, verb, name, copy.deepcopy(value)) for step, value in zip(steps, values, strict=True)]
        results = self._each("touch", self._lanes, copy.deepcopy(touches))
        for earlier, touch in zip(self.touches, touches if verb != "get" else (), strict=False):
            earlier.append(touch)
        return tuple(results)

    def close(self) -> None:
        self._stack.close()
