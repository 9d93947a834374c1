"""Reads other tools' results: Stable-Baselines3's monitor.csv and evaluations.npz, and tables of any columns."""

import glob
import os
import re
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from rl_runner.demos.recording import counted
from rl_runner.errors import BadInput
from rl_runner.ground.files import walk
from rl_runner.runs.cells import read_text
from rl_runner.runs.evaluations import EVAL_COLUMNS
from rl_runner.runs.model import Run, as_columns
from rl_runner.runs.spreadsheet import Sheet, read_csv

_KEYS = ("experiment", "env", "seed")
_TASK = r"[A-Za-z][\w-]*?-v\d+"
_RUN_NUMBER = re.compile(r"(^|[_ ]|(?<!\de)-)((?P<word>seed|run)[_= -]?)?\d+$", re.IGNORECASE)
# A monitor's first line is JSON, until a spreadsheet splits it into cells and quotes those.
_MONITOR_START = re.compile(r'["#\s]*#.*?t_start"+:\s*(\d+\.?\d*)')
_MONITOR_ENV = re.compile(r'.*?env_id"+:\s*"*([^"}\n,;]+)')
_SECONDS_IN_30_YEARS = 1e9
_MAPPING_ADVICE = (
    " For other headings, name them: --baseline-columns step=Step,return_mean=Value, as for TensorBoard's export."
)


@dataclass
class Baseline:
    """A file, folder or pattern, and what its files do not say."""

    path: Path
    name: str | None = None
    env: str | None = None
    columns: dict[str, str] = field(default_factory=dict)  # ours to theirs


def read_curves(baseline: Baseline, column: str, notes: list[str]) -> list[Run]:
    """A folder gives the files of Stable-Baselines3 in it: evaluations, unless only monitors have the `column`."""
    path = baseline.path
    matches = [] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    fixed = Path(*takewhile(lambda part: not (matches and glob.has_magic(part)), path.parts))
    root = Path(os.path.abspath(fixed if fixed.is_dir() else fixed.parent)).parent  # noqa: PTH100
    curves = []
    for found in matches or [path]:
        for files in _sb3_files(found, column, notes) if found.is_dir() else [[_whole_run(found)]]:
            if files[0].suffix.lower() in (".npz", ".npy"):
                curves.append(_named_by_folder(files[0], root, None, _read_evaluations(files[0])))
            elif files[0].name.endswith("monitor.csv") or _MONITOR_START.match(read_text(files[0])):
                curves.append(_named_by_folder(files[0], root, *_read_monitors(files, notes)))
            else:
                curves += _read_table(files[0], baseline, column, notes)
    if not curves:
        raise BadInput(
            f"No runs in {path}: neither rlrun's, nor a monitor.csv or evaluations.npz. Name another folder."
        )
    if column == "return_mean" and any("episode_return" in curve.columns for curve in curves):
        notes.append(
            f"{path}: a monitor's returns are single training episodes, not evaluations. "
            "--metric episode_return compares like with like."
        )
    if baseline.env and len(tasks := sorted({curve.env for curve in curves} - {""})) > 1:
        pooled = f"several tasks ({', '.join(tasks)}), which --baseline-env would pool"
        raise BadInput(f"{path} holds {pooled}. Leave it out, and choose with --env.")
    for curve in curves:
        curve.name, curve.env = baseline.name or curve.name, baseline.env or curve.env
    return curves


def _whole_run(file: Path) -> Path:
    """Monitors are numbered by environment, and each counts only its own steps."""
    if re.fullmatch(r"\d+\.monitor\.csv", file.name) and len(list(file.parent.glob("[0-9]*.monitor.csv"))) > 1:
        raise BadInput(
            f"{file} is one of several numbered monitors, as one run's environments write them. Name the folder "
            f"{file.parent} to read them as that run. If they are seeds, give each a folder of its own."
        )
    return file


