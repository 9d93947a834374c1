"""Hashes of the source that decides a run's numbers, without importing it. Comments and layout do not count."""

from __future__ import annotations

import ast
import hashlib
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

import gymnasium

from rl_runner.config.definitions import fingerprints
from rl_runner.config.fingerprint import Fingerprint
from rl_runner.config.tree import Config
from rl_runner.envs.make import wrapper_call
from rl_runner.registry import KINDS, allow_local_imports, target_of

_ROOT = Path(__file__).resolve().parents[2]
_LEARNING_CODE = (
    *(kind.package for kind in KINDS.values()),
    "nn",
    "speed",
    "envs",
    "training",
    "policies.evaluate",
    "part",
    "seeds",
)
# Covered by their recorded versions, wherever they lie.
_VERSIONED = {"torch", "numpy", "gymnasium", "mujoco"}


def code_hashes(config: Config) -> dict[str, str]:
    allow_local_imports()
    modules = {
        **{
            kind.noun: [
                name.partition(":")[0] for name in (target_of(part, config[part]["class"]), kind.target(kind.base))
            ]
            for part, kind in KINDS.items()
        },
        "environment": _environment_modules(config["env"]),
        "loop": ["rl_runner.training.loop"],
    }
    if callbacks := config.get("callbacks"):
        modules["callbacks"] = [wrapper_call(entry)[0].partition(":")[0] for entry in callbacks]
    sections = {kind.noun: config[part] for part, kind in KINDS.items()}
    sections |= {"environment": config["env"], "callbacks": callbacks}
    return {name: _hash_with_imports(starts, fingerprints(sections.get(name))) for name, starts in modules.items()}


def changed_parts(before: dict[str, str], now: dict[str, str]) -> list[str]:
    return [part for part, digest in now.items() if before.get(part, digest) != digest]


def _environment_modules(env: Config) -> list[str]:
    module, _, name = env["id"].rpartition(":")
    entry_point = gymnasium.registry[name].entry_point if name in gymnasium.registry else ""
    defined_in = (
        entry_point.partition(":")[0] if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")
    )
    modules = [module, defined_in]
    for entry in env["wrappers"] + env["train_wrappers"]:
        wrapper = wrapper_call(entry)[0]
        modules.append(wrapper.rpartition(":" if ":" in wrapper else ".")[0] or "rl_runner.envs.wrappers")
    # Gymnasium's own tasks are covered by its recorded version.
    return [module for module in modules if module and not module.startswith("gymnasium")]


def _hash_with_imports(starts: list[str], defined: list[Fingerprint]) -> str:
    """`defined` are the classes and functions of a script or notebook."""
    packages = {start.partition(".")[0] for start in starts}
    seen = {found.digest: "" for found in defined}
    waiting = [*starts, *(module for found in defined for module in found.modules)]
    looked_for: set[str] = set()
    while waiting:
        module = waiting.pop()
        file = None if module in looked_for else _source_file(module, packages)
        looked_for.add(module)
        if file is not None:
            seen[module], imports = _read(module, file, file.stat().st_mtime_ns)
            waiting += imports
    if "rl_runner.speed.native" in seen:
        seen["kernels"] = _kernel_source()
    return hashlib.sha256(repr(sorted(seen.items())).encode()).hexdigest()[:16]


def _kernel_source() -> str:
    text = "".join(file.read_text() for file in sorted((_ROOT / "rl_runner/speed/kernels").glob("*.[ch]")))
    return "".join(re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL).split())


def _source_file(module: str, packages: set[str]) -> Path | None:
    """The file, if it is rlrun's learning code, the user's own, or of a package that a part comes from."""
    top, *rest = module.split(".")
    if top == "rl_runner":
        roots = [_ROOT / top] if ".".join(rest).startswith(_LEARNING_CODE) else []
    elif top in sys.stdlib_module_names or top in (*_VERSIONED, "__main__"):
        roots = []
    else:
        spec = getattr(sys.modules.get(top), "__spec__", None) or PathFinder.find_spec(top)
        places = [] if spec is None else spec.submodule_search_locations or [str(spec.origin).removesuffix(".py")]
        roots = [place for place in map(Path, places) if top in packages or not _is_installed(place)]
    files = (Path(f"{root.joinpath(*rest)}{ending}") for root in roots for ending in (".py", "/__init__.py"))
    return next((file for file in files if file.is_file()), None)


@cache
def _is_installed(place: Path) -> bool:
    """A library, in this environment or any other on the path: the user's site, a cluster's module, `pip --target`."""
    in_site = place.parent.name in ("site-packages", "dist-packages")
    return in_site or any(place.parent.glob(f"{place.name}-*.dist-info"))


@cache
def _read(module: str, file: Path, modified: int) -> tuple[str, list[str]]:
    """The code in a canonical form, and the modules it imports."""
    imports: list[str] = []
    try:
        tree = ast.parse(file.read_bytes())
        package = module.split(".") if file.name == "__init__.py" else module.split(".")[:-1]
        imports += _imports(tree, package)
        for node in _statements(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
                node.body = node.body[1:] or [ast.Pass()]
        return ast.unparse(tree), imports
    except (SyntaxError, ValueError, RecursionError):  # generated formulas can nest too deeply to print
        return file.read_text(errors="replace"), imports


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
