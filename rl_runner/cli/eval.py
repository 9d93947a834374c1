"""Score saved policies, or film one. With no options, this repeats each run's own evaluation exactly."""

from pathlib import Path

from rl_runner.cli.policy_arguments import PolicyParser
from rl_runner.config.arguments import positive_number
from rl_runner.errors import BadInput


def run(args: list[str]) -> int:
    parser = PolicyParser("eval", __doc__, plays=True, many=True)
    parser.add_argument("--episodes", type=positive_number, metavar="N", help="default: the run's eval.episodes, or 10")
    parser.add_argument("--video", type=Path, metavar="FILE", help="film the episodes to an .mp4 or .gif file")
    parser.add_argument("-m", "--multirun", action="store_true", help="score under each value of env.key=1,2,3")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write a row for each score, as .csv or .json")
    options = parser.read(args)

    # Imported late, so that --help and mistakes are answered at once.
    from rl_runner.config.overrides import expand, parse

    grid = expand(options.overrides) if options.multirun else [options.overrides]
    for override in grid[0]:
        parse(override)  # several values need -m

    from rl_runner.jobs.display import print_table
    from rl_runner.policies import survey
    from rl_runner.policies.video import Camera

    if options.out:
        survey.require_table(options.out)
    camera = Camera(options.video) if options.video else None
    scorings = survey.plan_scorings(options.runs, options.policy, grid, options.seed, options.episodes, options.trust)
    if camera and len(scorings) > 1:
        raise BadInput(f"--video films one policy under one setting, but this makes {len(scorings)}. Name one.")
    scored = list(survey.play_scorings(scorings, options.trust, camera))
    if len(scorings) > 1:
        print_table(("task", "experiment", "policy", "with", "runs", "return over runs"), survey.over_seeds(scored))
    if options.out:
        survey.write_table(options.out, survey.rows_with_failures(scored))
    for written in filter(None, (options.video, options.out)):
        print(f"Wrote {written}")
    return int(any(row["return_mean"] is None for _, row in scored))
