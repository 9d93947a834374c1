"""Scores many policies under many settings."""

import json
import math
import statistics
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from rl_runner.config.overrides import parse
from rl_runner.config.tree import Config, show
from rl_runner.errors import BadInput
from rl_runner.policies.evaluate import describe_score, evaluated_at, is_scored_in_batch, play, score
from rl_runner.policies.load import describe_policy, open_policy
from rl_runner.policies.output import require_writable, writing
from rl_runner.policies.policy import Policy
from rl_runner.policies.setting import config_to_play
from rl_runner.policies.video import Camera
from rl_runner.runs.cells import as_csv
from rl_runner.runs.code_hash import read_code
from rl_runner.runs.folder import RunFolder, find_runs, single_run
from rl_runner.runs.model import Run
from rl_runner.runs.named import named_modules
from rl_runner.runs.relocate import module_folder
from rl_runner.runs.trust import Untrusted
from rl_runner.speed.runtime import compute_settings

_SCORES = ("return_mean", "return_std", "length_mean", "success_rate")
_DIFFERENT = (
    "warning: This differs from the logged score. Either the code, packages or CPU have changed since training "
    "(run.json lists them), or the environment does not repeat itself from a seed{}."
)


@dataclass(frozen=True)
class Scoring:
    run: Path  # a folder, or a policy file
    which: str
    overrides: list[str]
    config: Config
    code: dict[str, str]  # the digests of what is played, which may have been edited since training

    @property
    def experiment(self) -> Path:
        """The folder of the run and its fellow seeds."""
        folder = self.run.parent if self.run.is_file() else single_run(self.run).path
        return folder.absolute().parent if RunFolder(folder).config_file.exists() else self.run

    def as_run(self) -> Run:
        env, seed = self.config["env"]["id"], self.config["seed"]
        return Run(env, "", seed, self.experiment / str(seed), {}, config=self.config, record={"code": self.code})

    def row(self, policy: Policy, scores: dict[str, Any] | None) -> dict[str, Any]:
        changed = {"env.id" if one.key == "env" else one.key: one.value for one in map(parse, self.overrides)}
        return {
            "env": policy.config["env"]["id"],
            "experiment": self.experiment.name,
            "seed": policy.config["seed"],
            "policy": self.run.name if self.run.is_file() else self.which,
            "step": policy.step,
            **changed,
            "eval_seed": self.config["seed"],
            "episodes": self.config["eval"]["episodes"],
            **{name: (scores or {}).get(name) for name in _SCORES},
            "path": str(self.run),
        }


def plan_scorings(
    paths: list[Path], which: str, grid: list[list[str]], seed: int | None, episodes: int | None, trust: bool
) -> list[Scoring]:
    """All are checked before any is played. Among several runs, one without a usable policy is left out."""
    runs: dict[Path, Path] = {}
    for path in paths:
        found = [path] if path.is_file() else [run.path for run in find_runs(path) or [single_run(path)]]
        for run in found:
            runs.setdefault(run.resolve(), run if len(found) > 1 else path)
    _refuse_namesakes([single_run(run) for run in runs.values() if run.is_dir()])
    scorings = []
    for run in runs.values():
        try:
            policy = open_policy(run, which, trust)
        except BadInput as error:
            if len(runs) == 1 or isinstance(error, Untrusted):
                raise
            print(f"warning: Left out {run}. {error}", file=sys.stderr)
            continue
        try:
            for overrides in grid:
                config = config_to_play(policy, overrides, seed, episodes)
                played: Config = config | {"eval": {"envs": {}}}
                scorings.append(
                    Scoring(run, which, overrides, config, read_code(played).parts if len(runs) > 1 else {})
                )
        except BadInput as error:
            raise BadInput(f"{run}: {error}" if len(runs) > 1 else str(error)) from error
    if not scorings:
        raise BadInput(f"None of the {len(runs)} runs has a policy to score. See rlrun status.")
    return scorings


def _refuse_namesakes(runs: list[RunFolder]) -> None:
    """A process imports a module once, so the second run would be played with the first one's code."""
    sources: dict[str, Path] = {}
    for run in runs if len(runs) > 1 else []:
        try:
            folder, named = module_folder(run), named_modules(run.read_config())
        except BadInput:
            continue  # it is left out later
        for module in [name.partition(".")[0] for name in named] if folder else []:
            for file in (Path(str(folder), module + ending).resolve() for ending in (".py", "")):
                if file.exists() and sources.setdefault(module, file) != file:
                    raise BadInput(f"These runs use both {sources[module]} and {file}. Score them in two commands.")


