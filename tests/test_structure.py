"""Imports go one way, torch's private names stay in one place, and released import paths keep working."""

import ast
import re
from importlib import import_module
from pathlib import Path

import pytest
from support import REPO

PACKAGE = REPO / "rl_runner"
LEVELS = [
    "__main__",
    "cli",
    "jobs",
    "training",
    "policies report callbacks",
    "runs",
    "algorithms rewards networks",
    "buffers",
    "part",
    "nn",
    "speed",
    "demos",
    "envs",
    "options",
    "config",
    "__init__ arguments errors files machine moved opengl registry rules seeds state stop",
]
DEPTH = {name: depth for depth, names in enumerate(LEVELS) for name in names.split()}
GROUND = len(LEVELS) - 1
FILES = {file: file.relative_to(PACKAGE).parts[0].removesuffix(".py") for file in PACKAGE.rglob("*.py")}


def imports(node):
    """Late ones too, but not those that only annotations need."""
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def test_imports_go_down():
    upward = []
    for file, own in FILES.items():
        for name in imports(ast.parse(file.read_bytes())):
            other = name.split(".")[1] if name.startswith("rl_runner.") else own
            if other != own and DEPTH[other] <= DEPTH[own] and DEPTH[other] != GROUND:
                upward.append(f"{file.relative_to(PACKAGE)} imports {name}")
    assert not upward


def test_only_speed_uses_torchs_private_names():
    private = re.compile(r"\btorch(\.\w+)*\._[a-zA-Z]|\._(modules|parameters|buffers|forward_\w*hooks)\b")
    assert {own for file, own in FILES.items() if private.search(file.read_text())} == {"speed"}


@pytest.mark.parametrize("line", Path(__file__).with_name("released_modules.txt").read_text().splitlines())
def test_released_modules_import(line):
    for name in line.split():
        assert Path(import_module(f"rl_runner.{name}").__file__).is_relative_to(PACKAGE)


def test_an_old_path_gives_the_module_itself():
    from rl_runner.runs.identity import same_value

    from rl_runner.nn import native

    assert native is import_module("rl_runner.speed.native")
    assert same_value is import_module("rl_runner.config.identity").same_value
