"""A run that is ready to start, as plain data that can be sent to another process or machine."""

import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from rl_runner.config.tree import Config
from rl_runner.errors import BadInput
from rl_runner.runs.folder import RunFolder
from rl_runner.runs.manifest import manifest_paths, saved_step


@dataclass(frozen=True)
class Outcome:
    status: str = "pending"  # or finished, skipped, interrupted, pruned, failed or refused
    error: str | None = None

    @property
    def is_unfinished(self) -> bool:
        return self.status in ("interrupted", "pending")


@dataclass
class Job:
    config: Config  # resolved and final: no YAML is read after planning
    path: str
    label: str  # the name its experiment's folder would get
    command: str
    code: dict[str, str]  # a digest for each part
    replay_bytes: int  # once `total_steps` have been taken
    lanes_bytes: int = 0
    tuned: Config = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    module_folder: str | None = None  # where the user's own modules are
    watched: dict[str, list[str]] = field(default_factory=dict)  # options that the user set, which a part should read
    warnings: list[str] = field(default_factory=list)  # those among the notes that bear on the numbers
    inexact: list[str] = field(default_factory=list)  # why the run cannot be repeated exactly
    definitions: bytes | None = None  # what a script or notebook defined, by value
    sources: dict[str, str] = field(default_factory=dict)  # a digest for each module, definition and file
    outdated: dict[str, str] = field(default_factory=dict)  # those that the planning process read otherwise at first
    written: list[str] = field(default_factory=list)  # the files among them that the run itself writes
    # Made where the command was typed, since a node may not have the user's key.
    seal: str | None = None
    policy_seal: str | None = None
    # Lets a requeued job with resume=false tell its own progress from the run it was to replace.
    launch_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    outcome: Outcome = field(default_factory=Outcome)  # set by the command that launches it

    @property
    def run(self) -> RunFolder:
        return RunFolder(Path(self.path))

    @property
    def title(self) -> str:
        return "/".join(Path(self.path).parts[-3:])

    def action(self) -> str:
        """What running it would do: start, restart, resume, extend or skip."""
        run, wanted = self.run, self.config["total_steps"]
        if not run.has_started():
            return "start"
        if not self.config["resume"]:
            try:
                if run.read_record().get("launch_id") != self.launch_id:
                    return "restart"
            except BadInput:
                return "restart"
        record, saved = run.read_record(), saved_step(run.checkpoint_folder)
        if record.get("status") != "finished":
            reached = max(saved or 0, int((run.last_evaluation() or {}).get("step", 0)))
            if wanted <= reached and wanted < run.read_config()["total_steps"]:
                return "skip"
            # Without a checkpoint it would begin at step 0, over whatever results it has.
            has_results = reached or record.get("step") or _has_rows(run.train_file)
            return "restart" if has_results and not manifest_paths(run.checkpoint_folder) else "resume"
        if wanted <= record["step"] or record.get("stopped"):
            return "skip"
        if not manifest_paths(run.checkpoint_folder):
            raise BadInput(
                f"{run.path} cannot be extended: its replay was not kept (checkpoint.keep_buffer=false, or the "
                "checkpoint folder was removed). Add resume=false to run it again from the start."
            )
        return "extend"


def _has_rows(table: Path) -> bool:
    with suppress(OSError), table.open("rb") as file:
        return bool(file.readline() and file.readline())
    return False


class Monitor(Protocol):
    """Where a running job reports."""

    def say(self, text: str) -> None: ...

    def advance(self, step: int, evaluation: dict[str, Any] | None) -> None: ...
