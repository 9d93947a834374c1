"""Show how a demonstration file is read: layout, episodes, steps, mean return and every repair."""

from __future__ import annotations

from rl_runner.arguments import Parser, positive_number


def run(args: list[str]) -> int:
    parser = Parser("demos", __doc__)
    parser.add_argument("file", metavar="FILE", help="an npz or HDF5 file, or a Minari dataset's id or folder")
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="env.key=value", help="such as env.max_episode_steps=500"
    )
    parser.add_argument("--env", metavar="ID", help="the environment to check it against and repair it for")
    parser.add_argument("--episodes", type=positive_number, metavar="N", help="take the first N episodes")
    parser.add_argument("--allow-pickle", action="store_true", help="read pickled arrays, which can run any code")
    parser.add_argument(
        "--rescale-actions", action="store_true", help="stretch actions stored in [-1, 1] to the environment's bounds"
    )
    options = parser.parse_intermixed_args(args)
    for override in options.overrides:
        if "=" not in override or not override.lstrip("+").startswith(("env.", "env=")):
            parser.error(f"'{override}' is not a setting of the form env.key=value")
    overrides = [*([f"env={options.env}"] if options.env else []), *options.overrides]
    if overrides and not any(override.startswith(("env=", "env.id=")) for override in overrides):
        parser.error(f"'{overrides[0]}' needs an environment: add --env ID")
    if options.rescale_actions and not overrides:
        parser.error("--rescale-actions needs an environment: add --env ID")

    # Imported late, so that --help and mistakes are answered at once.
    from rl_runner.demos.load import describe_demonstrations, load_demonstrations

    selection = {"episodes": options.episodes, "allow_pickle": options.allow_pickle}
    if not overrides:
        print(*describe_demonstrations(options.file, **selection), sep="\n")
        print("Add --env ID to check it against an environment and see the repairs.")
        return 0

    from rl_runner.config.compose import compose_env
    from rl_runner.config.overrides import expand
    from rl_runner.envs.make import opened_env, time_limit
    from rl_runner.envs.spaces import Adapter

    if len(expand(overrides)) > 1:
        parser.error("give each setting one value, or write a list as [1,2]")
    config = compose_env(overrides)
    with opened_env(config, training=True) as env:
        adapter, limit = Adapter.of(env, config["id"]), time_limit(env)
    demos = load_demonstrations(options.file, adapter, limit, rescale_actions=options.rescale_actions, **selection)
    print(*demos.summary(), sep="\n")
    return 0
