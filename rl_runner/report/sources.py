"""Finds and reads runs, bare `<env>/<experiment>/<seed>.txt` curves and baseline CSVs."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rl_runner.config.tree import Config, lookup
from rl_runner.config.upgrade import filled
from rl_runner.errors import BadInput
from rl_runner.report.model import Array, Run
from rl_runner.runs.evaluations import EVAL_COLUMNS, Columns
from rl_runner.runs.folder import RunFolder, broken_links, find_runs, links_on_the_way, result_folders
from rl_runner.runs.spreadsheet import read_csv, read_pairs

BASELINE_COLUMNS = ("experiment", "env", "seed", "step", "return_mean")
_CURVE_NAME = re.compile(r"(\d+)\.txt", re.IGNORECASE)


def read_sources(folders: Sequence[Path], baselines: Sequence[Path] = ()) -> tuple[list[Run], list[str]]:
    """All runs, and a note on each that could not be read: one damaged run must not cost the report."""
    runs: list[Run] = []
    notes: list[str] = []
    seen: set[Path] = set()
    # Baselines first, so that a baseline folder inside a results folder stays a baseline.
    for root, baseline in [*((path, True) for path in baselines), *((path, False) for path in folders)]:
        if baseline and not root.is_dir():
            found = _read_baseline(root, notes) if _is_new(root, seen) else []
        else:
            found = _read_folder(root, seen, notes)
        for run in found:
            run.baseline, run.origin = baseline, str(root)
        runs += found
    if not runs:
        raise BadInput("\n".join(["No run could be read. Repair or remove these files:", *notes[:5]]))
    # A folder's name is the environment's id with unsafe characters replaced; runs know the original.
    ids = {run.path.absolute().parent.parent.name: run.env for run in runs if run.config}
    for run in runs:
        if not run.config and _CURVE_NAME.fullmatch(run.path.name) and run.env not in ids.values():
            run.env = ids.get(run.env, run.env)
    _fill_added_options([run for run in runs if run.config])
    return runs, notes


def _fill_added_options(runs: list[Run]) -> None:
    """Newer runs record what a class's later options count as in older ones, so no user's code is needed."""
    added: dict[tuple[str, str], Config] = {}
    for run in runs:
        for key, value in (run.record.get("added_options") or {}).items():
            owner = f"{key.partition('.')[0]}.class"
            added.setdefault((owner, str(lookup(run.config, owner))), {})[key] = value
    for run in runs:
        for (owner, name), values in added.items():
            if str(lookup(run.config, owner)) == name:
                run.added_options |= values
        filled(run.config, run.added_options)


def holds_results(root: Path) -> bool:
    return bool(find_runs(root)) or any(_find_bare_curves(root))


def _is_new(path: Path, seen: set[Path]) -> bool:
    before = len(seen)
    seen.add(path.resolve())
    return len(seen) > before


def _read_folder(root: Path, seen: set[Path], notes: list[str]) -> list[Run]:
    if root.is_file():
        raise BadInput(f"{root} is a file. Name a results folder, or pass a CSV with --baseline.")
    if not root.is_dir():
        raise BadInput(f"There is no folder {root}. Name the folder that holds the results.")
    run_paths = [folder.path for folder in find_runs(root)]
    curve_paths = sorted(_find_bare_curves(root), key=links_on_the_way)  # a curve goes by its own name, not an alias
    if not run_paths and not curve_paths:
        raise BadInput(
            f"No runs in {root}. Expected <env>/<experiment>/seed_<n>/ folders or "
            "<env>/<experiment>/<seed>.txt files; train something first, or name another folder."
        )
    runs = []
    notes += broken_links(root)
    for read, paths in ((_read_run, run_paths), (_read_bare_curve, curve_paths)):
        for path in paths:
            try:
                if _is_new(path, seen):
                    # Links below the root go by their own names.
                    named = root.resolve() / path.relative_to(root) if path.is_relative_to(root) else path
                    runs.append(read(path, named.parent))
            except BadInput as error:
                notes.append(f"Left out as unreadable: {' '.join(str(error).split())}")
    return runs


def _find_bare_curves(root: Path) -> Iterator[Path]:
    for folder, files in result_folders(root):
        for name in [] if {"config.yaml", "run.json"} <= set(files) else files:
            match = _CURVE_NAME.fullmatch(name)
            if match and not RunFolder(folder / f"seed_{match[1]}").config_file.exists():
                yield folder / name


def _read_run(path: Path, experiment: Path) -> Run:
    folder = RunFolder(path)
    config, record, status = folder.read_config(), folder.read_record(), folder.status()
    # The config knows the seed, whatever the folder was copied or renamed to.
    seed = config["seed"] if isinstance(config.get("seed"), int) else folder.seed
    return Run(config["env"]["id"], experiment.name, seed, path, _arrays(folder.evaluations()), status, config, record)


def _read_bare_curve(path: Path, experiment: Path) -> Run:
    sheet = read_pairs(path)
    columns = _arrays(sheet.curve(sheet.numbers(EVAL_COLUMNS)))
    return Run(experiment.parent.name, experiment.name, int(path.stem), path, columns)


def _arrays(columns: Columns) -> dict[str, Array]:
    table = np.array([columns[name] for name in EVAL_COLUMNS], dtype=float)
    table[np.isinf(table)] = np.nan
    return dict(zip(EVAL_COLUMNS, table, strict=True))


def _read_baseline(path: Path, notes: list[str]) -> list[Run]:
    sheet = read_csv(path, BASELINE_COLUMNS)
    numbers = sheet.numbers(("seed", *EVAL_COLUMNS))
    rows_of: dict[tuple[str, str, int], list[int]] = {}
    blank = []
    for row, (env, name) in enumerate(zip(sheet.cells["env"], sheet.cells["experiment"], strict=True)):
        if not env or not name:
            raise sheet.problem(row, f"{'experiment' if env else 'env'} is empty. Fill it in, or delete the row.")
        if math.isnan(numbers["return_mean"][row]):
            blank.append(sheet.lines[row])
        else:
            rows_of.setdefault((env, name, int(numbers["seed"][row])), []).append(row)
    if not rows_of:
        raise BadInput(f"{path} has a header but no returns. Add a row for each evaluation.")
    if blank:
        notes.append(f"{path}: left out {len(blank)} row(s) with no return, the first on line {blank[0]}.")
    return [Run(*key, path, _arrays(sheet.curve(numbers, rows))) for key, rows in rows_of.items()]
