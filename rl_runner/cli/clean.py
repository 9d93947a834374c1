"""Free the space of finished runs' checkpoints. Lists what it would delete, and asks."""

import sys
from contextlib import suppress
from pathlib import Path

from rl_runner.config.arguments import Parser
from rl_runner.config.tree import lookup
from rl_runner.errors import BadInput, RunFailed, format_bytes, naming_os_errors
from rl_runner.jobs.display import print_line, print_table
from rl_runner.runs.folder import RunFolder, require_runs
from rl_runner.runs.lock import RunLock
from rl_runner.runs.manifest import manifest_paths, own_files

_GIVES_UP = """\
Their results, logs and policies stay. Without its checkpoint a run cannot be extended with a larger
total_steps, and init.from gets only its policy, without critics or replay: a command that started
from it is then a new experiment."""


def run(args: list[str]) -> int:
    parser = Parser("clean", __doc__)
    parser.add_argument("folder", metavar="DIR", nargs="?", type=Path, default=Path("outputs"))
    parser.add_argument("-y", "--yes", action="store_true", help="delete without asking")
    options = parser.parse_args(args)
    runs = require_runs(root := options.folder)
    awaited = {source: waiting for waiting in runs if (source := _awaited_source(waiting))}
    if not (doomed := {folder: files for folder in runs if (files := _deletable(folder, root, awaited))}):
        print_line(f"Nothing to delete in {root}.")
        return 0
    sizes = {folder: sum(files.values()) for folder, files in doomed.items()}
    print_table(("checkpoint", "size"), ((one.checkpoint_folder, format_bytes(size)) for one, size in sizes.items()))
    print_line(f"Deleting these frees {format_bytes(sum(sizes.values()))}.\n{_GIVES_UP}")
    if not (options.yes or _agreed()):
        print_line("Nothing was deleted. Add --yes to delete without being asked.")
        return 0
    print_line(f"Freed {format_bytes(sum(_delete(folder, root, files) for folder, files in doomed.items()))}.")
    return 0


def _agreed() -> bool:
    with suppress(EOFError):
        return bool(sys.stdin and sys.stdin.isatty()) and input("Delete them? [y/N] ").strip().lower() in ("y", "yes")
    return False


def _deletable(folder: RunFolder, root: Path, awaited: dict[Path, RunFolder]) -> dict[Path, int]:
    """The files, with their sizes. Says why, if a finished run keeps them."""
    try:
        record, checkpoints = folder.read_record(), folder.checkpoint_folder
        if record.get("status") != "finished" or not (files := own_files(checkpoints)):
            return {}
        if not checkpoints.resolve().is_relative_to(root.resolve()):
            raise BadInput(f"a link leads outside {root}.")
        if checkpoints.is_symlink():
            raise BadInput("it is a link, perhaps to another run's.")
        if not folder.policy_file("last").exists():
            raise BadInput("it holds the only copy of the policy.")
        if "extending_to" in record:
            raise BadInput(
                f"the run waits to be extended to {record['extending_to']:,} steps. "
                f"To call that off, repeat its command with total_steps={record['step']}."
            )
        for source in filter(folder.path.resolve().is_relative_to, awaited):
            raise BadInput(f"{awaited[source].path} has yet to start from it.")
    except BadInput as error:
        print_line(f"Keeping {folder.checkpoint_folder}: {error}")
        return {}
    return {path: path.stat().st_size for path in files if path.is_file() and not path.is_symlink()}


def _awaited_source(folder: RunFolder) -> Path | None:
    """Until its own first checkpoint, a run needs the one that init.from names."""
    with suppress(BadInput):
        if folder.status() != "finished" and not manifest_paths(folder.checkpoint_folder):
            source = lookup(folder.read_config(), "init.from")
            return Path(source).expanduser().resolve() if source else None
    return None


def _delete(folder: RunFolder, root: Path, files: dict[Path, int]) -> int:
    """Returns the bytes freed."""
    try:
        with naming_os_errors(f"delete in {folder.path}", "Check its permissions.", RunFailed), RunLock(folder):
            if _deletable(folder, root, {}) != files:
                raise BadInput("the run has gone on since it was listed.")
            for path in files:
                path.unlink()
            with suppress(OSError):  # it holds someone else's files
                folder.checkpoint_folder.rmdir()
    except BadInput as error:
        print_line(f"Keeping {folder.checkpoint_folder}: {error}")
        return 0
    return sum(files.values())
