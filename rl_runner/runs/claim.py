"""Finds an experiment's folder by comparing stored configs, and claims a new one atomically."""

import hashlib
import itertools
import json
import re
import shlex
import shutil
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rl_runner.config.identity import differing_keys, experiment_settings, lasting_settings
from rl_runner.config.tree import Config, show
from rl_runner.config.upgrade import later_keys
from rl_runner.errors import BadInput
from rl_runner.ground.files import patiently, sync_folder
from rl_runner.runs.folder import RunFolder, records_in

_LABEL_LENGTH = 60
_DECIDING = ("tuned", "demos.path", "init.from")  # no part of an experiment, but they decide keys that are


def _safe(text: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", text).strip("_.") or "_"


def _digest(config: Config) -> str:
    return hashlib.sha256(json.dumps(lasting_settings(config), sort_keys=True, default=str).encode()).hexdigest()


def readable_label(config: Config, parts: list[str], changes: Config) -> str:
    """Such as `td3`, `td3-her` or `td3-lr=0.001-4f2a9c`."""
    label = "-".join(map(_safe, parts))
    if not changes:
        return label
    for key, value in sorted(changes.items()):
        short = re.sub(r"^(algo|buffer|env\.kwargs|env)\.", "", key)
        longer = f"{label}-{_safe(short)}={_safe(show(value))}"
        label = longer if len(longer) <= _LABEL_LENGTH else label
    return f"{label}-{_digest(config)[:6]}"


class Placer:
    """Remembers what it has seen and promised, so that a sweep's jobs are placed consistently before any starts."""

    def __init__(self) -> None:
        self._settings: dict[Path, Config] = {}
        self._scanned: set[Path] = set()
        self._made_by: dict[tuple[Path, frozenset[str]], dict[Path, float]] = {}  # by `out` and command

    def place(self, config: Config, label: str) -> RunFolder:
        """Where the run is, or would be. Writes nothing."""
        env_folder = Path(config["out"]).expanduser() / _safe(config["env"]["id"])
        settings, later = experiment_settings(config), later_keys(config)

        def fits(folder: Path) -> bool:
            return self._is_free(folder) or not differing_keys(settings, later | self._holder(folder))

        self._scan(env_folder)
        if config["name"] is not None:
            folder = env_folder / config["name"]
            self._check_named(folder, config)
        else:
            known = (path for path in self._settings if path.parent == env_folder)
            folder = next(filter(fits, itertools.chain(known, _candidates(env_folder, label, config))))
            if folder not in self._settings and config["resume"]:
                _refuse_unreadable(env_folder / label)
        self._settings[folder] = settings
        return RunFolder(folder / f"seed_{config['seed']}")

    def _scan(self, env_folder: Path) -> None:
        if env_folder in self._scanned:
            return
        self._scanned.add(env_folder)
        for folder in sorted(env_folder.glob("[!.]*")):
            if (stored := _stored_settings(folder)) is not None:
                self._settings[folder] = stored
                for run, record in records_in(folder):
                    with suppress(OSError, ValueError):
                        words, when = _essence(str(record.get("command"))), run.record_file.stat().st_mtime
                        self._made_by.setdefault((env_folder.parent, words), {})[folder] = when

    def _is_free(self, folder: Path) -> bool:
        return folder not in self._settings and (not folder.exists() or (folder.is_dir() and not any(folder.iterdir())))

    def _holder(self, folder: Path) -> Config:
        """The settings for which it is promised or claimed, even since the scan. Empty if it holds no run."""
        return self._settings.get(folder) or _stored_settings(folder) or {}

    def _check_named(self, folder: Path, config: Config) -> None:
        if self._is_free(folder):
            return
        if not (other := self._holder(folder)):
            raise BadInput(f"{folder} already holds files that are not rlrun's runs. Choose another name.")
        if lines := _differences(config, other):
            opening = f"The name '{folder.name}' belongs to an experiment with other settings ({folder}):"
            if runs := dict(_stored_runs(folder)):
                lines.append(f"To continue it with its own settings: {_continuation(runs, config)}")
            advice = "Choose another name for these. In a sweep, put the swept key into it: name='abl-${algo.lr}'."
            raise BadInput("\n".join([opening, *lines, advice]))

    def earlier_run(self, run: RunFolder, config: Config, command: str) -> list[str]:
        """A note on the last experiment that this very command made, when a default or a file was other than today."""
        out, words = run.path.parents[2], _essence(command)
        if not any(word.startswith("env=") for word in words):  # the task itself may have been another
            for env_folder in out.glob("[!.]*"):
                self._scan(env_folder)
        made = self._made_by.get((out, words), {})
        for folder in sorted(made.keys() - {run.path.parent}, key=made.__getitem__, reverse=True):
            if lines := _differences(config, self._settings[folder]):
                opening = f"note: This command made {folder} with other settings, and now uses {run.path.parent}:"
                ending = f"To continue the earlier run instead: {_continuation(dict(_stored_runs(folder)), config)}"
                return ["\n".join([opening, *lines, ending])]
        return []


def _differences(config: Config, stored: Config) -> list[str]:
    """A line for each. A folder that was renamed by hand still holds the same experiment."""
    here, there = experiment_settings(config), later_keys(config) | stored
    keys = (key for key in differing_keys(here, there) if key != "name")
    return [f"  {key}: {show(there.get(key))} there, {show(here.get(key))} here" for key in keys]


def _essence(command: str) -> frozenset[str]:
    """Its words in any order, without those that cannot make another experiment."""
    keys = {word: word.lstrip("+").partition("=")[0] for word in shlex.split(command) if word != "--trust"}
    return frozenset(word for word, key in keys.items() if key in _DECIDING or experiment_settings({key: None}))


def _stored_runs(folder: Path) -> Iterator[tuple[RunFolder, Config]]:
    for file in sorted(folder.glob("seed_*/config.yaml")):
        with suppress(BadInput):
            yield RunFolder(file.parent), RunFolder(file.parent).read_config()


def _stored_settings(folder: Path) -> Config | None:
    return next((experiment_settings(config) for _, config in _stored_runs(folder)), None)


def _continuation(runs: dict[RunFolder, Config], wanted: Config) -> str:
    """The command for the wanted seed and length, from that seed's own config if it has one."""
    run = next((run for run in runs if run.path.name == f"seed_{wanted['seed']}"), next(iter(runs)))
    values = {key: wanted[key] for key in ("seed", "total_steps", "out")}
    values |= {"name": runs[run].get("name") and run.path.parent.name, "resume": True}
    overrides = [f"{key}={show(value)}" for key, value in values.items() if value != runs[run].get(key)]
    return shlex.join(["rlrun", "--config-dir", str(run.path), *overrides])


def _refuse_unreadable(folder: Path) -> None:
    """A run whose config is damaged may be the very one that was asked for, so no other starts beside it unsaid."""
    if _stored_settings(folder) is None:
        for file in folder.glob("seed_*/config.yaml"):
            RunFolder(file.parent).read_config()


def _candidates(env_folder: Path, label: str, config: Config) -> Iterator[Path]:
    yield env_folder / label
    digest = _digest(config)[:6]
    stem = label if label.endswith(digest) else f"{label}-{digest}"
    yield env_folder / stem
    for number in itertools.count(2):
        yield env_folder / f"{stem}-{number}"


def out_of(run: RunFolder, config: Config) -> Path:
    """The `out` under which it lies now. One that was taken out of that layout has only the folder around it."""
    experiment = run.path.absolute().parent
    return experiment.parents[1] if experiment.parent.name == _safe(config["env"]["id"]) else experiment


def refuse_other_run(run: RunFolder, wanted: Config) -> None:
    """A run that was copied here from another seed or experiment must not pass for the one that is `wanted`."""
    if wanted["resume"] and run.config_file.exists():
        stored, advice = run.read_config(), "Rename or remove it, or add resume=false to set it aside."
        if problem := run.misnamed(stored):
            raise BadInput(f"{problem} {advice}")
        if lines := _differences(wanted, experiment_settings(stored)):
            raise BadInput("\n".join([f"{run.path} holds a run with other settings:", *lines, advice]))


def claim(run: RunFolder, config: Config, label: str, record: Config) -> RunFolder:
    """Create the run's folder unless it exists. If another command took the name meanwhile, place it afresh."""
    with suppress(BadInput):
        if not _differences(config, experiment_settings(run.read_config())):
            return run  # whatever lies beside it
    try:
        for _ in range(10):
            experiment = run.path.parent
            if _stored_settings(experiment) is None:
                _rename_into_place(experiment, Path(run.path.name), config, record)
            stored = _stored_settings(experiment)
            if stored is not None and not _differences(config, stored):
                if not run.config_file.exists():
                    _rename_into_place(run.path, Path(), config, record)
                return run
            run = Placer().place(config, label)
        raise OSError("the folder cannot be created")
    except OSError as error:
        cause = error.strerror or error
        raise BadInput(f"Cannot write to {run.path}: {cause}. Set out= to a writable folder.") from error


def _rename_into_place(folder: Path, inner: Path, config: Config, record: Config) -> None:
    """`folder` appears with its files inside, or not at all: renaming fails onto one that is not empty."""
    draft = folder.with_name(f".claim-{uuid.uuid4().hex}")
    (draft / inner).mkdir(parents=True)
    try:
        RunFolder(draft / inner).write_config(config)
        RunFolder(draft / inner).write_record(record)
        with suppress(OSError):
            folder.rmdir()  # Windows would not rename onto an empty one either
        with suppress(OSError):
            patiently(draft.rename, folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    sync_folder(folder.parent)
