"""The arguments of `rlrun train`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from rl_runner.arguments import Parser, positive_number


@dataclass(frozen=True)
class Request:
    overrides: list[str]
    multirun: bool
    dry_run: bool
    show_config: bool
    config_dirs: list[Path]
    config_name: str
    jobs: int | None

    @property
    def config_flags(self) -> list[str]:
        flags = [word for folder in self.config_dirs for word in ("--config-dir", str(folder))]
        return flags if self.config_name == "config" else [*flags, "--config-name", self.config_name]


def parse_request(args: list[str]) -> Request:
    parser = Parser("train", None)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--cfg", dest="show_config", action="store_true")
    parser.add_argument("--config-dir", "-cd", dest="config_dirs", action="append", type=Path, default=[])
    parser.add_argument("--config-name", "-cn", default="config")
    parser.add_argument("-j", "--jobs", type=positive_number)
    options = vars(parser.parse_intermixed_args(args))
    if options["show_config"] and "job" in options["overrides"]:  # Hydra's habit: --cfg job
        options["overrides"].remove("job")
    options["config_name"] = options["config_name"].removesuffix(".yaml")
    return Request(**options)
