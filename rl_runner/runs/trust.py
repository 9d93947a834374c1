"""What a stored config may run. docs/policies.md has the rules."""

import inspect
import pickletools
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import all_suffixes
from pathlib import Path

from rl_runner.config import definitions
from rl_runner.config.library import GROUPS
from rl_runner.config.registry import KINDS, allow_local_imports, import_user_module
from rl_runner.config.tree import Config
from rl_runner.config.upgrade import read_saved
from rl_runner.config.yaml_files import read_document
from rl_runner.errors import BadInput
from rl_runner.ground.files import read_text, walk
from rl_runner.runs.folder import RunFolder, find_runs
from rl_runner.runs.named import Named, is_standard, named_in, places_of, unpickling_keys
from rl_runner.runs.relocate import module_folder
from rl_runner.runs.seal import folder_seal, policy_seal

_IN_MEMORY = ("__main__", definitions.INLINE)
_CODE_FILE = re.compile(r".*\.(pyc?|pkl|pickle|joblib|pth?|so|dll|dylib|sh|exe|bat)", re.IGNORECASE | re.DOTALL)
_DATA_FILE = re.compile(r"[\w-]+\.(xml|urdf|sdf|csv|txt|log|json|ya?ml|toml|np[yz]|h5|hdf5|png)")
_CODE_TEXT = re.compile(r"\w\(.*\)|\b(lambda|import)\b", re.DOTALL)
_MOST_SHOWN = 10


class Untrusted(BadInput):
    """A run would execute code that the user has not agreed to."""


def needs_seal(config: Config) -> bool:
    """False if anyone could open the run."""
    arguments = (named.text for named in named_in(config) if named.role == "argument")
    names_code = any(_CODE_TEXT.search(text) or _CODE_FILE.fullmatch(text) for text in arguments)
    return names_code or any(named.module for named in named_in(config)) or bool(unpickling_keys(config))


def admit_run(run: RunFolder, trust: bool, *, training: bool, replace: bool = True) -> str | None:
    """Make the code of the user's own or a trusted run available, and return its modules' folder; or else vet it."""
    config, record = read_saved(run.config_file), run.read_record()
    packed = definitions.stored_in(run.path)
    if trust or record.get("seal") == folder_seal(config, record.get("module_folder"), packed):
        allow_local_imports(folder := module_folder(run))
        definitions.restore(packed, run.path, replace)
        return folder
    _refuse_working_in(run.path)
    brought = [*_brought_modules(config, run), *_brought_definitions(config, packed)]
    _refuse(run.path, [*brought, *_objections(config if training else config | {"demos": {}}, run.path)])
    return None


def admit_policy(config: Config, file: Path) -> None:
    """A policy file has a config of its own, which need not be its folder's."""
    if config.get("seal") != policy_seal(config):
        place = file.parent if RunFolder(file.parent).record_file.exists() else file
        _refuse_working_in(place)
        _refuse(file, _objections(config | {"demos": {}}, place))


def admit_source(path: Path) -> None:
    """Of a run that another starts from, only the parts' classes are ever imported."""
    path = path.parent if path.is_file() else path
    for run in [RunFolder(path)] if RunFolder(path).config_file.exists() else find_runs(path):
        _refuse_working_in(run.path)
        config = read_saved(run.config_file)
        _refuse(run.path, _objections({part: config.get(part) for part in KINDS}, run.path))


def admit_config_dir(folder: Path, trust: bool) -> None:
    """A folder of YAML files is the user's own input, unless it is a run's or holds a config that a run saved."""
    run, packed = RunFolder(folder), definitions.stored_in(folder)
    is_run = packed or run.record_file.exists() or re.fullmatch(r"seed_\d+", folder.resolve().name)
    if is_run and not trust:
        _refuse(folder, _further_yaml(run))
    if run.record_file.is_file() and run.config_file.is_file():
        admit_run(run, trust, training=True, replace=False)
    elif trust:
        definitions.restore(packed, folder, replace=False)
    elif run.config_file.is_file() and (is_run or read_text(run.config_file).startswith("# Saved by rlrun")):
        # Without run.json it is read as if written by hand, so one key can be put together from others.
        _refuse_working_in(folder if is_run else run.config_file)
        config = (document := read_document(run.config_file)).content
        unknown = (named for named in named_in(config) if "${" in named.text)
        found = [f"{named.key}: {named.text}, which may stand for anything" for named in unknown]
        found += [f"whatever `{key}` selects" for key in config if str(key).startswith(("defaults", "hydra"))]
        found += ["its keys under other names, by @package"] * bool(document.package)
        found += _brought_definitions(config, packed)
        _refuse(folder, found or _objections(config, folder if is_run else run.config_file))


def _refuse_working_in(run: Path) -> None:
    """The current folder is about to be put on the path, where any import might find a module of the run's."""
    if Path.cwd().resolve().is_relative_to(run.resolve()):
        files = (folder / name for folder, _, names in walk(Path()) for name in names)
        modules = (file for file in files if file.name.endswith(tuple(all_suffixes())))
        _refuse(run, (f"{file}, which came with the run and is in the current folder" for file in modules))
    allow_local_imports()


