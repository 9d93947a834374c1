"""Score a saved policy, or film it. With no options, this repeats the run's own evaluation exactly."""

from __future__ import annotations

from pathlib import Path

from rl_runner.arguments import positive_number
from rl_runner.cli.policy_arguments import PolicyParser

_DIFFERENT = (
    "warning: This differs from the logged score. Either the code, packages or CPU have changed since training "
    "(run.json lists them), or the environment does not repeat itself from a seed{}."
)


def run(args: list[str]) -> int:
    parser = PolicyParser("eval", __doc__, plays=True)
    parser.add_argument("--episodes", type=positive_number, metavar="N", help="default: the run's eval.episodes, or 10")
    parser.add_argument("--video", type=Path, metavar="FILE", help="film the episodes to an .mp4 or .gif file")
    options = parser.read(args)

    # Imported late, so that --help and mistakes are answered at once.
    from rl_runner.policies.evaluate import play, score
    from rl_runner.policies.policy import load_policy
    from rl_runner.policies.summary import describe_policy, describe_score, logged_score
    from rl_runner.policies.trial import trial_config
    from rl_runner.policies.video import Camera
    from rl_runner.speed.runtime import compute_settings

    camera = Camera(options.video) if options.video else None
    policy = load_policy(options.run, options.policy)
    config = trial_config(policy, options.overrides, options.seed, options.episodes)
    logged = logged_score(options.run, policy.step)
    print(describe_policy(policy, options.run, options.policy), flush=True)
    with compute_settings(config["device"]["threads"]):
        scores = camera.film(policy, config) if camera else score(play(policy, config))
    assert scores is not None

    changes = f" with {' '.join(options.overrides)}" if options.overrides else ""
    print(f"  now:    {describe_score(scores, config)}{changes}")
    if logged is not None:
        print(f"  logged: {describe_score(logged, policy.config)}")
        if all(config[key] == policy.config[key] for key in ("seed", "env", "eval")):
            warning = _DIFFERENT.format(", or drawing disturbs it" if camera else "")
            print("The two are identical." if scores == logged else warning)
    if camera:
        print(f"Wrote {options.video}")
    return 0
