"""The YAML files: the packaged `conf/` and the user's folders, offered to Hydra as one source."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import yaml
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rl_runner.config.tree import Config, assign, lookup, merge
from rl_runner.errors import BadInput
from rl_runner.registry import KINDS, SUPPORTING_KINDS

_PACKAGE = Path(__file__).resolve().parents[1]
# The wheel carries conf/ inside the package; a checkout has it next door.
PACKAGED_CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
GROUPS = ("env", "device", *KINDS)
TEXT_KEYS = ("name", "out", "demos.path", "env.id")
_BEFORE_A_VALUE = re.compile(r"^[- \xa0]*(?:[\w/ ]+:[ \xa0]+)?", re.MULTILINE)
_HINTS = {r"^ *\t": " Indent with spaces, not tabs.", r"^```": " Remove the ``` lines."}


@dataclass(frozen=True)
class Layer:
    """What one file sets, placed at the config's root."""

    source: str
    values: Config
    defaults: list[Any] | None = None
    packaged: bool = True


class Library:
    """Reads each file once, so that edits during a sweep cannot split an experiment."""

    def __init__(self, user_folders: list[Path]) -> None:
        for folder in user_folders:
            if not folder.is_dir():
                raise BadInput(f"--config-dir {folder} is not a folder. `rlrun init DIR` makes one.")
        self.folders = [PACKAGED_CONF, *(f for f in user_folders if f.resolve() != PACKAGED_CONF)]
        self._files: dict[str, list[tuple[Path, Path]]] = {}
        for folder in self.folders:
            for file in sorted([*folder.rglob("*.yaml"), *folder.rglob("*.yml")]):
                name = file.relative_to(folder).with_suffix("").as_posix()
                if not any(part.startswith(".") for part in name.split("/")):
                    self._files.setdefault(name.lower(), []).append((folder, file))
        self._layers: dict[str, list[Layer]] = {}

    def has(self, name: str) -> bool:
        return name.lower() in self._files

    def options(self, group: str) -> list[str]:
        """The names that `group=` accepts."""
        prefix = f"{group.lower()}/"
        found = [files[0] for name, files in self._files.items() if name.startswith(prefix)]
        names = [file.relative_to(folder).with_suffix("").as_posix()[len(prefix) :] for folder, file in found]
        return sorted(name for name in names if not name.startswith("_"))

    def layers(self, name: str) -> list[Layer]:
        """The files of one name, packaged first: a user's file is laid over the one it shadows."""
        if not self.has(name):
            group, _, choice = name.partition("/")
            if group in SUPPORTING_KINDS and ":" in choice:
                return [Layer(name, {group: {"class": choice}})]
            return [Layer(name, {"env": {"id": choice}})] if group == "env" and choice else []
        key = name.lower()
        if key not in self._layers:
            self._layers[key] = [_read_layer(key, folder, file) for folder, file in self._files[key]]
        return self._layers[key]

    def summary(self, name: str) -> str:
        """The first sentence of a file's opening comment."""
        lines = _read_text(self._files[name.lower()][-1][1]).splitlines()
        opening = next((line for line in lines if line.strip() and "@package" not in line), "")
        return re.split(r"(?<=\.) (?=[A-Z])", opening.lstrip("# "))[0] if opening.startswith("#") else ""


def _read_text(file: Path) -> str:
    try:
        raw = file.read_bytes()
    except OSError as error:
        raise BadInput(f"Cannot read {file}: {error.strerror}.") from error
    try:
        text = raw.decode("utf-16" if raw[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")
    # Text pasted from a web page has no-break spaces where YAML needs plain ones.
    return _BEFORE_A_VALUE.sub(lambda match: match[0].replace("\xa0", " "), text)


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads `1e-3` as a number and `007` and dates as text, and refuses a key given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def whole_number(self, node: yaml.ScalarNode) -> Any:
        return node.value if re.fullmatch(r"0\d+|.*:.*", node.value) else self.construct_yaml_int(node)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.whole_number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_scalar)


def _parse(text: str, file: Path) -> Config:
    try:
        content = yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        hints = "".join(hint for pattern, hint in _HINTS.items() if re.search(pattern, text, re.MULTILINE))
        raise BadInput(f"Broken YAML in {file}{where}: {getattr(error, 'problem', error)}.{hints}") from error
    if content is not None and not isinstance(content, dict):
        raise BadInput(f"{file} must hold `key: value` lines, with a space after each colon.")
    return content or {}


def _read_layer(name: str, folder: Path, file: Path) -> Layer:
    text = _read_text(file)
    content = _parse(text, file)
    defaults = content.pop("defaults", None)
    if defaults is not None and not isinstance(defaults, list):
        raise BadInput(f"`defaults` in {file} must be a list, with a dash before each entry.")
    header = re.search(r"^\s*#\s*@package\s+(\S+)", text, re.MULTILINE)
    group = name.rpartition("/")[0]
    if group.startswith("hydra"):
        package = group.replace("/", ".")
    else:
        top = group.partition("/")[0]
        package = top if top in GROUPS and top not in content else ""
    if header and header[1] != "_group_":
        package = header[1].removeprefix("_global_").strip(".")
    prefix = f"{package}." if package else ""

    values: Config = {}
    for key, value in content.items():
        entry: Config = {}
        assign(entry, f"{prefix}{key}", value)  # also nests a dotted key such as `algo.lr: 0.001`
        values = merge(values, entry)
    for key in TEXT_KEYS:
        if key.startswith(prefix) and isinstance(lookup(values, key), int | float):
            as_typed = yaml.load(text, yaml.BaseLoader)
            assign(values, key, lookup(as_typed, key.removeprefix(prefix), str(lookup(values, key))))
    packaged = folder == PACKAGED_CONF
    return Layer(f"conf/{file.relative_to(folder).as_posix()}" if packaged else str(file), values, defaults, packaged)


def is_complete(layer: Layer) -> bool:
    """True for a run's saved config.yaml, which stands without any group file."""
    return layer.defaults is None and all(lookup(layer.values, f"{part}.class") for part in ("algo", "buffer"))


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
                content["defaults"] = _with_self(layer.defaults or [])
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
