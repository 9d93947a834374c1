"""What the published protocols of Atari, MinAtar and MiniGrid add to their environments."""

from __future__ import annotations

import zlib
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rl_runner.envs.images import Image
from rl_runner.errors import EnvFault, import_extra

LOST_LIFE = "rlrun/lost_life"  # in info: the learner takes the step for a termination, and the episode goes on
_ATARI_SIZE, _MOST_NOOPS = 84, 30
_MINIGRID_CODES = (11, 6, 3)  # how many objects, colours and states there are
_PLANE_ENTRY = np.repeat(np.arange(3), _MINIGRID_CODES)
_PLANE_CODE = np.concatenate([np.arange(count) for count in _MINIGRID_CODES])
WORD_BITS = 16


def is_from(env: gymnasium.Env, package: str) -> bool:
    return any(owner.__module__.startswith(f"{package}.") for owner in type(getattr(env, "unwrapped", env)).__mro__)


class Atari(gymnasium.Wrapper):
    """Gymnasium's own restarts the game at a lost life, and ends an episode on a stale frame."""

    def __init__(self, env: gymnasium.Env, sticky: bool, repeat: int, observe_ram: bool) -> None:
        super().__init__(env)
        game: Any = env.unwrapped
        self._ale, self._sticky, self._repeat, self._observe_ram = game.ale, sticky, repeat, observe_ram
        self._actions, self._cv2 = game._action_set, import_extra("cv2", "env.atari", "atari")
        self._screens = np.zeros((2, *self._ale.getScreenDims()), np.uint8)  # the last two: sprites flicker
        if not observe_ram:
            self.observation_space = spaces.Box(0, 255, (_ATARI_SIZE, _ATARI_SIZE), np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        self._screens[:] = self._ale.getScreenGrayscale()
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
                self._screens[:] = self._ale.getScreenGrayscale()
                break
            if left < 2:
                self._screens[0] = self._screens[1]
                self._ale.getScreenGrayscale(self._screens[1])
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


def with_category_planes(env: gymnasium.Env) -> gymnasium.Env:
    """MiniGrid's "image" holds codes, not colours: each value gets a plane. The mission's text is dropped."""
    space: Any = env.observation_space
    is_dict, game = isinstance(space, spaces.Dict), env.get_wrapper_attr
    grid = space.get("image") if is_dict else space
    if getattr(grid, "shape", None) not in ((game("agent_view_size"),) * 2 + (3,), (game("width"), game("height"), 3)):
        return env
    entry = np.repeat(np.arange(3), _MINIGRID_CODES)
    code = np.concatenate([np.arange(count) for count in _MINIGRID_CODES])
    planes = Image(spaces.Box(0, 1, (*grid.shape[:2], len(code)), np.uint8))

    def convert(observation: Any) -> Any:
        image = ((observation["image"] if is_dict else observation)[..., entry] == code).view(np.uint8)
        return {**{key: observation[key] for key in kept}, "image": image} if is_dict else image

    kept = {key: part for key, part in space.items() if key != "mission"} if is_dict else {}
    converted = spaces.Dict({**kept, "image": planes}) if is_dict else planes
    return gymnasium.wrappers.TransformObservation(env, convert, converted)
