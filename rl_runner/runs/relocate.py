"""Finds the files that a run names after they have moved together with it."""

from pathlib import Path

from rl_runner.config.tree import Config
from rl_runner.runs.folder import RunFolder
from rl_runner.runs.named import is_installed, named_modules, places_of


def relocated(path: Path, results: Path) -> Path:
    """`path` if it exists; else the longest ending of it that does, from a folder around `results` or this one."""
    folders = [results.resolve(), *results.resolve().parents, Path.cwd()]
    endings = (folder.joinpath(*path.parts[start:]) for start in range(1, len(path.parts)) for folder in folders)
    return path if path.exists() else next(filter(Path.exists, endings), path)


def folder_to_record(config: Config) -> str:
    """Where the user's modules are: the current folder, unless they all come from another."""
    places = (place for name in named_modules(config) if not name.startswith("rl_runner") for place in places_of(name))
    folders = [place.absolute().parent for place in places if not is_installed(place)]
    return str(folders[0] if folders and Path.cwd() not in folders else Path.cwd())


def module_folder(run: RunFolder) -> str | None:
    """Where the run's own modules are now."""
    recorded = run.read_record().get("module_folder")
    if not isinstance(recorded, str):
        return None
    modules = [] if Path(recorded).exists() else [name.partition(".")[0] for name in named_modules(run.read_config())]
    found = (relocated(Path(recorded, module + ending), run.path) for module in modules for ending in (".py", ""))
    return next((str(path.parent) for path in found if path.exists()), recorded)