def play_scorings(
    scorings: list[Scoring], trust: bool, camera: Camera | None
) -> Iterator[tuple[Scoring, dict[str, Any]]]:
    for (run, which), own_scorings in groupby(scorings, lambda scoring: (scoring.run, scoring.which)):
        policy = open_policy(run, which, trust)
        print(describe_policy(policy, run, which), flush=True)
        for scoring in own_scorings:
            try:
                yield scoring, scoring.row(policy, _score(policy, scoring, camera))
            except Exception as error:  # one environment that breaks must not cost the other scores
                if len(scorings) == 1:
                    raise
                print(f"  error:  {type(error).__name__}: {error} {' '.join(scoring.overrides)}")
                yield scoring, scoring.row(policy, None)


def _score(policy: Policy, scoring: Scoring, camera: Camera | None) -> dict[str, Any]:
    config, own = scoring.config, evaluated_at(policy.step, policy.config)
    with compute_settings(config["device"]["threads"]):
        scores = camera.film(policy, config) if camera else score(play(policy, config))
    assert scores is not None
    changes = f" with {' '.join(scoring.overrides)}" if scoring.overrides else ""
    print(f"  now:    {describe_score(scores, config)}{changes}", flush=True)
    if (logged := logged_score(scoring.run, policy.step)) is not None:
        print(f"  logged: {describe_score(logged, own)}")
        if camera and is_scored_in_batch(policy, config):
            print("A film is of one lane, so its episodes are not those of the run's batch.")
        elif all(config[key] == own[key] for key in ("seed", "env", "eval")):
            warning = _DIFFERENT.format(", or drawing disturbs it" if camera else "")
            print("The two are identical." if scores == logged else warning)
    return scores


def logged_score(run: Path, step: int) -> dict[str, Any] | None:
    """The row of eval.csv at `step`; None for a policy file, or where no such row can be read."""
    if run.is_file():
        return None
    try:
        columns = single_run(run).evaluations()
        row = columns["step"].index(step)
    except (BadInput, ValueError):
        return None
    scores, success = ("return_mean", "return_std", "length_mean"), columns["success_rate"][row]
    return {key: columns[key][row] for key in scores} | {"success_rate": None if math.isnan(success) else success}


def over_seeds(scored: list[tuple[Scoring, dict[str, Any]]]) -> Iterator[tuple[str, ...]]:
    """A row of text for each experiment, policy and setting."""
    groups: dict[tuple[Any, ...], list[float | None]] = {}
    for scoring, row in scored:
        key = row["env"], scoring.experiment, _stage(scoring, row), " ".join(scoring.overrides)
        groups.setdefault(key, []).append(row["return_mean"])
    for (env, experiment, stage, settings), returns in groups.items():
        known = [value for value in returns if value is not None]
        spread = f" +/- {statistics.stdev(known):.3f}" if len(known) > 1 else ""
        count = f"{len(known)}{f' of {len(returns)}' * (len(known) < len(returns))}"
        mean = f"{statistics.mean(known):.3f}{spread}" if known else "-"
        yield env, experiment.name, stage, settings or "-", count, mean


def _stage(scoring: Scoring, row: dict[str, Any]) -> str:
    """Last policies compare at one step only. As in a report, that of a run that stopped early stands for its end."""
    if (name := Path(row["policy"]).stem.removeprefix("policy_")) == "best":
        return name
    end = scoring.config["total_steps"]
    run = RunFolder(scoring.run.parent) if scoring.run.is_file() else single_run(scoring.run)
    return f"{name}, at {end if run.read_record().get('stopped') else min(row['step'], end):,}"


def rows_with_failures(scored: list[tuple[Scoring, dict[str, Any]]]) -> list[dict[str, Any]]:
    """A task may report only its successes, and a policy without any must not drop out of a mean."""
    from rl_runner.runs.sources import on_the_tasks_of  # late, since it imports pandas

    rows = {scoring.as_run(): row for scoring, row in scored}
    reporting = [run for run, row in rows.items() if row["success_rate"] is not None]
    for run in on_the_tasks_of(reporting, [run for run, row in rows.items() if row["length_mean"]], "success_rate"):
        rows[run]["success_rate"] = rows[run]["success_rate"] or 0.0
    return list(rows.values())


def require_table(path: Path) -> None:
    require_writable(path, ".csv", ".json")
    run = RunFolder(path.parent)
    if run.config_file.exists() and path in (run.eval_file, run.train_file, run.record_file, run.heartbeat_file):
        raise BadInput(f"Cannot write {path}: it is one of the run's own files. Choose another name.")


def write_table(path: Path, rows: list[dict[str, Any]]) -> None:
    cells = ([show(v) if isinstance(v, list | dict | bool) else v for v in row.values()] for row in rows)
    strict = json.loads(json.dumps(rows), parse_constant=str)  # JSON has no NaN or infinity
    text = json.dumps(strict, indent=1) + "\n" if path.suffix.lower() == ".json" else as_csv(list(rows[0]), cells)
    with writing(path) as file:
        file.write(text.encode())
