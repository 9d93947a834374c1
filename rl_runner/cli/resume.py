"""Continue every unfinished run below a folder from its saved config, whatever the YAML says today."""

from pathlib import Path

from rl_runner.config.arguments import Parser, positive_number
from rl_runner.errors import BadInput


def run(args: list[str]) -> int:
    parser = Parser("resume", __doc__)
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("-j", "--jobs", metavar="N", type=positive_number, help="run at most N at once")
    parser.add_argument("--dry-run", action="store_true", help="show what would be done")
    parser.add_argument("--trust", action="store_true", help="let someone else's runs use code of their own")
    parser.add_argument("--accept-edits", action="store_true", help="go on although your code or files have changed")
    options = parser.parse_args(args)
    from rl_runner.config.launching import Plugin
    from rl_runner.jobs import sweep
    from rl_runner.jobs.plan import Planner
    from rl_runner.runs.edits import Review
    from rl_runner.runs.folder import require_runs

    planner, jobs, refused = Planner(["--trust"] * options.trust), [], []
    for folder in require_runs(options.folder):
        try:
            if (state := folder.status()) == "running":
                print(f"{folder.path} is running already.")
            elif state == "pruned":
                print(f"{folder.path} was pruned by its search. To train it on: rlrun --config-dir {folder.path}")
            elif state != "finished" or "extending_to" in folder.read_record():
                job = planner.plan_saved(folder)
                Review([job], options.accept_edits)
                jobs.append(job)
        except BadInput as error:  # one such run must not hold up the others
            refused.append(f"Cannot resume {folder.path}: {error}")

    status = 0
    if jobs and options.dry_run:
        sweep.show_plan(jobs, options.accept_edits)
    elif jobs:
        status = sweep.run(jobs, Plugin(), options.jobs, options.accept_edits).status
    elif not refused:
        print(f"Nothing to resume in {options.folder}.")
    if refused and status < 128:
        raise BadInput("\n".join(refused))
    return status