def _sb3_files(root: Path, column: str, notes: list[str]) -> list[list[Path]]:
    """A folder holds one run. Its several monitors are its environments."""
    evaluated, monitored = {}, {}
    for folder, _, names in walk(root):
        if "evaluations.npz" in names:
            evaluated[folder] = [folder / "evaluations.npz"]
        if monitors := [folder / name for name in names if name.endswith("monitor.csv")]:
            monitored[folder] = monitors
    chosen = evaluated if evaluated and not column.startswith("episode_") else monitored
    if others := sorted({*evaluated, *monitored} - chosen.keys()):
        lacked = "evaluations.npz" if chosen is evaluated else "monitor"
        notes.append(f"{root}: left out {counted(len(others), 'folder')} with no {lacked}, the first {others[0]}.")
    return list(chosen.values())


def _named_by_folder(file: Path, root: Path, env: str | None, rows: pd.DataFrame) -> Run:
    """As in logs/sac/Hopper-v4_2, where the RL Zoo keeps its second run of SAC on that task."""
    folder = Path(os.path.abspath(file.parent))  # noqa: PTH100
    names = list(folder.relative_to(root).parts)
    numbers = [(index, found) for index, name in enumerate(names) if (found := _RUN_NUMBER.search(name))]
    for index, found in numbers:
        rest = names[index][: found.start()]
        # An earlier number is a setting's, as in batch_64/PPO_1, unless it is a task's, a seed's or stands alone.
        if index == numbers[-1][0] or found["word"] or re.fullmatch(f"({_TASK})?", rest):
            names[index] = rest
    tasks = [name for name in names if re.fullmatch(_TASK, name)]
    name = "/".join(name for name in names if name and name not in tasks) or folder.parent.name
    return Run(env or next(iter(tasks), ""), name, -1, file, as_columns(rows))


def _read_evaluations(path: Path) -> pd.DataFrame:
    try:
        with np.load(path) as arrays:
            returns = arrays["results"].reshape(len(arrays["results"]), -1)
            rows = {"step": arrays["timesteps"], "return_mean": returns.mean(1), "return_std": returns.std(1)}
            for name, key in (("length_mean", "ep_lengths"), ("success_rate", "successes")):
                if np.size(arrays.get(key, ())) == returns.size:  # it keeps no entry where a task says nothing
                    rows[name] = arrays[key].reshape(returns.shape).mean(1)
            table = pd.DataFrame(rows, dtype=float)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    except Exception as error:  # NumPy, zip and zlib raise nearly any kind
        raise BadInput(
            f"{path} is not a whole evaluations.npz of Stable-Baselines3, with timesteps and results. Write other "
            "arrays as a CSV: pandas.DataFrame({'step': ..., 'return_mean': ...}).to_csv('curve.csv')."
        ) from error
    if table["step"].is_monotonic_increasing:
        return table
    raise BadInput(f"{path}: its steps go back, as when one callback serves two runs. Give each a file of its own.")


def _read_monitors(files: list[Path], notes: list[str]) -> tuple[str | None, pd.DataFrame]:
    """The task, and the episodes of all the files in the order in which they ended."""
    envs, starts, frames = zip(*(_read_monitor(file, notes) for file in files), strict=True)
    timed = (frame.assign(t=frame["t"] + (start - min(starts))) for frame, start in zip(frames, starts, strict=True))
    episodes = pd.concat(timed).sort_values("t", kind="stable")
    if episodes.empty:
        raise BadInput(f"{files[0]} holds no episode. Leave it out.")
    rows = pd.DataFrame({"step": episodes["l"].cumsum(), "wall_time": episodes["t"]})
    rows[["return_mean", "episode_return", "episode_length"]] = episodes[["r", "r", "l"]].to_numpy()
    return envs[-1], rows


def _read_monitor(file: Path, notes: list[str]) -> tuple[str | None, float, pd.DataFrame]:
    """Its task, its start and its episodes."""
    text, _, unfinished = read_text(file).rpartition("\n")
    if unfinished.strip():
        notes.append(f"{file}: left out its last row, which no line break ends, so it may be cut short.")
    start, env = _MONITOR_START.match(text), _MONITOR_ENV.match(text)
    if not start:
        raise BadInput(f"{file} lacks the first line of Stable-Baselines3's Monitor, with t_start. Use the original.")
    if env and re.search(r"NoFrameskip-v\d$|^ALE/.*-v5$", env[1]):
        raise BadInput(
            f"{file} is of an Atari game, where make_atari_env's Monitor counts four for each of the agent's steps. "
            "Use the run's evaluations.npz, or write a CSV of step and return_mean, in the agent's steps."
        )
    sheet = read_csv(file, "rlt", text)
    episodes = sheet.numbers("rlt")
    sheet.refuse_any(episodes[["l", "t"]].isna().any(axis=1), "l or t is empty. Correct or delete the row.")
    if not episodes["t"].is_monotonic_decreasing:
        advice = "If a second run was appended there, give it a file of its own. If not, sort the rows by t."
        sheet.refuse_any(episodes["t"].diff() < 0, f"t goes back. {advice}")
    return env[1] if env and env[1] not in ("None", "null") else None, float(start[1]), episodes


