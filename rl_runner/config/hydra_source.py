"""Has Hydra work out a defaults list from the library's files."""

import re
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from itertools import count
from typing import Any

import hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import OmegaConf

from rl_runner.config.library import Library
from rl_runner.errors import BadInput

MOST_FILES = 200
# Hydra lets a primary file's overrides beat those of an experiment that the command adds, so it is given one above.
_ABOVE = "above "
_library: ContextVar[Library] = ContextVar("library")
_visits: ContextVar[Iterator[int]] = ContextVar("visits")


def defaults_list(library: Library, primary: str, arguments: list[str]) -> list[str]:
    """Raises RecursionError where files extend each other in a circle, or too often."""
    token = _library.set(library)
    _visits.set(count(1))
    try:
        found = _loader().compute_defaults_list(_ABOVE + primary, arguments, RunMode.RUN)
    finally:
        _library.reset(token)
    names = (str(entry.config_path).removesuffix(".yaml") for entry in found.defaults)
    return [name for name in names if not name.startswith(_ABOVE)]


@cache
def _loader() -> ConfigLoader:
    """One of our own: the program that calls `train` may be a Hydra application itself."""
    for plugin in (_Source, _SourceFirst):
        Plugins.instance().register(plugin)
    shared = GlobalHydra.instance()
    theirs, shared.hydra = shared.hydra, None
    try:
        hydra.initialize(job_name="rlrun", version_base="1.3")
        return shared.config_loader()
    finally:
        shared.hydra = theirs


class _SourceFirst(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if _library.get(None):
            search_path.prepend("rlrun", "rlrun://library")


class _Header(dict[str, Any]):
    """Hydra loads a file once, but reads its header each time that a defaults list names it."""

    def __getitem__(self, key: str) -> Any:
        if next(_visits.get()) > MOST_FILES:
            raise RecursionError
        return super().__getitem__(key)


class _Source(ConfigSource):
    """Shows Hydra only the defaults lists. The composer merges the values, so that it knows each one's file."""

    @staticmethod
    def scheme() -> str:
        return "rlrun"

    def load_config(self, config_path: str) -> ConfigResult:
        name, defaults = config_path.removesuffix(".yaml"), list[Any]()
        if name.startswith(_ABOVE):
            defaults = [f"/{name.removeprefix(_ABOVE)}"]
        for layer in _library.get().layers(name):
            if layer.defaults is not None or layer.is_complete:
                defaults = _extending(name, layer.defaults or [], defaults)
        # Hydra wants overrides last, which should not trouble the user.
        defaults.sort(key=lambda entry: isinstance(entry, dict) and str(next(iter(entry), "")).startswith("override "))
        content = OmegaConf.create({"defaults": defaults})
        return ConfigResult(self.provider, self.full_path(), content, _Header(package="_global_"))

    def is_group(self, config_path: str) -> bool:
        return config_path in ("", "experiment") or bool(_library.get().options(config_path))

    def is_config(self, config_path: str) -> bool:
        return bool(_library.get().layers(config_path.removeprefix(_ABOVE).removesuffix(".yaml")))

    def available(self) -> bool:
        return True

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return _library.get().options(config_path)


def _extending(name: str, defaults: list[Any], below: list[Any]) -> list[Any]:
    """A file that names itself extends the packaged one, which it lies over anyway, so it takes that one's list."""
    group, _, stem = name.lower().rpartition("/")
    entries = []
    for entry in defaults:
        text = ": ".join(map(str, *entry.items())) if isinstance(entry, dict) and len(entry) == 1 else str(entry)
        source, _, place = text.partition(":")[0].partition("@")
        if place.removeprefix("_global_").strip(".") not in ("", "_here_", "_group_", group, *re.split("[ /]", source)):
            raise BadInput(
                f"`defaults` in {name}.yaml cannot move a file's keys to {place}. Write them there yourself."
            )
        # From a subfolder, Hydra looks either there or in the group, depending on how the file was reached.
        nearby = {f"{folder}/{text.lower().removesuffix('.yaml')}" for folder in (group, group.partition("/")[0])}
        if "/" in group and len(found := list(filter(_library.get().has, nearby - {name.lower()}))) == 1:
            entry = text = f"/{found[0]}"
        is_own = re.sub(r"^/|@_here_|\.yaml$", "", text.lower()) in (stem, name.lower(), f"{group}: {stem}")
        entries += [other for other in below if other != "_self_"] if is_own else [entry]
    return entries if "_self_" in entries else [*entries, "_self_"]
