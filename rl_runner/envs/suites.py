"""What the published protocols of Atari, MinAtar and MiniGrid add to their environments."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rl_runner.envs.actions import bounds_of
from rl_runner.envs.images import Image
from rl_runner.errors import EnvFault, import_extra

LOST_LIFE = "rlrun/lost_life"  # in info: the learner takes the step for a termination, and the episode goes on
_ATARI_SIZE, _MOST_NOOPS = 84, 30
_MINIGRID_CODES = (11, 6, 3)  # how many objects, colours and states there are
_PLANE_ENTRY = np.repeat(np.arange(3), _MINIGRID_CODES)
_PLANE_CODE = np.concatenate([np.arange(count) for count in _MINIGRID_CODES])
WORD_BITS = 16
_MOST_WORDS = 80  # of BabyAI's missions, whose space does not list them


def is_from(env: gymnasium.Env, package: str) -> bool:
    return any(owner.__module__.startswith(f"{package}.") for owner in type(getattr(env, "unwrapped", env)).__mro__)


class Atari(gymnasium.Wrapper):
    """Gymnasium's own restarts the game at a lost life, and ends an episode on a stale frame."""

    def __init__(self, env: gymnasium.Env, sticky: bool, repeat: int, obs_type: str | None) -> None:
        super().__init__(env)
        game: Any = env.unwrapped
        self._ale, self._sticky, self._repeat, self._observe_ram = game.ale, sticky, repeat, obs_type == "ram"
        self._actions, self._cv2 = game._action_set, import_extra("cv2", "env.atari", "atari")
        self._colours = (3,) * (obs_type == "rgb")
        self._screens = np.zeros((2, *self._ale.getScreenDims(), *self._colours), np.uint8)  # two: sprites flicker
        if not self._observe_ram:
            self.observation_space = spaces.Box(0, 255, (_ATARI_SIZE, _ATARI_SIZE, *self._colours), np.uint8)

    def _screen(self, *into: np.ndarray) -> Any:
        return (self._ale.getScreenRGB if self._colours else self._ale.getScreenGrayscale)(*into)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        self._screens[:] = self._screen()
        if not self._sticky:
            self._play(0, int(self.np_random.integers(1, _MOST_NOOPS + 1)))
        return self._observation(), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        ale, lives = self._ale, self._ale.lives()
        reward = self._play(action, self._repeat)
        info = {"lives": ale.lives(), LOST_LIFE: not self._sticky and ale.lives() < lives}
        return self._observation(), reward, ale.game_over(with_truncation=False), ale.game_truncated(), info

    def _play(self, action: int, frames: int) -> float:
        reward = 0.0
        for left in reversed(range(frames)):
            reward += self._ale.act(self._actions[action])
            if self._ale.game_over():
                self._screens[:] = self._screen()
                break
            if left < 2:
                self._screens[0] = self._screens[1]
                self._screen(self._screens[1])
        return reward

    def _observation(self) -> np.ndarray:
        if self._observe_ram:
            return self._ale.getRAM()
        return self._cv2.resize(np.maximum(*self._screens), (_ATARI_SIZE,) * 2, interpolation=self._cv2.INTER_AREA)


class ForgetsHeldAction(gymnasium.Wrapper):
    """MinAtar's sticky action outlives even a seeded reset, so an episode would depend on the one before."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.env.get_wrapper_attr("game").last_action = 0
        return self.env.reset(seed=seed, options=options)


def category_planes(codes: np.ndarray) -> np.ndarray:
    """A MiniGrid's "image", or a stack of them, with a plane for each value of each of its three codes."""
    return (codes[..., _PLANE_ENTRY] == _PLANE_CODE).view(np.uint8)


def word_bits(text: str, words: int) -> np.ndarray:
    """A row of bits for each word, which are its checksum's, so that no vocabulary is needed. Then rows of zeros."""
    sums = [zlib.crc32(word.encode()) for word in text.split()]
    if len(sums) > words:
        raise EnvFault(f"the mission '{text}' has over {words} words. Make it numbers with env.wrappers")
    return (np.array(sums + [0] * (words - len(sums)))[:, None] >> np.arange(WORD_BITS) & 1).astype(np.int8)


def _longest_mission(space: Any) -> int:
    """In words. 0 where there is only one mission, which tells the agent nothing."""
    if type(space).__name__ != "MissionSpace":
        return _MOST_WORDS
    choices = space.ordered_placeholders or []
    wordiest = (max(options, key=lambda option: len(option.split())) for options in choices)
    return len(space.mission_func(*wordiest).split()) if choices else 0


def as_numbers(env: gymnasium.Env, mission: bool | None) -> gymnasium.Env:
    """MiniGrid's "image" holds codes, not colours, and its mission is text. With `None`, one that varies is kept."""
    space: Any = env.observation_space
    is_dict, game = isinstance(space, spaces.Dict), env.get_wrapper_attr
    parts = dict(space) if is_dict else {"image": space}
    changes: dict[str, Callable[[Any], Any]] = {}
    shape = getattr(parts.get("image"), "shape", None)
    if shape in ((game("agent_view_size"),) * 2 + (3,), (game("width"), game("height"), 3)):
        parts["image"] = Image(spaces.Box(0, 1, (*shape[:2], len(_PLANE_CODE)), np.uint8))
        changes["image"] = category_planes
    if "mission" in parts:
        is_text = bounds_of(parts["mission"]) is None
        words = _longest_mission(parts["mission"]) if is_text else None
        if words == 0 or (mission is False and (is_text or changes)):
            del parts["mission"]
        elif words:
            parts["mission"] = spaces.MultiBinary((words, WORD_BITS))
            changes["mission"] = partial(word_bits, words=words)

    def convert(observation: Any) -> Any:
        return {key: changes[key](observation[key]) if key in changes else observation[key] for key in parts}

    if is_dict:
        return gymnasium.wrappers.TransformObservation(env, convert, spaces.Dict(parts))
    return gymnasium.wrappers.TransformObservation(env, category_planes, parts["image"]) if changes else env
