"""Score saved policies, or film one. With no options, this repeats each run's own evaluation exactly."""

from __future__ import annotations

from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl_runner.cli.policy_arguments import PolicyParser
from rl_runner.config.arguments import positive_number
from rl_runner.errors import BadInput

if TYPE_CHECKING:
    from rl_runner.policies.policy import Policy
    from rl_runner.policies.survey import Trial
    from rl_runner.policies.video import Camera

_DIFFERENT = (
    "warning: This differs from the logged score. Either the code, packages or CPU have changed since training "
    "(run.json lists them), or the environment does not repeat itself from a seed{}."
)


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
    from rl_runner.policies.load import open_policy
    from rl_runner.policies.summary import describe_policy
    from rl_runner.policies.video import Camera

    if options.out:
        survey.require_table(options.out)
    camera = Camera(options.video) if options.video else None
    trials = survey.plan_trials(options.runs, options.policy, grid, options.seed, options.episodes, options.trust)
    if camera and len(trials) > 1:
        raise BadInput(f"--video films one policy under one setting, but this makes {len(trials)}. Name one.")
    scored = []
    for path, own_trials in groupby(trials, lambda trial: trial.run):
        policy = open_policy(path, options.policy, options.trust)
        print(describe_policy(policy, path, options.policy), flush=True)
        for trial in own_trials:
            try:
                scores = _score(policy, trial, camera)
            except Exception as error:  # one environment that breaks must not cost the other scores
                if len(trials) == 1:
                    raise
                scores = None
                print(f"  error:  {type(error).__name__}: {error} {' '.join(trial.overrides)}")
            scored.append((trial, trial.row(policy, scores)))
    if len(trials) > 1:
        print_table(
            ("task", "experiment", "policy", "with", "runs", "return over runs"), list(survey.over_seeds(scored))
        )
    if options.out:
        survey.write_table(options.out, survey.rows_with_failures(scored))
    for written in filter(None, (options.video, options.out)):
        print(f"Wrote {written}")
    return int(any(row["return_mean"] is None for _, row in scored))


def _score(policy: Policy, trial: Trial, camera: Camera | None) -> dict[str, Any]:
    from rl_runner.policies.evaluate import evaluated_at, is_scored_in_batch, play, score
    from rl_runner.policies.summary import describe_score, logged_score
    from rl_runner.speed.runtime import compute_settings

    config, own = trial.config, evaluated_at(policy.step, policy.config)
    with compute_settings(config["device"]["threads"]):
        scores = camera.film(policy, config) if camera else score(play(policy, config))
    assert scores is not None
    changes = f" with {' '.join(trial.overrides)}" if trial.overrides else ""
    print(f"  now:    {describe_score(scores, config)}{changes}", flush=True)
    if (logged := logged_score(trial.run, policy.step)) is not None:
        print(f"  logged: {describe_score(logged, own)}")
        if camera and is_scored_in_batch(policy, config):
            print("A film is of one lane, so its episodes are not those of the run's batch.")
        elif all(config[key] == own[key] for key in ("seed", "env", "eval")):
            warning = _DIFFERENT.format(", or drawing disturbs it" if camera else "")
            print("The two are identical." if scores == logged else warning)
    return scores
