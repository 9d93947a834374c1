"""What `rlrun train` is asked, and what it answers."""

from dataclasses import dataclass, field
from pathlib import Path

from rl_runner.config.arguments import Parser, positive_number
from rl_runner.errors import BadInput

_INSTEAD = {
    "--info -i": "--cfg prints the config, --dry-run says which file set what, and `rlrun list` shows the groups",
    "--package -p": "--cfg prints the whole config",
    "--config-path -cp": "use --config-dir DIR",
    "--hydra-help": "see rlrun --help",
    "--experimental-rerun": "repeat a run with --config-dir RUN",
}


@dataclass(frozen=True)
class Request:
    overrides: list[str]
    multirun: bool
    dry_run: bool
    show_config: bool
    config_dirs: list[Path]
    config_name: str
    jobs: int | None
    trust: bool
    accept_edits: bool
    made_dirs: list[Path] = field(default_factory=list)  # with files written for classes that came from Python

    @property
    def config_flags(self) -> list[str]:
        flags = [word for folder in self.config_dirs for word in ("--config-dir", str(folder))]
        flags += ["--trust"] * self.trust
        return flags if self.config_name == "config" else [*flags, "--config-name", self.config_name]


@dataclass(frozen=True)
class Ending:
    status: int = 0
    folder: Path = Path()
    errors: list[str] = field(default_factory=list)


def parse_request(args: list[str]) -> Request:
    given = {argument.partition("=")[0] for argument in args}
    for flags, advice in _INSTEAD.items():
        for flag in given.intersection(flags.split()):
            raise BadInput(f"rlrun does not have Hydra's {flag}: {advice}.")
    args = [word for arg in args for word in (arg.split("=", 1) if arg.startswith("--cfg=") else [arg])]
    parser = Parser("train", None)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("-c", "--cfg", dest="show_config", action="store_true")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("--config-dir", "-cd", dest="config_dirs", action="append", type=Path, default=[])
    parser.add_argument("--config-name", "-cn", default="config")
    parser.add_argument("-j", "--jobs", type=positive_number)
    parser.add_argument("--trust", action="store_true")
    parser.add_argument("--accept-edits", action="store_true")
    options = vars(parser.parse_intermixed_args(args))
    if options["show_config"]:  # Hydra's habit is --cfg job, hydra or all; here one output holds whatever applies
        options["overrides"] = [word for word in options["overrides"] if word not in ("job", "hydra", "all")]
    if options.pop("resolve") and not options["show_config"]:
        raise BadInput("--resolve goes with --cfg, which prints the config resolved and runs nothing.")
    options["config_name"] = options["config_name"].removesuffix(".yaml")
    return Request(**options)
