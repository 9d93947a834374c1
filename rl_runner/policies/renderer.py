"""Draws an environment for a film."""

import gymnasium
import numpy as np

from rl_runner.envs.images import drawing_problem, rendered
from rl_runner.errors import BadInput
from rl_runner.ground.opengl import prepare_drawing


class Renderer:
    """Make it before anything imports mujoco, which reads MUJOCO_GL at that moment."""

    def __init__(self) -> None:
        self._mujoco_problem = prepare_drawing()

    def check(self, env: gymnasium.Env, env_id: str) -> None:
        if problem := drawing_problem(env, self._mujoco_problem):
            raise BadInput(f"{env_id} cannot be filmed, so drop --video or mend this: {problem}")

    def frame(self, env: gymnasium.Env) -> np.ndarray:
        try:
            return rendered(env)
        except BadInput:
            raise
        except Exception as error:
            raise BadInput(f"Cannot film it: the environment's render() raised {error!r}. Drop --video.") from error
