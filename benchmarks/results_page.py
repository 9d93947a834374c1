"""Rewrites the page and the figure of each folder in results/, with `rlrun report`.

python benchmarks/results_page.py --published CSV [TABLE ...]
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

import rl_runner

ROOT = Path(__file__).resolve().parents[1]
_CAR_TIME_LIMIT = 200
_LEFT_OUT = ("Across tasks", "Probability of improvement")  # they mean little over two tasks


def first_flag(lengths: pd.DataFrame) -> str:
    steps = lengths.step[lengths.value < _CAR_TIME_LIMIT]
    return f"{steps.iloc[0]:,}" if len(steps) else "never"


def last_hundred(returns: pd.DataFrame) -> str:
    return f"{returns.value.tail(100).mean():.1f}"


@dataclass(frozen=True)
class Section:
    flags: str = ""
    column: str = "return_mean"
    last: int = 1
    digits: int = 1
    published: bool = False  # whether the published curves are drawn too
    title: str = ""  # where capitalising the folder's name is wrong
    from_log: dict[str, Callable[[pd.DataFrame], str]] = field(default_factory=dict)  # more columns, from train.csv


SECTIONS = {
    "control": Section(),
    "goals": Section("--metric success --reach 0.95", "success_rate", digits=2),
    "exploration": Section(from_log={"Step of the first flag": first_flag}),
    "imitation": Section("--experiment d*"),  # all but the expert, which is shorter
    "mujoco": Section("--reach 6000", last=5, digits=0, published=True, title="MuJoCo"),
    "sac-rates": Section(last=5, digits=0, published=True, title="SAC's rates"),
    "td3-start": Section(
        "--experiment td3* --step 200000 --baseline results/td3-start/sb3/*.csv",
        last=5,
        digits=0,
        published=True,
        title="TD3's start",
    ),
    "baselines": Section(last=2, digits=0),
    "offline": Section(digits=0),
    "cartpole": Section(title="CartPole"),
    "ppo": Section(digits=0, title="PPO"),
    "ppo-lanes": Section("--reach 475", title="PPO with 64 lanes"),
    "ppo-1024": Section(title="PPO with 1,024 lanes"),
    "ppo-counts": Section(digits=0, title="PPO with 256 and 4,096 lanes"),
    "memory": Section(digits=2),
    "pqn": Section(title="PQN"),
    "pqn-minatar": Section(title="PQN on MinAtar"),
    "robots": Section(digits=0, title="The robot libraries' PPO"),
    "pixels": Section(
        title="Atari, MinAtar and DeepMind Control", from_log={"Last 100 training episodes": last_hundred}
    ),
}


def report(name: str, flags: list[str]) -> str:
    """Saves the figure, and returns the tables."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "rl_runner", "report", f"results/{name}", "--out", folder, *flags]
        subprocess.run(command, cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
        (ROOT / "results" / name / "curves.png").write_bytes(Path(folder, "curves.png").read_bytes())
        parts = re.split(r"^## ", Path(folder, "summary.md").read_text(), flags=re.MULTILINE)[1:]
    return "".join(f"## {part}" for part in parts if not part.startswith(_LEFT_OUT))


def baseline_flags(name: str, published: Path) -> list[str]:
    """Published curves, of any version of the tasks that we have runs on."""
    tasks = sorted(folder.name.rpartition("-v")[0] for folder in (ROOT / "results" / name).glob("*-v*"))
    return ["--baseline", str(published), *(f"--env={task}-v*" for task in tasks)]


def each_seed(name: str, section: Section) -> str:
    header = ["Task", "Experiment", "Step", "Scores, from seed 0", *section.from_log]
    rows = [header, [":--"] * len(header)]
    for (env, experiment), frame in rl_runner.load_results(ROOT / "results" / name).groupby(["env", "experiment"]):
        seeds = [run for _, run in frame.groupby("seed")]
        scores = [f"{run[section.column].tail(section.last).mean():.{section.digits}f}" for run in seeds]
        ends = [f"{run.step.max():,}" for run in seeds]
        rows.append([env, experiment, "; ".join(ends if len(set(ends)) > 1 else ends[:1]), "; ".join(scores)])
        for read in section.from_log.values():
            rows[-1].append("; ".join(read(pd.read_csv(Path(run.path.iloc[0], "train.csv"))) for run in seeds))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--published", type=Path, required=True, help="the curves to draw beside the MuJoCo runs")
    parser.add_argument("tables", nargs="*", default=[name for name in SECTIONS if (ROOT / "results" / name).exists()])
    options = parser.parse_args()
    for name in options.tables:
        section = SECTIONS[name]
        flags = [*section.flags.split(), "--last", str(section.last)]
        if section.published:
            flags += baseline_flags(name, options.published.resolve())
        title = section.title or name.capitalize()
        opening = f"# {title}\n\nWritten by `benchmarks/results_page.py`. See [Results](../../docs/results.md)."
        parts = opening, "![Learning curves](curves.png)", each_seed(name, section), report(name, flags)
        (ROOT / "results" / name / "README.md").write_text("\n\n".join(map(str.strip, parts)) + "\n")


if __name__ == "__main__":
    main()
