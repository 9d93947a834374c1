"""Finds a way to draw an environment, with or without a display."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from contextlib import suppress

import gymnasium
import numpy as np

from rl_runner.errors import BadInput, missing_extra

_PROBE = "import mujoco; mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>'), 16, 16).render()"
_INSTALL = (
    "Install OSMesa or EGL (Debian and Ubuntu: apt install libosmesa6, or libegl1; "
    "Fedora: dnf install mesa-libEGL mesa-dri-drivers)."
)


class Renderer:
    """Make it before anything imports mujoco, which reads MUJOCO_GL at that moment."""

    def __init__(self) -> None:
        # Frames are drawn off screen, so pygame needs neither a display nor a sound card.
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        self._mujoco_problem = _choose_mujoco_backend() if sys.platform == "linux" else None

    def check(self, env: gymnasium.Env, env_id: str) -> None:
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise BadInput(
                f"{env_id} cannot be filmed: 'rgb_array' is not among its metadata['render_modes']. "
                "Drop --video, or give the environment that mode."
            )
        uses_mujoco = any(type(value).__module__.startswith("mujoco") for value in vars(env.unwrapped).values())
        if uses_mujoco and self._mujoco_problem:
            raise BadInput(f"Cannot film {env_id}: {self._mujoco_problem}")

    def frame(self, env: gymnasium.Env) -> np.ndarray:
        try:
            frame = np.asarray(env.render())
        except gymnasium.error.DependencyNotInstalled as error:
            raise missing_extra("Drawing this environment", "video") from error
        except Exception as error:
            raise BadInput(f"Cannot film it: the environment's render() raised {error!r}. Drop --video.") from error
        if frame.ndim != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8:
            raise BadInput(
                f"Cannot film it: the environment's render() gave {frame.dtype} of shape {frame.shape}. "
                "It must give uint8 of shape (height, width, 3)."
            )
        return frame


def _choose_mujoco_backend() -> str | None:
    """Sets MUJOCO_GL, or says why no value works, which matters only if the environment is MuJoCo's."""
    chosen = os.environ.get("MUJOCO_GL")
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    for backend in [chosen] if chosen else ["egl", "osmesa", *(["glfw"] if has_display else [])]:
        if _draws(backend):
            os.environ["MUJOCO_GL"] = backend
            return None
    # With a backend that is not installed, even importing mujoco fails.
    os.environ["MUJOCO_GL"] = "disable"
    if chosen:
        return f"MuJoCo cannot draw with MUJOCO_GL={chosen}. Unset it to try every renderer. {_INSTALL}"
    return f"MuJoCo found no OpenGL renderer. {_INSTALL}"


def _draws(backend: str) -> bool:
    """Tried in another process: a broken driver can abort, and PyOpenGL keeps the first platform that it loads."""
    command, environment = [sys.executable, "-c", _PROBE], os.environ | {"MUJOCO_GL": backend}
    # A failing MuJoCo drops its log into the current folder.
    with suppress(OSError, subprocess.TimeoutExpired), tempfile.TemporaryDirectory() as folder:
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=60).returncode == 0
    return False
