"""Finds and reads runs, bare `<env>/<experiment>/<seed>.txt` curves and baseline CSVs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from rl_runner.config.tree import lookup
from rl_runner.errors import BadInput
from rl_runner.report.model import Array, Run
from rl_runner.report.spreadsheet import Sheet, read_csv, read_pairs, read_text
from rl_runner.runs.folder import EVAL_COLUMNS, RunFolder, find_runs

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
    return runs, notes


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
    run_paths, curve_paths = [folder.path for folder in find_runs(root)], list(_find_bare_curves(root))
    if not run_paths and not curve_paths:
        raise BadInput(
            f"No runs in {root}. Expected <env>/<experiment>/seed_<n>/ folders or "
            "<env>/<experiment>/<seed>.txt files; train something first, or name another folder."
        )
    runs = []
    for read, paths in ((_read_run, run_paths), (_read_bare_curve, curve_paths)):
        for path in paths:
            try:
                if _is_new(path, seen):
                    runs.append(read(path))
            except BadInput as error:
                notes.append(f"Left out as unreadable: {' '.join(str(error).split())}")
    return runs


def _find_bare_curves(root: Path) -> Iterator[Path]:
    for folder, children, files in os.walk(root):
        if {"config.yaml", "run.json"} <= set(files):
            children.clear()
            continue
        children[:] = sorted(name for name in children if name[0] != "." and ".replaced-" not in name)
        for name in sorted(files):
            match = _CURVE_NAME.fullmatch(name)
            if match and not RunFolder(Path(folder, f"seed_{match[1]}")).config_file.exists():
                yield Path(folder, name)


def _read_run(path: Path) -> Run:
    folder = RunFolder(path)
    config, record, status = folder.read_config(), folder.read_record(), folder.status()
    for key in ("env.id", "algo.name"):
        if not isinstance(lookup(config, key), str):
            raise BadInput(f"{folder.config_file} has no {key}.")
    columns = _read_evaluations(folder.eval_file, finished=status == "finished")
    return Run(config["env"]["id"], path.resolve().parent.name, folder.seed, path, columns, status, config, record)


def _read_evaluations(path: Path, finished: bool) -> dict[str, Array]:
    text = read_text(path) if path.exists() else ""
    if not finished:
        text = text[: text.rfind("\n") + 1]  # the last line may be half written
    header, *lines = text.splitlines() or [""]
    if not lines:
        return {name: np.empty(0) for name in EVAL_COLUMNS}
    # The file as rlrun wrote it needs none of the slower reader's care.
    if header == ",".join(EVAL_COLUMNS):
        with suppress(ValueError):
            table = np.array([[float(cell or "nan") for cell in line.split(",")] for line in lines])
            table[np.isinf(table)] = np.nan
            if np.isfinite(table[:, 0]).all() and (np.diff(table[:, 0]) > 0).all():
                return dict(zip(EVAL_COLUMNS, table.T, strict=True))
    return _whole_curve(read_csv(path, ("step", "return_mean"), text))


def _read_bare_curve(path: Path) -> Run:
    experiment = path.parent.resolve()
    return Run(experiment.parent.name, experiment.name, int(path.stem), path, _whole_curve(read_pairs(path)))


def _whole_curve(sheet: Sheet) -> dict[str, Array]:
    return _curve(sheet, sheet.numbers(EVAL_COLUMNS), list(range(len(sheet.lines))))


def _curve(sheet: Sheet, numbers: dict[str, Array], rows: list[int]) -> dict[str, Array]:
    """The given rows in order of step. A row may be repeated, but not contradicted."""
    steps, returns = numbers["step"], numbers["return_mean"]
    row_at: dict[float, int] = {}
    for row in rows:
        first = row_at.setdefault(steps[row], row)
        if first != row and not np.array_equal(returns[first], returns[row], equal_nan=True):
            raise sheet.problem(
                row,
                f"step {steps[row]:.0f} of this seed has another return on line {sheet.lines[first]}. "
                "Keep one, or give each run its own seed.",
            )
    ordered = [row_at[step] for step in sorted(row_at)]
    return {name: numbers[name][ordered] for name in EVAL_COLUMNS}


def _read_baseline(path: Path, notes: list[str]) -> list[Run]:
    sheet = read_csv(path, BASELINE_COLUMNS)
    numbers = sheet.numbers(("seed", *EVAL_COLUMNS))
    rows_of: dict[tuple[str, str, int], list[int]] = {}
    blank = []
    for row, (env, name) in enumerate(zip(sheet.cells["env"], sheet.cells["experiment"], strict=True)):
        if not env or not name:
            raise sheet.problem(row, f"{'experiment' if env else 'env'} is empty. Fill it in, or delete the row.")
        if np.isnan(numbers["return_mean"][row]):
            blank.append(sheet.lines[row])
        else:
            rows_of.setdefault((env, name, int(numbers["seed"][row])), []).append(row)
    if not rows_of:
        raise BadInput(f"{path} has a header but no returns. Add a row for each evaluation.")
    if blank:
        notes.append(f"{path}: left out {len(blank)} row(s) with no return, the first on line {blank[0]}.")
    return [Run(*key, path, _curve(sheet, numbers, rows)) for key, rows in rows_of.items()]
