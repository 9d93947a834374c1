"""From what the user typed to an environment that exists."""

import contextlib
import ctypes
import io
import os
import re
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import gymnasium

from rl_runner.config.registry import import_user_module
from rl_runner.errors import BadInput, import_extra, suggest
from rl_runner.ground.opengl import prepare_drawing

_SHIPPED = {"BitFlip-v0": "rl_runner.envs.bit_flip:BitFlip", "Dash-v0": "rl_runner.envs.dash:Dash"}
_ROBOTICS = re.compile(r"fetch|pointmaze|antmaze|hand|adroit|frankakitchen", re.IGNORECASE)
# Ids that another package registers: the module to import, and the extra that installs it.
_SUITES = {
    _ROBOTICS.pattern: ("gymnasium_robotics", "robotics"),
    r"ale/|\w+noframeskip-": ("ale_py", "atari"),
    r"minatar/": ("minatar.gym", "minatar"),
    r"dm_control/": ("dm_control.suite shimmy", "dm_control"),
    r"popgym-": ("popgym", "popgym"),
    r"minigrid-|babyai-": ("minigrid", "minigrid"),
    r"(highway|merge|roundabout|parking|intersection|racetrack|two-way|u-turn|exit)-": ("highway_env", "highway"),
}
BATCHED_SUITES = {"envpool": "envpool", "playground": "mujoco_playground"}  # an id's prefix and extra: its module
_WORKING_FOLDERS: dict[str, Path] = {}  # of the modules that call os.chdir when they are imported


def _register_suite(name: str) -> None:
    for pattern, (modules, extra) in _SUITES.items():
        if re.match(pattern, name, re.IGNORECASE):
            if extra == "dm_control":
                prepare_drawing()
            # They print notices about tasks that the user may not be running.
            with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
                *_, last = (import_extra(module, f"env={name}", extra) for module in modules.split())
            if extra == "minatar" and "MinAtar/Breakout-v0" not in gymnasium.registry:
                last.register_envs()
            if extra == "atari":
                last.ALEInterface.setLoggerMode(last.LoggerMode.Error)


def _loads(env_id: str) -> bool:
    """False for the ids that Gymnasium keeps only to raise an error."""
    spec = gymnasium.registry[env_id]
    retired = spec.version in (2, 3) and f"{spec.name}-v5" in gymnasium.registry and spec.namespace is None
    return env_id != "Pusher-v4" and not (retired and not _ROBOTICS.match(env_id))


def _registered(name: str) -> str | None:
    matches = [env_id for env_id in gymnasium.registry if env_id.lower() == name.lower()]
    return name if name in matches else next(iter(matches), None)


def _old_atari_game(name: str) -> str | None:
    old = re.fullmatch(r"([a-z]+?)(deterministic)?-v[04]", name, re.IGNORECASE)
    if old and not _registered(name) and find_spec("ale_py"):
        _register_suite("ale/")
    spec = gymnasium.registry.get(_registered(name) or "")
    found = old and (spec is None or "ale_py" in str(spec.entry_point)) and _registered(f"ALE/{old[1]}-v5")
    return found.removeprefix("ALE/").removesuffix("-v5") if found else None


def _batched_id(suite: str, name: str) -> str:
    if suite == "playground":
        prepare_drawing()
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX leaves torch little of a GPU
    elif "envpool" not in sys.modules:  # its MuJoCo draws only if the system's EGL was loaded before its own
        with contextlib.suppress(OSError):
            ctypes.CDLL("libEGL.so.1", ctypes.RTLD_GLOBAL)
    with contextlib.redirect_stdout(io.StringIO()):
        package = import_extra(BATCHED_SUITES[suite], f"env={suite}/{name}", suite)
    tasks = package.list_all_envs() if suite == "envpool" else package.registry.ALL_ENVS
    found = name if name in tasks else next((task for task in tasks if task.lower() == name.lower()), None)
    if found is None:
        near = re.sub("(?<= mean )|(?<= or )", f"{suite}/", suggest(name, tasks))
        raise BadInput(f"Unknown environment '{suite}/{name}'.{near}")
    family = suite == "envpool" and package.registration.registry.specs[found][0]
    if family == "envpool.atari":
        raise BadInput(f"EnvPool's Atari games follow none of rlrun's protocols. Use env=ALE/{found} with env.count.")
    if family == "envpool.vizdoom":  # a stored run's env.kwargs could then name any program
        raise BadInput(f"envpool/{found} starts ViZDoom as another program. Make it in a function of your own.")
    return f"{suite}/{found}"


def _import(module: str) -> ModuleType:
    with contextlib.chdir(before := Path.cwd()):
        try:
            imported = import_user_module(module, "env")
        except SystemExit as error:
            raise BadInput(
                f"env: importing '{module}' called sys.exit({error.code!r}). "
                'Put its script under `if __name__ == "__main__":`.'
            ) from error
        if Path.cwd() != before:
            _WORKING_FOLDERS[module] = Path.cwd()
    return imported


def working_folder(env_id: str) -> Path:
    """The current folder that the environment's module expects."""
    return _WORKING_FOLDERS.get(env_id.rpartition(":")[0], Path.cwd())


def env_class(env_id: str) -> Callable[..., gymnasium.Env] | None:
    """The class or function that `my_module:MyEnv` names; None for a registered id."""
    module, _, name = env_id.rpartition(":")
    found = getattr(_import(module), name, None) if module else None
    return found if callable(found) and name not in gymnasium.registry else None


def canonical_id(env_id: str, file_names: list[str]) -> str:
    """The id with its proper capitals, having imported whatever registers it."""
    for shipped in sorted(_SHIPPED.keys() - gymnasium.registry.keys()):
        gymnasium.register(shipped, _SHIPPED[shipped], max_episode_steps=50 if shipped == "Dash-v0" else None)
    suite, _, task = env_id.partition("/")
    if task and suite.lower() in BATCHED_SUITES:
        return _batched_id(suite.lower(), task)
    if env_class(env_id):
        return env_id
    module, _, name = env_id.rpartition(":")
    found = _registered(name)
    if found is None and not module:
        _register_suite(name)
        found = _registered(name)
    if not module and (game := _old_atari_game(name)):
        raise BadInput(
            f"{name} is an older id, with a frame skip of its own. Use ALE/{game}-v5, with "
            f"sticky actions, or {game}NoFrameskip-v4, without. The bare game is ale_py:{name}."
        )
    if found and _loads(found):
        return f"{module}:{found}" if module else found

    working = [known for known in gymnasium.registry if _loads(known)]
    family = re.sub(r"-v\d+$", "", name).lower()
    versions = [known for known in working if re.sub(r"-v\d+$", "", known).lower() == family]
    if versions:
        problem = "no longer loads" if found else "is not a known version"
        raise BadInput(f"The environment {name} {problem}. Use {' or '.join(versions)}.")
    if module:
        classes = [key for key, value in vars(import_module(module)).items() if isinstance(value, type)]
        raise BadInput(
            f"Module '{module}' neither registers nor defines '{name}'.{suggest(name, [*working, *classes])}"
        )
    raise BadInput(
        f"Unknown environment '{name}'.{suggest(name, [*working, *file_names])} "
        "For one that your own module registers, write env=my_module:Name-v0."
    )
