"""Write a saved policy's episodes as an npz file for demos.path."""

from pathlib import Path

from rl_runner.cli.policy_arguments import PolicyParser
from rl_runner.config.arguments import positive_number
from rl_runner.policies.output import require_writable


def run(args: list[str]) -> int:
    parser = PolicyParser("record", __doc__, plays=True)
    parser.add_argument("--episodes", type=positive_number, default=10, metavar="N", help="default: %(default)s")
    parser.add_argument("--out", type=Path, default="demos.npz", metavar="FILE", help="default: %(default)s")
    options = parser.read(args)
    require_writable(options.out)

    # Imported late, so that --help and mistakes are answered at once.
    from rl_runner.policies.evaluate import describe_score
    from rl_runner.policies.load import describe_policy, load_policy
    from rl_runner.policies.record import record_episodes, refuse_foreign_file
    from rl_runner.policies.setting import config_to_play
    from rl_runner.speed.runtime import compute_settings

    refuse_foreign_file(options.out)
    policy = load_policy(options.run, options.policy, trust=options.trust)
    config = config_to_play(policy, options.overrides, options.seed, options.episodes)
    print(describe_policy(policy, options.run, options.policy), flush=True)
    verb = "Replaced the earlier recording in" if options.out.exists() else "Wrote"
    with compute_settings(config["device"]["threads"]):
        scores = record_episodes(options.out, policy, config)
    print(f"  {describe_score(scores, config)}")
    print(f"{verb} {options.out} ({scores['length_mean'] * options.episodes:,.0f} steps)")
    return 0
