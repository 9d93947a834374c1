"""`rlrun train`, the default command."""

from pathlib import Path

from rl_runner.cli.init import MARKER
from rl_runner.jobs.api import carry_out
from rl_runner.jobs.request import parse_request


def run(args: list[str]) -> int:
    request = parse_request(args)
    if not request.config_dirs:
        for marker in [*Path().glob(MARKER), *Path().glob(f"*/{MARKER}")]:
            print(f"note: The YAML in {marker.parent}/ is not in use. To use it, add --config-dir {marker.parent}")
    return carry_out(request).status
