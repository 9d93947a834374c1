"""ale-py's batch of games, under the sticky protocol. Under the others its first frames would not be ours."""

from typing import Any

import gymnasium
import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AutoresetMode

from rl_runner.envs.images import Image
from rl_runner.envs.simulator import first_lane_seed

_FRAMES = 4  # for which an action is held, and in a stack
_PROTOCOL = {"noop_max": 0, "use_fire_reset": False, "reward_clipping": False}


class Arcade(AtariVectorEnv):
    """It cuts long games itself, since ale-py would end them on a stale frame."""

    def __init__(self, env_id: str, lanes: int, max_episode_steps: int | None, **kwargs: Any) -> None:
        game, self.metadata = gymnasium.spec(env_id).kwargs, {}
        self._most_frames, self._most_steps = game["max_num_frames_per_episode"], max_episode_steps or np.inf
        self._ages = np.zeros(lanes, int)  # ale-py's count of frames includes those that some games spend in a menu
        options: Any = {"repeat_action_probability": 0.25, "num_threads": 1} | kwargs | _PROTOCOL
        super().__init__(game["game"], lanes, max_num_frames_per_episode=self._most_frames + _FRAMES, **options)
        self.metadata["autoreset_mode"] = AutoresetMode.DISABLED
        self.single_observation_space = Image(gymnasium.spaces.Box(0, 255, (84, 84), np.uint8), stack=_FRAMES)

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        self._ages[options["reset_mask"] if options else slice(None)] = 0
        obs, info = super().reset(seed=None if seed is None else first_lane_seed(seed), options=options)
        return self._first_repeated(obs), info

    def step(self, actions: np.ndarray) -> Any:
        obs, reward, terminated, _, info = super().step(actions)
        self._ages += 1
        truncated = (self._ages >= self._most_steps) | (info["episode_frame_number"] >= self._most_frames)
        return self._first_repeated(obs), reward, terminated, truncated, info

    def _first_repeated(self, obs: np.ndarray) -> np.ndarray:
        """ale-py leaves the frames before a game's first black."""
        missing = _FRAMES - 1 - self._ages
        for lane in np.flatnonzero(missing > 0):
            obs[lane, : missing[lane]] = obs[lane, missing[lane]]
        return obs
