"""Wrappers that make, mark and stack images."""

import copy
import math
from collections import deque
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space

from rl_runner.envs.actions import each_space
from rl_runner.envs.simulator import each_array, has_moved_on
from rl_runner.errors import BadInput, missing_extra

MOST_CHANNELS = 32  # beyond which a short first axis is more likely to hold them
_IMAGE_SIZE = 4096
_SHORTEST_SIDE = 5  # a thinner array is a table, such as a stack of vectors


class Image(spaces.Box):
    """(height, width), perhaps with channels; a stack of frames has one more axis in front."""

    def __init__(self, frame: spaces.Box, channels_first: bool = False, stack: int = 1) -> None:
        shape = (stack, *frame.shape) if stack > 1 else frame.shape
        low, high = np.broadcast_to(frame.low, shape), np.broadcast_to(frame.high, shape)
        super().__init__(low, high, shape, frame.low.dtype.type)
        self.channels_first, self.frames = channels_first, stack


class NoImage(spaces.Box):
    """No image, though it has an image's size or dtype."""


def is_image(space: Space[Any]) -> bool:
    """By its mark, or else by its size and dtype alone."""
    if isinstance(space, Image | NoImage) or not isinstance(space, spaces.Box):
        return isinstance(space, Image)
    pixels = space.dtype == np.uint8 and space.high.max() == 255
    return len(space.shape) >= 2 and (pixels or math.prod(space.shape) >= _IMAGE_SIZE)


def _channels_of(space: spaces.Box) -> str | None:
    """Where a picture of this shape would have them; None if it would be no picture."""
    frame = space.shape[-3:]
    if len(frame) == 2:
        bounded = max(-float(space.low.min()), float(space.high.max())) < np.finfo(np.float32).max
        return "last" if bounded and min(frame) >= _SHORTEST_SIDE else None
    first = frame[0] != frame[1] and (frame[1] == frame[2] or frame[0] < frame[2])
    if min(frame[1:] if first else frame[:2]) < _SHORTEST_SIDE or len(space.shape) > 4:
        return None
    return "first" if first else "last"


def with_frames(env: gymnasium.Env, channels: str | None, stack: int) -> gymnasium.Env:
    """Marks the images. They are stacked and the rest is left; an observation without any is stacked whole."""
    images: list[Image] = []
    by_shape = []  # the arrays that `auto` reads otherwise than earlier releases did

    def as_table(space: Any) -> Space[Any]:
        if channels != "auto" or not is_image(space):
            return space
        by_shape.append(space)
        return NoImage(space.low, space.high, dtype=space.low.dtype.type)

    def marked(space: Any) -> Space[Any]:
        is_grid = channels in ("first", "last") and isinstance(space, spaces.Box | spaces.MultiBinary)
        if not (is_image(space) or (is_grid and len(space.shape) == 3)):
            return space
        place = channels
        if channels == "auto" and not isinstance(space, Image):
            if (place := _channels_of(space)) is None:
                return as_table(space)
            by_shape.extend([space] * (place == "first" or space.shape[2:][-1:] > (MOST_CHANNELS,)))
        frame = space if isinstance(space, spaces.Box) else spaces.Box(0, 1, space.shape, np.uint8)
        frames = stack
        if len(frame.shape) == 4 and stack == 1:  # the user's own stack
            frames, frame = frame.shape[0], spaces.Box(frame.low[0], frame.high[0], dtype=frame.low.dtype.type)
        images.append(Image(frame, place == "first", frames))
        return images[-1]

    def stacked(space: Any) -> Space[Any]:
        frames: Any = batch_space(space, stack)
        if channels != "auto" or not isinstance(space, spaces.MultiDiscrete):
            return as_table(frames)
        by_shape.append(space)  # Gymnasium's stack of it is a Box, whose codes would pass for amounts
        return spaces.MultiDiscrete(frames.high - frames.low + 1, frames.dtype, start=frames.low)

    if (channels is None and stack == 1) or not isinstance(getattr(env, "observation_space", None), Space):
        return env
    space = each_space(marked, env.observation_space)
    if whole := stack > 1 and not images:
        space = each_space(stacked, space)
    if by_shape or stack > 1 or (images and channels != "auto"):
        return Framed(env, space, stack, whole, read_by_shape=bool(by_shape))
    return env


class Framed(gymnasium.ObservationWrapper):
    """Before an episode's start, its first frame is repeated."""

    def __init__(self, env: gymnasium.Env, space: Space[Any], stack: int, whole: bool, read_by_shape: bool) -> None:
        super().__init__(env)
        self.observation_space, self._stack, self.whole, self.read_by_shape = space, stack, whole, read_by_shape
        self._recent: deque[Any] = deque(maxlen=stack)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._recent.clear()
        return super().reset(seed=seed, options=options)

    def observation(self, observation: Any) -> Any:
        if self._stack == 1:
            return observation
        self._recent += [copy.deepcopy(observation)] * (1 if self._recent else self._stack)  # arrays may be reused
        return each_array(
            lambda part, *recent: np.stack(recent) if self.whole or isinstance(part, Image) else recent[-1],
            self.observation_space,
            *self._recent,
        )


class Pixels(gymnasium.ObservationWrapper):
    """Observes what the environment renders, as a square."""

    lost_last_observations = False

    def __init__(self, env: gymnasium.Env, size: int) -> None:
        super().__init__(env)
        self.observation_space, self._size = spaces.Box(0, 255, (size, size, 3), np.uint8), size

    def observation(self, observation: Any) -> np.ndarray:
        from PIL import Image as Picture  # most runs need not wait for it

        if has_moved_on(self.env, "picture"):
            self.lost_last_observations = True
        else:
            self._own_viewer()
            self._picture = Picture.fromarray(rendered(self.env))
        return np.asarray(self._picture.resize((self._size, self._size), Picture.Resampling.BOX))

    def close(self) -> None:
        if viewer := self._own_viewer():
            viewer.con.free()  # left to the garbage collector, it would free the buffers of the copy that then draws
        super().close()

    def _own_viewer(self) -> Any:
        """Made current, since Gymnasium's MuJoCo tasks draw in the OpenGL context of whichever was made last."""
        for task in (self.unwrapped, *vars(self.unwrapped).values()):  # a maze holds its robot's
            if isinstance(task, gymnasium.Env) and (
                viewer := getattr(vars(task).get("mujoco_renderer"), "viewer", None)
            ):
                viewer.make_context_current()
                return viewer
        return None


def drawing_problem(env: gymnasium.Env, mujoco_problem: str | None) -> str | None:
    if "rgb_array" not in env.metadata.get("render_modes", ()):
        return "'rgb_array' is not among its metadata['render_modes']. Give the environment that mode."
    modules = [type(value).__module__ for value in vars(env.unwrapped).values()]
    return mujoco_problem if any(module.startswith(("mujoco", "dm_control")) for module in modules) else None


def rendered(env: gymnasium.Env) -> np.ndarray:
    try:
        frame = np.asarray(env.render())
    except gymnasium.error.DependencyNotInstalled as error:
        raise missing_extra("Drawing this environment", "video") from error
    if frame.dtype.kind == "f" and frame.size and 0 <= frame.min() <= frame.max() <= 1:
        frame = (frame * 255).round().astype(np.uint8)
    if frame.ndim != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8:
        raise BadInput(
            f"The environment's render() gave {frame.dtype} of shape {frame.shape}. "
            "It must give uint8 of shape (height, width, 3)."
        )
    return frame
