"""Write the default YAML files to a folder, for editing."""

import shlex
from pathlib import Path

from rl_runner.config.arguments import Parser
from rl_runner.errors import naming_os_errors

MARKER = ".rlrun-config"  # lets a run point out a folder that it was not told to use

_EXAMPLE = """\
# Use with: rlrun --config-dir DIR +experiment=example
# What an experiment file sets wins over the tuned settings; the command line wins over both.
defaults:
  - override /algo: sac
  - override /env: Pendulum-v1

total_steps: 10_000
algo:
  hidden: [64, 64]
"""


def run(args: list[str]) -> int:
    parser = Parser("init", __doc__)
    parser.add_argument("folder", metavar="DIR", type=Path, help="files already there are kept")
    folder = parser.parse_args(args).folder
    from rl_runner.config.library import PACKAGED_CONF

    files = {source.relative_to(PACKAGED_CONF): source.read_bytes() for source in PACKAGED_CONF.rglob("*.yaml")}
    files[Path("experiment/example.yaml")] = _EXAMPLE.encode()
    with naming_os_errors(f"write to {folder}", "Name a writable folder."):
        new = {folder / name: content for name, content in files.items() if not (folder / name).exists()}
        for path, content in new.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        (folder / MARKER).touch()
    kept = f", and kept {len(files) - len(new)} that were there" if len(new) < len(files) else ""
    print(f"Wrote {len(new)} files to {folder}{kept}. Edit any of them, delete the rest if you like, and run:")
    print(f"  rlrun --config-dir {shlex.quote(str(folder))} algo=td3 env=Pendulum-v1")
    return 0
