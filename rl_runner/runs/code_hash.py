"""Digests of the source and files that decide a run's numbers. Comments and layout do not count."""

import ast
import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import gymnasium

from rl_runner.config.definitions import fingerprints
from rl_runner.config.env_ids import canonical_id, working_folder
from rl_runner.config.fingerprint import DATA_FILE, SAVED_UNHEARD
from rl_runner.config.registry import KINDS, allow_local_imports, target_of
from rl_runner.config.tree import Config
from rl_runner.errors import BadInput
from rl_runner.ground.machine import output_of
from rl_runner.runs.imported import ModuleFile, earlier_digests, reassigned
from rl_runner.runs.input_files import FILE, file_digest, models_in, named_files, stamp
from rl_runner.runs.named import Named, is_installed, is_standard, named_in, places_of

_PACKAGE = Path(__file__).resolve().parents[1]
_LEARNING_CODE = (
    *(kind.package for kind in KINDS.values()),
    "speed",
    "envs",
    "training",
    "policies.evaluate",
    "parts",
    "ground.seeds",
)
# Covered by their recorded versions, wherever they lie.
_VERSIONED = {"torch", "numpy", "gymnasium", "mujoco"}
_NAMES_OBJECT = re.compile(r":|\.[A-Z]\w*$")  # an argument such as rewards:shaped, and not train.log
_IMPORTED_BY_NAME = re.compile(r"(?:import_module|__import__)\('(\w[\w.]*)'")
_QUOTED_FILE = re.compile(f"'({DATA_FILE})'")


@dataclass
class Code:
    parts: dict[str, str] = field(default_factory=dict)  # each with all that it imports, rlrun's source included
    # One for each module, definition and file. A library's names hold its release, so an upgrade changes none.
    sources: dict[str, str] = field(default_factory=dict)
    imported: dict[str, str] = field(default_factory=dict)  # the earlier ones of modules that this process still runs
    files: dict[str, Path] = field(default_factory=dict)  # those that are no modules
    maybe_saved: set[str] = field(default_factory=set)  # of those, the ones that only a change shows to be outputs


def read_code(config: Config) -> Code:
    allow_local_imports()
    code = Code()
    for part, kind in KINDS.items():
        ours = [target_of(part, config[part]["class"]), kind.target(kind.base)]
        _add_part(code, kind.noun, {part: config[part]}, [name.partition(":")[0] for name in ours])
    scored = config["env"] | {"train_wrappers": []}
    _add_part(code, "environment", {"env": scored, "eval": {"envs": config["eval"]["envs"]}}, [])
    if config["env"]["train_wrappers"]:  # apart, since they make no other task
        _add_part(code, "training's environment", {"env": config["env"]}, [])
    _add_part(code, "loop", {}, ["rl_runner.training.loop"])
    if config["callbacks"]:
        _add_part(code, "callbacks", {"callbacks": config["callbacks"]}, [])
    return code


def _add_part(code: Code, noun: str, section: Config, starts: list[str]) -> None:
    names, folders = list(named_in(section)), [Path.cwd()]
    for named in [named for named in names if named.role == "environment"]:
        with suppress(BadInput):  # which whatever makes the environment reports
            canonical_id(named.text, [])  # registers it
        folders.append(working_folder(named.text))
        if spec := gymnasium.registry.get(named.text.rpartition(":")[2]):
            made_by = spec.entry_point
            starts.append(made_by.partition(":")[0] if isinstance(made_by, str) else getattr(made_by, "__module__", ""))
            names += named_in(spec.kwargs, "env.kwargs")
    starts += [named.module for named in names if named.role != "argument"]
    starts += ["rl_runner.envs.wrappers" for named in names if named.role == "wrapper" and not named.module]
    packages = {start.partition(".")[0] for start in starts}

    defined = fingerprints(section)
    code.sources |= {name: found.digest for name, found in defined.items()}
    code.sources |= {f"the definition of {name}": one.parameters for name, one in defined.items() if one.parameters}
    seen = {found.digest: "" for found in defined.values()}
    starts += [module for found in defined.values() for module in found.modules]
    starts += [named.module for named in names if _NAMES_OBJECT.search(named.text)]
    names += [Named("file", text) for found in defined.values() for text in found.files]
    own: dict[str, ModuleFile] = {}
    for module, place, file, text, imports in _with_imports(starts, packages):
        seen[module] = text
        code.sources[_name_of(module, _release(place))] = _short_digest(text)
        if not _release(place):
            own[module] = ModuleFile(file, _short_digest(text), imports)
            folders.append(file.parent)
            names += [Named("file", literal) for literal in _QUOTED_FILE.findall(text)]
    code.imported |= {_name_of(module): digest for module, digest in earlier_digests(own).items()}
    for module, values in reassigned({module: seen[module] for module in own}):
        code.sources[f"the value of a constant in {module}"] = _short_digest(repr(values))
    if "rl_runner.speed.native" in seen:
        seen["kernels"] = _kernel_source()
    quoted = [named.text for named in names if named.key == "file"]
    code.maybe_saved |= {FILE + text for text in quoted if re.search(rf"\.({SAVED_UNHEARD})$", text)}
    for name, path in named_files([named for named in names if named.role == "argument"], folders):
        code.files[name] = path
        code.sources[name] = _short_digest(_read(path, stamp(path))[0]) if path.suffix == ".py" else file_digest(path)
        for file, digest in models_in(path).items():
            model = f"{file.relative_to(path).as_posix()} in {name}"
            code.files[model], code.sources[model] = file, digest
    code.parts[noun] = _short_digest(repr(sorted(seen.items())))


