"""Finds the files that a run names after they have moved together with it."""

from __future__ import annotations

from pathlib import Path

from rl_runner.config.tree import Config
from rl_runner.envs.make import wrapper_call
from rl_runner.registry import KINDS
from rl_runner.runs.folder import RunFolder


def relocated(path: Path, results: Path) -> Path:
    """`path` if it exists; else the longest ending of it that does, from a folder around `results` or this one."""
    folders = [results.resolve(), *results.resolve().parents, Path.cwd()]
    endings = (folder.joinpath(*path.parts[start:]) for start in range(1, len(path.parts)) for folder in folders)
    return path if path.exists() else next(filter(Path.exists, endings), path)


def named_code(config: Config) -> list[str]:
    """The environments, wrappers, callbacks and parts that a config names; one in a module has a colon."""
    envs = [config["env"], *(config["eval"].get("envs") or {}).values()]
    entries = [entry for env in envs for key in ("wrappers", "train_wrappers") for entry in env.get(key) or []]
    classes = [wrapper_call(entry)[0] for entry in [*entries, *(config.get("callbacks") or [])]]
    classes = [name if ":" in name else ":".join(name.rsplit(".", 1)) for name in classes]
    return [*(env["id"] for env in envs if env.get("id")), *classes, *(config[part]["class"] for part in KINDS)]


def module_folder(run: RunFolder) -> str | None:
    """Where the run's own modules are now."""
    recorded: str | None = run.read_record().get("module_folder")
    if recorded is None or Path(recorded).exists():
        return recorded
    modules = [name.partition(":")[0].partition(".")[0] for name in named_code(run.read_config()) if ":" in name]
    found = (relocated(Path(recorded, module + ending), run.path) for module in modules for ending in (".py", ""))
    return next((str(path.parent) for path in found if path.exists()), recorded)
