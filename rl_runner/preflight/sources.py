"""Before a run that has `init.from`: finds its source, and makes that part of the experiment."""

from contextlib import suppress
from pathlib import Path

from rl_runner.config.tree import Config
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput
from rl_runner.runs.folder import find_runs
from rl_runner.runs.manifest import manifest_paths


def check_source(config: Config, adapter: Adapter) -> None:
    """Completes `config["init"]`. A run that has a checkpoint of its own no longer needs its source."""
    init = config["init"]
    init["from"] = str(Path(init["from"]).expanduser().absolute())
    begun = _digests_of_begun_runs(config) if config["resume"] else []
    if init["sha256"] in begun or (begun and not init["sha256"] and not Path(init["from"]).exists()):
        init["sha256"] = init["sha256"] or begun[-1]
        return

    # Late, so that other runs' mistakes do not wait for torch.
    from rl_runner.nn.normalizer import make_normalizer
    from rl_runner.policies.policy import untrained_algorithm
    from rl_runner.training.warm_start import SourceRun

    source = SourceRun(config)
    source.load_into(untrained_algorithm(config, adapter), make_normalizer(config["env"], adapter), adapter)
    init["sha256"] = source.sha256


def _digests_of_begun_runs(config: Config) -> list[str]:
    """Of this seed and this source, the newest last."""
    found, source = [], config["init"]["from"]
    for run in [run for run in find_runs(Path(config["out"]).expanduser()) if run.seed == config["seed"]]:
        with suppress(BadInput):
            begun = run.policy_file("last").exists() or manifest_paths(run.checkpoint_folder)
            if begun and (theirs := run.read_config()["init"])["from"] == source:
                found.append((run.config_file.stat().st_mtime, theirs["sha256"]))
    return [digest for _, digest in sorted(found)]
