"""The command-line arguments that eval, export and record share. Imports nothing slow."""

import os
from argparse import Namespace
from pathlib import Path

from rl_runner.config.arguments import Parser, whole_number


class PolicyParser(Parser):
    """Takes a run and one of its policies and, for a command that `plays` it, a seed and `env.*` overrides."""

    def __init__(self, command: str, description: str | None, *, plays: bool, many: bool = False) -> None:
        super().__init__(command, description)
        self._many = many
        about = "a run's folder, or a policy file" + ". Several may be given, or a folder that holds many" * many
        self.add_argument("run", type=Path, metavar="RUN", help=about)
        self.add_argument("--policy", choices=("last", "best"), help="which of the run's policies (default: last)")
        self.add_argument("--trust", action="store_true", help="let someone else's run use code of its own")
        if plays:
            self.add_env_overrides()
            self.add_argument("--seed", type=whole_number, metavar="N", help="seeds the episodes (default: the run's)")

    def read(self, args: list[str]) -> Namespace:
        options = self.parse_intermixed_args(args)
        options.runs = [options.run]
        if self._many:  # a folder's name may hold `=` too
            further = [word for word in options.overrides if "=" not in word or os.path.exists(word)]  # noqa: PTH110
            options.runs += map(Path, further)
            options.overrides = [word for word in options.overrides if word not in further]
        for file in filter(Path.is_file, options.runs if options.policy else []):
            self.error(f"--policy chooses within a run's folder, but {file} is a file. Drop --policy")
        options.policy = options.policy or "last"
        for override in (overrides := getattr(options, "overrides", [])):
            if flag := {"seed": "--seed", "eval.episodes": "--episodes"}.get(override.lstrip("+").partition("=")[0]):
                self.error(f"write {flag} N in place of '{override}'")
        self.checked_env_keys(overrides)
        return options