def _name_of(module: str, release: str = "") -> str:
    return f"the module {module} ({release})" if release else f"the module {module}"


@cache
def _short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _with_imports(starts: list[str], packages: set[str]) -> Iterator[tuple[str, Path, Path, str, list[str]]]:
    """Each module's name, top-level package, file, text and imports."""
    waiting, looked_for = list(starts), {""}
    while waiting:
        if (module := waiting.pop()) in looked_for:
            continue
        looked_for.add(module)
        for place, file in _source_files(module, packages)[:1]:
            text, imports = _read(file, stamp(file), module)
            yield module, place, file, text, imports
            waiting += imports
            if not _release(place):  # importing a module runs its package too
                waiting.append(module.rpartition(".")[0])


@cache
def _kernel_source() -> str:
    text = "".join(file.read_text() for file in sorted((_PACKAGE / "speed/kernels").glob("*.[ch]")))
    return "".join(re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL).split())


def _source_files(module: str, packages: set[str]) -> list[tuple[Path, Path]]:
    """If it is rlrun's learning code, the user's own, or of a package that a part comes from."""
    top, *rest = module.split(".")
    if top == "rl_runner":
        return _our_files(module) if ".".join(rest).startswith(_LEARNING_CODE) else []
    if is_standard(top) or top in (*_VERSIONED, "__main__"):
        return []
    return _files_in([place for place in places_of(top) if top in packages or not is_installed(place)], module)


@cache
def _our_files(module: str) -> list[tuple[Path, Path]]:
    return _files_in([_PACKAGE], module)


def _files_in(places: list[Path], module: str) -> list[tuple[Path, Path]]:
    top, *rest = module.split(".")
    found = []
    for place in places:
        stem = (place.with_name(top) if place.is_file() else place).joinpath(*rest)
        endings = [".py", "/__init__.py", *EXTENSION_SUFFIXES * (not _release(place))]
        found += [(place, file) for ending in endings if (file := Path(f"{stem}{ending}")).is_file()]
    return found


@cache
def _release(place: Path) -> str:
    """What an upgrade of a top-level package changes, and an edit does not. Empty for the user's own."""
    if place == _PACKAGE and not is_installed(place):
        return f"rlrun {metadata.version('rlrun')} {_last_pull()}".strip()
    if not is_installed(place):
        return ""
    for record in sorted(place.parent.glob("*.dist-info/RECORD")):
        # The installer's list of checksums tells two builds of one version apart.
        if own := re.findall(rf"(?m)^{re.escape(place.name)}[/,].*sha256.*", record.read_text(errors="replace")):
            built_here = "dir_info" in (metadata.Distribution.at(record.parent).read_text("direct_url.json") or "")
            if built_here and place != _PACKAGE:
                return ""
            return f"{record.parent.stem} {_short_digest(repr(sorted(own)))[:8]}"
    return "installed"


def _last_pull() -> str:
    """The commit of rlrun's checkout on which the user's own commits and edits build."""
    git = ("git", "-C", str(_PACKAGE))
    return (output_of(*git, "merge-base", "HEAD", "@{upstream}") or output_of(*git, "rev-parse", "HEAD") or "")[:8]


@cache
def _read(file: Path, modified: object, module: str = "") -> tuple[str, list[str]]:
    """The code in a canonical form, and the modules it imports."""
    imports: list[str] = []
    try:
        tree = ast.parse(file.read_bytes())
        package = module.split(".") if file.name == "__init__.py" else module.split(".")[:-1]
        imports += _imports(tree, package)
        for node in _statements(tree):
            if isinstance(body := getattr(node, "body", None), list):
                empty = [] if node is tree else [ast.Pass()]
                body[:] = [line for line in body if not _is_prose(line)] or empty
        return (text := ast.unparse(tree)), imports + _IMPORTED_BY_NAME.findall(text)
    except (SyntaxError, ValueError, RecursionError):  # generated formulas can nest too deeply to print
        return file.read_text("latin-1"), imports


def _is_prose(line: ast.AST) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant) and isinstance(line.value.value, str)


def _statements(tree: ast.AST) -> list[ast.AST]:
    """As `ast.walk`, without the expressions, which are most of the nodes."""
    nodes = [tree]
    for node in nodes:
        for block in ("body", "orelse", "handlers", "finalbody", "cases"):
            nodes += getattr(node, block, ())
    return nodes


def _imports(tree: ast.AST, package: list[str]) -> Iterator[str]:
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) - node.level + 1] if node.level else []
            source = ".".join([*parents, *([node.module] if node.module else [])])
            if source:
                yield from (source, *(f"{source}.{alias.name}" for alias in node.names))