def _refuse(path: Path, objections: Iterable[str]) -> None:
    if found := list(dict.fromkeys(objections)):
        # Escaped, so that a stranger's text cannot redraw the terminal.
        lines = [f"  {line[:300].encode('unicode_escape').decode()}" for line in found[:_MOST_SHOWN]]
        lines += [f"  and {len(found) - _MOST_SHOWN} more"] * (len(found) > _MOST_SHOWN)
        opening = f"{path} is not marked as yours, or was changed since you made it. Opening it could run:"
        raise Untrusted("\n".join([opening, *lines, "If you trust its source, add --trust (from Python, trust=True)."]))


def _further_yaml(run: RunFolder) -> Iterator[str]:
    """rlrun saves none of these, and would read them beside the run's config."""
    if run.record_file.exists() and run.config_file.exists() and "hydra" in read_saved(run.config_file):
        yield "hydra, whose launcher can run commands"
    for folder, _, names in walk(run.path):
        for file in (folder / name for name in names if name.lower().endswith((".yaml", ".yml"))):
            top = file.relative_to(run.path).with_suffix("").parts[0].lower()
            if top in ("config", "tuned", "experiment", "hydra", *GROUPS) and file != run.config_file:
                yield f"whatever {file} names"


def _brought_modules(config: Config, run: RunFolder) -> Iterator[str]:
    folder = module_folder(run)
    for named in named_in(config) if folder else ():
        top = named.module.partition(".")[0]
        if top and not places_of(top) and any(Path(str(folder), top + ending).exists() for ending in (".py", "")):
            yield f"{named.key}: {named.text}, from {folder}"


def _brought_definitions(config: Config, packed: bytes | None) -> Iterator[str]:
    held: set[object] = set()
    with suppress(ValueError):  # reads the names without unpickling
        held = {argument for _, argument, _ in pickletools.genops(packed or b"") if isinstance(argument, str)}
    for named in named_in(config) if packed else ():
        is_lacking = named.role != "label" and not definitions.fingerprints(named.text)  # this program may define it
        if is_lacking and (named.text in held or named.module in _IN_MEMORY or _is_unknown_id(named)):
            yield f"{named.key}: {named.text}, from the run's {definitions.FILE_NAME}"


def _is_unknown_id(named: Named) -> bool:
    from rl_runner.config.env_ids import canonical_id  # late, so that most mistakes do not wait for Gymnasium

    try:
        return named.role == "environment" and not named.module and not canonical_id(named.text, [])
    except BadInput:
        return True


def _objections(config: Config, run: Path) -> Iterator[str]:
    """`run` is a folder, or a policy file that came alone."""
    yield from (f"{key}: true, which unpickles the demonstrations" for key in unpickling_keys(config))
    for named in named_in(config):
        if named.role != "label" and (cause := _objection(named, run)):
            yield f"{named.key}: {named.text}, {cause}"


def _objection(named: Named, run: Path) -> str | None:
    if named.role == "environment" and not named.key.endswith(".id"):
        return "which selects further files"  # a saved config has the id that it stood for
    module = named.module or named.text * (named.key == "algo.optimizer")  # which is imported even without a colon
    is_argument = named.role == "argument"
    if is_argument and _CODE_FILE.fullmatch(named.text):
        return None if _is_users_file(Path(named.text), run) else "a kind of file that can hold code"
    if is_argument and _CODE_TEXT.search(named.text):
        return "which reads like code"
    if not (is_standard(module) or places_of(module) or module in _IN_MEMORY):
        return None  # a built-in, a registered id, mere text, or what is not there to be run
    if any(_came_with(place, run) for place in places_of(module)):
        return "whose module came with the run"
    if is_argument and _DATA_FILE.fullmatch(named.text):
        return None
    if is_standard(module) or "__main__" in module.split(".")[1:]:
        return "which is part of Python, or a program"
    if is_argument:
        return None if _is_users_module(module, run) else "which names installed code"
    # Parts, optimisers and callbacks are refused where they are built, unless they are classes of their kind.
    return None if named.role == "class" else _foreign_function(named, run)


def _foreign_function(named: Named, run: Path) -> str | None:
    import gymnasium

    from rl_runner.config.env_ids import env_class

    if named.module in _IN_MEMORY:
        found = getattr(sys.modules.get(named.module), named.target.rpartition(":")[2], None)
    elif named.role == "environment":
        found = env_class(named.target)
    else:
        found = getattr(import_user_module(named.module, named.key), named.target.rpartition(":")[2], None)
    if found is None or (inspect.isclass(found) and issubclass(found, gymnasium.Env | gymnasium.vector.VectorEnv)):
        return None
    # What the user's module has merely imported is not the user's.
    home = getattr(found, "__module__", None) if inspect.isclass(found) or inspect.isroutine(found) else named.module
    return None if _is_users_module(str(home), run) else f"which is no {named.role} class, and not from this folder"


def _came_with(path: Path, run: Path) -> bool:
    """Inside the run, or a package around it, as `downloads.seed_0.module` would be."""
    pairs = (path.absolute(), run.absolute()), (path.resolve(), run.resolve())
    return any(one.is_relative_to(other) or other.is_relative_to(one) for one, other in pairs)


def _is_users_module(module: str, run: Path) -> bool:
    places = [] if module.startswith("rl_runner") else places_of(module)
    here = [place.parent.resolve() == Path.cwd().resolve() and not _came_with(place, run) for place in places]
    return module in _IN_MEMORY or (bool(here) and all(here))


def _is_users_file(file: Path, run: Path) -> bool:
    with suppress(OSError, ValueError):
        top, *_ = file.resolve(strict=True).relative_to(Path.cwd().resolve()).parts
        return not _came_with(Path(top), run)
    return False
