"""Offers the library's files to Hydra as one source."""

from __future__ import annotations

import re
from typing import Any, ClassVar

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rl_runner.config.library import Library, is_complete
from rl_runner.config.tree import Config, merge
from rl_runner.errors import BadInput


class LibrarySource(ConfigSource):
    """Shows Hydra the defaults lists and the `hydra` settings; the composer merges the rest itself."""

    libraries: ClassVar[dict[str, Library]] = {}

    def __init__(self, provider: str, path: str) -> None:
        super().__init__(provider=provider, path=path)
        self.library = self.libraries[self.path]

    @staticmethod
    def scheme() -> str:
        return "rlrun"

    def load_config(self, config_path: str) -> ConfigResult:
        content: Config = {}
        for layer in self.library.layers(config_path.removesuffix(".yaml")):
            if "hydra" in layer.values:
                content = merge(content, {"hydra": layer.values["hydra"]})
            if layer.defaults is not None or is_complete(layer):
                content["defaults"] = _with_self(_extending(config_path, layer.defaults or [], content.get("defaults")))
            if layer.defaults and config_path.removesuffix(".yaml") == "config":
                content["defaults"] = _with_later_groups(content["defaults"])
        try:
            config = OmegaConf.create(content)
        except OmegaConfBaseException as error:
            raise BadInput(f"Cannot read {config_path}: {str(error).splitlines()[0]}") from error
        return ConfigResult(self.provider, self.full_path(), config, {"package": "_global_"})

    def is_group(self, config_path: str) -> bool:
        return config_path in ("", "experiment") or bool(self.library.options(config_path))

    def is_config(self, config_path: str) -> bool:
        return bool(self.library.layers(config_path.removesuffix(".yaml")))

    def available(self) -> bool:
        return True

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return self.library.options(config_path)


def _extending(path: str, defaults: list[Any], below: list[Any] | None) -> list[Any]:
    """A file that names itself extends the packaged one, which it lies over anyway, so it takes that one's list."""
    name = path.removesuffix(".yaml").lower()
    group, _, stem = name.rpartition("/")
    own = (stem, name, f"{group}: {stem}")
    entries = []
    for entry in defaults:
        text = ": ".join(map(str, *entry.items())) if isinstance(entry, dict) and len(entry) == 1 else str(entry)
        is_own = re.sub(r"^/|@_here_|\.yaml$", "", text.lower()) in own
        entries += [other for other in below or [] if other != "_self_"] if is_own else [entry]
    return entries


def _with_self(defaults: list[Any]) -> list[Any]:
    """Hydra wants overrides last and warns without `_self_`; neither should trouble the user."""

    def is_override(entry: Any) -> bool:
        return isinstance(entry, dict) and str(next(iter(entry), "")).startswith("override ")

    entries = [entry for entry in defaults if not is_override(entry)]
    return [*entries, *([] if "_self_" in entries else ["_self_"]), *filter(is_override, defaults)]


def _with_later_groups(defaults: list[Any]) -> list[Any]:
    """A copy of config.yaml from before there was a choice of network still offers it."""
    listed = any(isinstance(entry, dict) and "network" in entry for entry in defaults)
    return defaults if listed else [{"network": "auto"}, *defaults]
