"""Imports go one way, torch's private names stay in one place, and the paths in stored pickles hold."""

import ast
import re
from importlib import import_module

import pytest
from support import REPO

import rl_runner

PACKAGE = REPO / "rl_runner"
LEVELS = [
    "__main__",
    "cli",
    "jobs",
    "preflight",
    "training",
    "policies report callbacks",
    "runs",
    "algorithms rewards",
    "buffers",
    "nn",
    "parts",
    "speed",
    "demos",
    "envs",
    "config",
    "__init__ errors ground rules",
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


# A stored notebook's classes name their bases by module.
RELEASED_BASES = {
    "base": "Algorithm",
    "crossq": "CrossQ",
    "ddpg": "DDPG",
    "discrete_sac": "DiscreteSAC",
    "distributional": "C51 QRDQN",
    "dqfd": "DQfD",
    "dqn": "DQN",
    "drq_v2": "DrQv2",
    "flashsac": "FlashSAC",
    "iql": "IQL",
    "munchausen": "MunchausenDQN",
    "offline": "BC TD3BC",
    "ppo": "PPO",
    "redq": "REDQ",
    "sac": "SAC",
    "simba_v2": "SimbaV2",
    "td3": "TD3",
    "td7": "TD7",
    "tqc": "TQC",
}


@pytest.mark.parametrize(("module", "names"), RELEASED_BASES.items())
def test_algorithms_keep_their_paths(module, names):
    for name in names.split():
        assert getattr(import_module(f"rl_runner.algorithms.{module}"), name) is getattr(rl_runner, name)


def test_every_public_name_resolves():
    assert {"train", "load_policy", "SAC"} < set(rl_runner.__all__)
    assert [getattr(rl_runner, name).__name__ for name in rl_runner.__all__] == rl_runner.__all__
