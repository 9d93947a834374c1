"""Show the algorithms, environments, buffers, rewards, networks and devices that are available."""

import textwrap
from pathlib import Path

from rl_runner.config.arguments import Parser
from rl_runner.config.registry import SUPPORTING_KINDS


def run(args: list[str]) -> int:
    parser = Parser("list", __doc__)
    parser.add_argument("--config-dir", metavar="DIR", action="append", type=Path, help="include your own YAML")
    options = parser.parse_args(args)
    from rl_runner.config.library import Library

    library = Library(options.config_dir or [])
    for group in ("algo", *SUPPORTING_KINDS, "device", "experiment"):
        if names := library.options(group):
            print(f"+{group}=" if group == "experiment" else f"{group}=")
            for name in names:
                print(f"  {name:<13} {library.summary(f'{group}/{name}')}".rstrip())
    print("env=")
    print(textwrap.indent(textwrap.fill(", ".join(library.options("env")), 98, break_on_hyphens=False), "  "))
    print("  or any Gymnasium id, my_module:Name-v0 or my_module:MyEnv")
    return 0
