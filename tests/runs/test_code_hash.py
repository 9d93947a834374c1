"""Which source counts as a run's code."""

import os
import sys

import pytest

import rl_runner
from rl_runner.config.fingerprint import fingerprint as digest_of
from rl_runner.runs.code_hash import read_code

CONFIG = {
    "algo": {"class": "td3"},
    "buffer": {"class": "uniform"},
    "reward": {"class": "env"},
    "network": {"class": "auto"},
    "env": {"id": "hashed_task:Task", "wrappers": [], "train_wrappers": []},
    "eval": {"envs": {}},
    "callbacks": [],
}


@pytest.fixture(autouse=True)
def forget_the_modules():
    yield
    for module in ("hashed_task", "hashed_helper"):
        sys.modules.pop(module, None)


def changes_the_hash(file, text):
    before = read_code(CONFIG).parts["environment"]
    modified = file.stat().st_mtime + 1
    file.write_text(text)
    os.utime(file, (modified, modified))
    return read_code(CONFIG).parts["environment"] != before


@pytest.mark.parametrize(
    ("folder", "metadata", "counts"),
    [
        ("my_code", "another_library-1.0.dist-info", True),
        ("other_env/site-packages", None, False),
        ("system/dist-packages", None, False),
        ("pip_target", "hashed_helper-1.0.dist-info", False),
    ],
)
def test_an_import_counts_unless_it_is_an_installed_library(here, monkeypatch, folder, metadata, counts):
    helper = here / folder / "hashed_helper.py"
    helper.parent.mkdir(parents=True)
    helper.write_text("GRAVITY = 9.8")
    if metadata:
        (helper.parent / metadata).mkdir()
    (here / "hashed_task.py").write_text("import hashed_helper")
    monkeypatch.syspath_prepend(helper.parent)
    assert changes_the_hash(helper, "GRAVITY = 1.6") == counts


def test_a_very_long_formula_is_hashed_with_its_imports(here, monkeypatch):
    monkeypatch.syspath_prepend(here)
    task, helper = here / "hashed_task.py", here / "hashed_helper.py"
    helper.write_text("GRAVITY = 9.8")
    task.write_text("import hashed_helper\nENERGY = " + " + ".join(["x"] * 900))
    assert changes_the_hash(task, task.read_text() + " + y")
    assert changes_the_hash(helper, "GRAVITY = 1.6")


def test_a_stored_class_keeps_its_digest_though_its_base_has_moved():
    digests = [
        digest_of(type("Mine", (base,), {"width": 3})).digest for base in (rl_runner.Network, rl_runner.Residual)
    ]
    assert digests == ["3950a80e437d77a6", "78df3287e67bab9c"]  # as commit 56c9a22 gives them
