"""The YAML files: the packaged `conf/` and the user's folders."""

import re
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from rl_runner.config.interpolation import escaped
from rl_runner.config.layers import Layer
from rl_runner.config.registry import KINDS, SUPPORTING_KINDS
from rl_runner.config.tree import Config, assign, flatten, lookup, merge, remove, unflatten
from rl_runner.config.upgrade import read_saved, upgraded
from rl_runner.config.yaml_files import Document, read_document
from rl_runner.errors import BadInput
from rl_runner.ground.files import read_text, walk

_PACKAGE = Path(__file__).resolve().parents[1]
# The wheel carries conf/ inside the package; a checkout has it next door.
PACKAGED_CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
GROUPS = ("env", "device", *KINDS)
TEXT_KEYS = ("name", "out", "demos.path", "env.id", "init.from")
_DOTTED_THOUSAND = re.compile(r"[+-]?[1-9]\d{0,2}\.000")


class Library:
    """Reads each file once, so that edits during a sweep cannot split an experiment."""

    def __init__(self, user_folders: list[Path]) -> None:
        for folder in user_folders:
            if not folder.is_dir():
                raise BadInput(f"--config-dir {folder} is not a folder. `rlrun init DIR` makes one.")
        self.files = [  # each a folder, and a path inside it
            (folder, (place / name).relative_to(folder))
            for folder in [PACKAGED_CONF, *(f for f in user_folders if f.resolve() != PACKAGED_CONF)]
            for place, _, names in walk(folder)
            for name in names
            if not name.startswith(".")
        ]
        self.named: dict[str, list[tuple[Path, Path]]] = {}
        for folder, file in self.files:
            if file.suffix.lower() in (".yaml", ".yml"):
                self.named.setdefault(file.with_suffix("").as_posix().lower(), []).append((folder, file))
        self._layers: dict[str, list[Layer]] = {}

    def has(self, name: str) -> bool:
        return name.lower() in self.named

    def options(self, group: str) -> list[str]:
        """The names that `group=` accepts."""
        prefix = f"{group.lower()}/"
        files = [found[0][1] for name, found in self.named.items() if name.startswith(prefix)]
        names = [file.with_suffix("").as_posix()[len(prefix) :] for file in files]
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
            self._layers[key] = [self._read_layer(key, folder, folder / file) for folder, file in self.named[key]]
        return self._layers[key]

    def summary(self, name: str) -> str:
        """The first sentence of a file's opening comment."""
        lines = read_text(Path(*self.named[name.lower()][-1])).splitlines()
        opening = next((line for line in lines if line.strip() and "@package" not in line), "")
        return re.split(r"(?<=\.) (?=[A-Z])", opening.lstrip("# "))[0] if opening.startswith("#") else ""

    def _read_layer(self, name: str, folder: Path, file: Path) -> Layer:
        if file.name == "config.yaml" and file.with_name("run.json").is_file():
            return Layer(str(file), escaped(upgraded(read_saved(file), of_users=True)), None, False)
        document = read_document(file)
        defaults = document.content.pop("defaults", None)
        if defaults is not None and not isinstance(defaults, list):
            raise BadInput(f"`defaults` in {file} must be a list, with a dash before each entry.")
        if defaults and re.fullmatch(r"tuned/.*|\w+/_common", name):
            raise BadInput(f"`defaults` in {file} would have no effect. Write the settings in the file itself.")
        values, prefix = _placed(name, document)
        for relative, text in document.typed:
            key = prefix + relative
            if key in TEXT_KEYS and isinstance(lookup(values, key), int | float):
                assign(values, key, dict(document.typed)[relative])  # the last, if `<<` brought another
            elif not text and lookup(values, key, text) is None and self._is_section(name, key):
                remove(values, key)  # a section whose lines are all commented out sets nothing
            elif _DOTTED_THOUSAND.fullmatch(text):
                key = _untuned(name, key)
                refuse_dotted_count(key, text, f" in {file}", self._examples.get(key))
        packaged = folder == PACKAGED_CONF
        path = file.relative_to(folder)
        source = f"conf/{path.as_posix()}" if packaged else str(file)
        return Layer(source, values, defaults, packaged, option=path.with_suffix("").as_posix())

    def _is_section(self, name: str, key: str) -> bool:
        key = _untuned(name, key)
        has_keys = any(other.startswith(f"{key}.") for other in self._examples) and not key.startswith("env.kwargs.")
        return has_keys or key == "env.kwargs" or self._examples.get(key) == []

    @cached_property
    def _examples(self) -> Config:
        """Each key's value in the first file that has it, which shows what kind of value it takes."""
        examples: Config = {}
        for name, files in self.named.items():
            for folder, file in files if name.partition("/")[0] in (*GROUPS, "config", "hydra") else ():
                with suppress(BadInput):  # a broken file is reported when it is used
                    examples = flatten(_placed(name, read_document(folder / file))[0]) | examples
        return examples


@cache
def packaged_library() -> Library:
    """Without the user's files."""
    return Library([])


def _untuned(name: str, key: str) -> str:
    """A tuned file puts a part's settings under its name."""
    part, *rest = key.split(".")
    return ".".join([part, *rest[1:]]) if name.startswith("tuned/") and part in SUPPORTING_KINDS else key


def _placed(name: str, document: Document) -> tuple[Config, str]:
    """A file's values at the config's root, and the prefix that its keys got."""
    group = name.rpartition("/")[0]
    if group.startswith("hydra"):
        package = group.replace("/", ".")
    else:
        top = group.partition("/")[0]
        package = top if top in GROUPS and top not in document.content else ""
    if document.package not in (None, "_group_"):
        package = str(document.package).removeprefix("_global_").strip(".")
    prefix = f"{package}." if package else ""
    values: Config = {}
    for key, value in document.content.items():
        # An empty `algo:` must not undo an `algo.lr:` above it.
        if value is not None or lookup(values, f"{prefix}{key}") is None:
            values = merge(values, unflatten({f"{prefix}{key}": value}))  # also a dotted key, as in `algo.lr: 0.001`
    return values, prefix


def refuse_dotted_count(key: str, text: str, where: str = "", example: Any = None) -> None:
    """Where a whole number is wanted, 100.000 is likelier to mean a hundred thousand than a hundred."""
    from rl_runner.config.schema import RULES  # late, because it reads the source of every part

    for number in filter(_DOTTED_THOUSAND.fullmatch, re.findall(r"[\w.+-]+", text)):
        for form in (float(number), [float(number)]):
            with suppress(KeyError, TypeError, ValueError):
                example = RULES[key].read(form)
        if type(example[0] if isinstance(example, list) and example else example) is int:
            small, large = number.removesuffix(".000"), number.replace(".", "_")
            raise BadInput(f"{key}{where} has {number}, which could be {small} or {large}. Write one of those.")
