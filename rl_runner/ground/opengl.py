"""Finds a way to draw, with or without a display. MuJoCo reads the choice when it is first imported."""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache

_PROBE = "import mujoco; mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>'), 16, 16).render()"
_INSTALL = (
    "Install OSMesa or EGL (Debian and Ubuntu: apt install libosmesa6, or libegl1; "
    "Fedora: dnf install mesa-libEGL mesa-dri-drivers)."
)


def prepare_drawing() -> str | None:
    """Why MuJoCo cannot draw, if so, which matters only if the environment is MuJoCo's."""
    # Frames are drawn off screen, so pygame needs neither a display nor a sound card.
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    return _choose_mujoco_backend() if sys.platform == "linux" else None


def _choose_mujoco_backend() -> str | None:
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


@cache
def _draws(backend: str) -> bool:
    """Tried in another process: a broken driver can abort, and PyOpenGL keeps the first platform that it loads."""
    command, environment = [sys.executable, "-c", _PROBE], os.environ | {"MUJOCO_GL": backend}
    # A failing MuJoCo drops its log into the current folder.
    with suppress(OSError, subprocess.TimeoutExpired), tempfile.TemporaryDirectory() as folder:
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=60).returncode == 0
    return False
