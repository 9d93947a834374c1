"""Reads what a built-in part declares without importing its module, so that a mistake does not wait for torch."""

import ast
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).resolve().parents[2]
_QUICK = ("rl_runner.config", "rl_runner.ground", "rl_runner.errors")  # these import no torch


def outline(module: str, name: str) -> Any:
    """The object itself if that costs nothing. Otherwise a class has only its bases, attributes and class methods."""
    if module in sys.modules or module.startswith(_QUICK) or not module.startswith("rl_runner."):
        found = import_module(module)
        return getattr(found, name) if hasattr(found, name) else import_module(f"{module}.{name}")
    return _from_source(module, name)


@cache
def _from_source(module: str, name: str) -> Any:
    node = _statements(module)[name]
    if isinstance(node, ast.ImportFrom):
        return outline(str(node.module), name)
    if isinstance(node, ast.ClassDef):
        node.body = [member for member in node.body if _declares(member)] or [ast.Pass()]
    for inner in ast.walk(node):
        for annotation in {"annotation", "returns"}.intersection(inner._fields):
            setattr(inner, annotation, ast.Constant(None))
    used = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)} & _statements(module).keys() - {name}
    namespace = {"__name__": module} | {other: _from_source(module, other) for other in used}
    exec(compile(ast.fix_missing_locations(ast.Module([node], [])), module, "exec"), namespace)
    return namespace[name]


def _declares(member: ast.stmt) -> bool:
    if isinstance(member, ast.FunctionDef):
        return "classmethod" in map(ast.unparse, member.decorator_list)
    return isinstance(member, ast.Assign | ast.AnnAssign | ast.AugAssign)


@cache
def _statements(module: str) -> dict[str, ast.stmt]:
    """By the name that each defines."""
    found: dict[str, ast.stmt] = {}
    for node in ast.parse(_ROOT.joinpath(*module.split(".")).with_suffix(".py").read_bytes()).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            found |= {alias.asname or alias.name: node for alias in node.names}
        elif isinstance(node, ast.ClassDef | ast.FunctionDef | ast.Assign):
            found[ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else node.name] = node
    return found
