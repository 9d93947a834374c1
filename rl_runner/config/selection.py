"""Which files a command selects, and in what order: Hydra's defaults lists."""

from __future__ import annotations

import re

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.core_plugins import basic_launcher, basic_sweeper  # noqa: F401 (they register their configs)
from hydra._internal.core_plugins.importlib_resources_config_source import ImportlibResourcesConfigSource
from hydra._internal.core_plugins.structured_config_source import StructuredConfigSource
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException
from hydra.version import setbase

from rl_runner.config.hydra_source import LibrarySource
from rl_runner.config.library import GROUPS, Library
from rl_runner.config.overrides import Override, key_of, parse_with_hydra
from rl_runner.errors import BadInput, suggest


class Selector:
    def __init__(self, library: Library, primary: str) -> None:
        if not library.has(primary):
            hint = "".join(f" {text}" for text, _ in library.strays([primary]))
            raise BadInput(f"--config-name: there is no {primary}.yaml in the --config-dir folder.{hint}")
        self.library, self.primary = library, primary
        setbase("1.3")
        for source in (LibrarySource, ImportlibResourcesConfigSource, StructuredConfigSource):
            SourcesRegistry.instance().register(source)
        handle = str(len(LibrarySource.libraries))
        LibrarySource.libraries[handle] = library
        search_path = ConfigSearchPathImpl()
        search_path.append("main", f"rlrun://{handle}")
        search_path.append("hydra", "pkg://hydra.conf")
        search_path.append("schema", "structured://")
        self.loader = ConfigLoaderImpl(search_path)
        self._repository = CachingConfigRepository(self.loader.repository)
        self._selections: dict[tuple[str, ...], list[str]] = {}
        self.warnings: dict[str, None] = {}

    def is_group(self, key: str) -> bool:
        return key == "experiment" or (key != "tuned" and bool(self.library.options(key)))

    def without_glob(self, argument: str) -> str:
        """`algo=glob(td*)` as `algo=td3,td7`."""
        start, _, text = argument.partition("=")
        if not re.match(r"\s*glob\s*\(", text) or not self.is_group(group := key_of(argument)):
            return argument
        options = self.library.options(group)
        if not (names := parse_with_hydra(argument).value().filter(options)):  # type: ignore[union-attr]
            raise BadInput(f"'{argument}' matches nothing. Options: {', '.join(options) or 'none'}.")
        return f"{start}={','.join(names)}"

    def group_arguments(self, overrides: list[Override]) -> list[str]:
        """The group choices among `overrides`, spelled as Hydra wants them."""
        chosen = {override.key: override.value for override in overrides if self.is_group(override.key)}
        arguments = []
        for group, value in chosen.items():
            if value in (None, "") and group in GROUPS:
                raise BadInput(f"{group} needs a value. `rlrun list` shows the options.")
            if value is not None:
                names = [str(name).removesuffix(".yaml") for name in (value if isinstance(value, list) else [value])]
                text = repr(names if isinstance(value, list) else names[0])
                arguments.append(f"{'' if group in GROUPS else '+'}{group}={text}")
        return arguments

    def select(self, overrides: list[Override]) -> list[str]:
        """File names, such as `algo/td3`, in the order in which they are laid over each other."""
        arguments = tuple(self.group_arguments(overrides))
        if arguments not in self._selections:
            try:
                names = self._defaults_list(arguments)
            except (HydraException, ValueError) as error:
                raise self.explain(error) from error
            except RecursionError:
                raise BadInput(
                    f"With {' '.join(arguments) or self.primary}, files extend each other in a circle. "
                    "Remove one of them from the other's `defaults`."
                ) from None
            for text, certain in self.library.strays(names):
                if certain:
                    raise BadInput(f"{text} Otherwise move it out of the folder.")
                self.warnings[text] = None
            self._selections[arguments] = names
        return self._selections[arguments]

    def _defaults_list(self, arguments: tuple[str, ...], with_plugins: bool = False) -> list[str]:
        parsed = [parse_with_hydra(argument) for argument in arguments]
        try:
            found = create_defaults_list(self._repository, self.primary, parsed, True, False)
        except MissingConfigException as error:
            if with_plugins or not str(error.missing_cfg_file).startswith("hydra/"):
                raise
            Plugins.instance()  # slow, so only when a file names a launcher or sweeper
            self._repository = CachingConfigRepository(self.loader.repository)
            return self._defaults_list(arguments, with_plugins=True)
        assert not found.config_overrides, "every argument names a group"
        return [str(entry.config_path).removesuffix(".yaml") for entry in found.defaults]

    def explain(self, error: Exception) -> BadInput:
        if not isinstance(error, MissingConfigException) or not error.missing_cfg_file:
            return BadInput(f"Cannot compose the config: {str(error).strip()}")
        group, _, name = error.missing_cfg_file.rpartition("/")
        options = self.library.options(group) or list(error.options or [])
        known = f"Options: {', '.join(options)}." if options else f"Put it in DIR/{group}/ and pass --config-dir DIR."
        hint = "".join(f" {text}" for text, _ in self.library.strays([error.missing_cfg_file]))
        return BadInput(f"Unknown {group or 'config'} '{name}'.{hint or suggest(name, options)} {known}")