def _read_table(path: Path, baseline: Baseline, column: str, notes: list[str]) -> list[Run]:
    value = column if column in baseline.columns else "return_mean"
    known = list(dict.fromkeys([*_KEYS, *EVAL_COLUMNS, column]))
    if unknown := sorted(baseline.columns.keys() - known):
        choice = f"Before each =, write one of {', '.join(known)}."
        raise BadInput(f"--baseline-columns: {unknown[0]} would not be used. {choice}")
    described = baseline.columns or baseline.name or baseline.env
    # Without a description, a missing column is likelier a slip than one run of one experiment.
    required = list(dict.fromkeys([*([] if described else _KEYS), "step", value, *baseline.columns]))
    sheet = read_csv(path, required, theirs=baseline.columns, optional=known, advice=_MAPPING_ADVICE)
    measured = [name for name in known if name not in _KEYS]
    table = sheet.numbers([*sheet.cells.filter(["seed"]), *measured])
    if (blank := table[value].isna()).all():
        raise BadInput(f"{path} has a header but no returns. Add a row for each evaluation.")
    if blank.any():
        left_out = counted(blank.sum(), "row")
        notes.append(f"{path}: left out {left_out} with no {value}, the first on line {blank.idxmax()}.")
    table["experiment"] = sheet.cells.get("experiment", _RUN_NUMBER.sub("", path.stem) or path.absolute().parent.name)
    table["env"], table["seed"] = sheet.cells.get("env", ""), table.get("seed", -1)
    for key in sheet.cells.filter(["experiment", "env"]):
        _refuse_slips(table, key, sheet)
    if baseline.name and len(names := sorted({_RUN_NUMBER.sub("", name) for name in table["experiment"]})) > 1:
        pooled = f"several experiments ({', '.join(names)}), which --baseline-name would pool"
        raise BadInput(f"{path} holds {pooled}. Leave it out; choose with --experiment and relabel with --style.")
    if column == "success_rate":
        sheet.refuse_any(table[column] > 1, "success_rate is above 1. Give shares, such as 0.85 for 85%.")
    curves = []
    for (name, env, seed), found in table[~blank].groupby(list(_KEYS), sort=False):
        if seed < 0:
            advice = "Sort one run's rows, or name the column that has the seed."
            sheet.refuse_any(found["step"].diff() < 0, f"the step goes back. {advice}")
        rows = sheet.curve(found[measured], value)
        if (start := rows["wall_time"].min()) > _SECONDS_IN_30_YEARS:
            rows["wall_time"] = (rows["wall_time"] - start) / (1000 if start > 1000 * _SECONDS_IN_30_YEARS else 1)
            notes.append(f"{path}: its wall times are timestamps, so seconds count from each run's first row.")
        curves.append(Run(env, name, int(seed), path, as_columns(rows)))
    return curves


def _refuse_slips(table: pd.DataFrame, key: str, sheet: Sheet) -> None:
    """A slip in one row would split a curve in two. Names that have rows at the same points are meant to differ."""
    sheet.refuse_any(table[key] == "", f"{key} is empty. Fill it in, or delete the row.")
    spelling = table[key].str.normalize("NFKC").str.casefold().str.rstrip(". ")
    for _, rows in table.drop_duplicates([*_KEYS, "step"]).groupby(spelling):
        others = rows[rows[key] != rows[key].iloc[0]]
        if len(others) and not rows.duplicated([*set(_KEYS) - {key}, "step"]).any():
            raise sheet.problem(
                others.index[0],
                f"{key} is '{others[key].iloc[0]}', but '{rows[key].iloc[0]}' on line {rows.index[0]}. "
                "Spell them alike, or if they differ, give them names that do.",
            )
