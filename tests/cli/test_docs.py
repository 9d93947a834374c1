"""The manual's commands, at small sizes, and its links."""

import json
import re
import shlex
import shutil

import pandas as pd
import pytest
from support import REPO

from rl_runner.cli import main
from rl_runner.jobs.launchers.local import Here, Processes
from rl_runner.runs.folder import find_runs

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
SMALL = ["total_steps=40", "algo.warmup_steps=20", "algo.batch_size=8", "eval.episodes=1", "device=cpu"]
ALSO = {
    "algo=ppo": ["algo.warmup_steps=0", "algo.rollout_steps=16", "env.count=2"],
    "algo=der": ["algo.warmup_steps=38", "eval.max_steps=5", "eval.cut=scored"],
    "env.pixels=true": ["env.max_episode_steps=10"],
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    words = [shlex.split(line, comments=True) for line in lines]
    return [line[1:] for line in words if line[:1] in (["rlrun"], ["scripts/run"])]


@pytest.fixture
def run(here, monkeypatch):
    """Sweeps run in this process, since starting others takes most of the time and has its own tests."""
    monkeypatch.setattr(Processes, "run", Here.run)

    def run(args):
        if args[0] not in main.COMMANDS:
            small = SMALL + next((more for word, more in ALSO.items() if word in args), [])
            given = {word.partition("=")[0]: word for word in small}
            args = [word for word in args if word.partition("=")[0] not in given] + [*given.values()]
        monkeypatch.setattr("sys.argv", ["rlrun", *args])
        assert main.main() == 0, args

    return run


@pytest.mark.parametrize(
    "name",
    [
        "README",
        "memory",
        "configuration",
        "environments",
        "resuming",
        "python",
        "speed",
        "images",
        "offline",
        "callbacks",
    ],
)
@pytest.mark.sampled
def test_a_pages_commands_run(here, run, monkeypatch, name):
    (page,) = (page for page in PAGES if page.stem == name)
    shutil.copytree(REPO / "examples" / "own_parts", here, dirs_exist_ok=True)
    for block in (block for block in blocks(page, "python") if block.startswith("# ")):
        (here / block.splitlines()[0].removeprefix("# ")).write_text(block)
    monkeypatch.syspath_prepend(here)
    for args in commands(page):
        run(args)
    runs = find_runs(here)
    assert runs and {one.status() for one in runs} == {"finished"}
    for one in runs:  # each has made updates, and has been scored at its end
        assert any(name.endswith("loss") for name in pd.read_csv(one.train_file).name), one.path
        assert not one.read_config()["eval"]["episodes"] or one.last_evaluation()["step"] >= 40


def test_the_variants_page_runs_and_its_examples_are_recorded(here, run, monkeypatch):
    page = REPO / "docs" / "variants.md"
    for block in blocks(page, "python") + blocks(page, "yaml"):
        path = here / block.splitlines()[0].removeprefix("# ")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block)
    monkeypatch.syspath_prepend(here)
    for args in commands(page):
        run(args)
    records = [json.loads(file.read_text()) for file in here.glob("outputs/*/*/seed_*/run.json")]
    assert [(record["recorded"], record["unread_options"]) for record in records] == [(True, {})] * 5


def test_the_yaml_examples_train(here, run):
    for block in (block for page in PAGES for block in blocks(page, "yaml") if block.startswith("# my_conf/")):
        path = here / block.splitlines()[0].removeprefix("# ")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block.replace("my_module:MyShaping", "toys:PayDouble").replace("weight", "factor"))
    for choice in ("algo=wide_td3", "+experiment=ablation", "algo=dqn env=shaped_car"):
        run(["--config-dir", "my_conf", *choice.split()])
    assert len(list(here.glob("outputs/*/*/seed_0/eval.csv"))) == 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_readme_links_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])
