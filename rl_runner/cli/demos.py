"""Show how a demonstration file is read: layout, episodes, steps, mean return and every repair."""

from argparse import BooleanOptionalAction
from contextlib import suppress

from rl_runner.config.arguments import Parser, positive_number
from rl_runner.errors import BadInput


def run(args: list[str]) -> int:
    parser = Parser("demos", __doc__)
    parser.add_argument("file", metavar="FILE", help="an npz or HDF5 file, or a Minari dataset's id or folder")
    parser.add_env_overrides()
    parser.add_argument("--env", metavar="ID", help="the environment to read it for (default: a Minari dataset's own)")
    parser.add_argument("--episodes", type=positive_number, metavar="N", help="take the first N episodes")
    parser.add_argument("--allow-pickle", action="store_true", help="read pickled arrays, which can run any code")
    parser.add_argument(
        "--rescale-actions",
        action=BooleanOptionalAction,
        help="stretch actions stored in [-1, 1] to the environment's bounds, or take them as they are",
    )
    parser.add_argument("--zero-rows", choices=("padding", "steps"), help="what rows of zeros among the steps are")
    parser.add_argument("--ends", choices=("terminated", "truncated"), help="of episodes that may have been cut")
    options = parser.parse_intermixed_args(args)
    overrides = [*([f"env={options.env}"] if options.env else []), *options.overrides]
    names_env = "env.id" in parser.checked_env_keys(overrides)

    # Imported late, so that --help and mistakes are answered at once.
    from rl_runner.demos.choices import Choices
    from rl_runner.demos.for_run import dataset_overrides
    from rl_runner.demos.load import describe_demonstrations, load_demonstrations

    choices = Choices(options.episodes, options.allow_pickle, options.rescale_actions, options.zero_rows, options.ends)
    if not names_env:
        with suppress(BadInput):  # the description then shows what the dataset names
            theirs = dataset_overrides(options.file)
            overrides, names_env = [*theirs, *overrides], bool(theirs)
    if not names_env:
        if overrides or options.rescale_actions is not None or options.ends:
            parser.error("these settings need an environment: add --env ID")
        print(*describe_demonstrations(options.file, choices), sep="\n")
        print("Add --env ID to check it against an environment and see the repairs.")
        return 0

    from rl_runner.config.compose import compose_env
    from rl_runner.config.overrides import expand, key_of
    from rl_runner.envs.layers import time_limit
    from rl_runner.envs.make import opened_env
    from rl_runner.envs.spaces import Adapter

    if len(expand(overrides)) > 1:
        parser.error("give each setting one value, or write a list as [1,2]")
    choices.env, choices.typed = compose_env(overrides), [key_of(override) for override in overrides]
    with opened_env(choices.env, training=True) as env:
        adapter, limit = Adapter.of(env, choices.env["id"]), time_limit(env)
    print(*load_demonstrations(options.file, adapter, limit, choices).summary(), sep="\n")
    return 0
