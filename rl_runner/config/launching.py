"""What the command line and the user's files say under `hydra`: which launcher and sweeper, and their options."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rl_runner.config.library import Library
from rl_runner.config.overrides import expand, is_for_hydra, key_of, parse, parse_with_hydra
from rl_runner.config.selection import Selector
from rl_runner.config.tree import Config, flatten, lookup, show
from rl_runner.errors import BadInput, missing_extra, suggest

if TYPE_CHECKING:
    from rl_runner.jobs.request import Request

# By the last part of `_target_`, so that files written for Hydra's plugins work too: the option, and its extra.
_SUPPORTED = {
    "launcher": {
        "BasicLauncher": ("basic", None),
        "RayLauncher": ("ray", "ray"),
        "SlurmLauncher": ("submitit_slurm", "slurm"),
        "LocalLauncher": ("submitit_local", "slurm"),
    },
    "sweeper": {"BasicSweeper": ("basic", None), "OptunaSweeper": ("optuna", "optuna")},
}
_PACKAGES = {"ray": "ray", "slurm": "submitit", "optuna": "optuna"}
_OURS = re.compile(r"hydra[./](launcher|sweeper)\b")
_HYDRAS_OWN = re.compile(r"hydra/(config|\w+/default|(launcher|sweeper)/basic)")
_AT_LEAST = {"n_trials": 1, "n_jobs": 1, "timeout_min": 1, "array_parallelism": 1, "cpus_per_task": 1}
_AT_LEAST |= dict.fromkeys(("signal_delay_s", "max_num_timeout", "mem_gb", "gpus_per_node", "sampler.seed"), 0)
_AT_LEAST |= {"prune_keep_percent": 1, "prune_after_trials": 1, "prune_after_steps": 0}


@dataclass(frozen=True)
class Plugin:
    name: str = "basic"
    options: Config = field(default_factory=dict)


@dataclass(frozen=True)
class Settings:
    launcher: Plugin = field(default_factory=Plugin)
    sweeper: Plugin = field(default_factory=Plugin)

    def arguments(self, overrides: list[str]) -> list[str]:
        """The sweeper's `params` and then the command line, which wins; nothing that is meant for Hydra."""
        typed = [argument for argument in overrides if not is_for_hydra(argument)]
        keys = set(map(key_of, typed))
        params = [f"{key}={show(value)}" for key, value in flatten(self.sweeper.options.get("params") or {}).items()]
        if misplaced := next(filter(is_for_hydra, params), None):
            raise BadInput(f"hydra.sweeper.params cannot vary {key_of(misplaced)}. Set it once, outside params.")
        return [argument for argument in params if key_of(argument) not in keys] + typed

    def shown(self) -> list[Config]:
        """For --cfg: one more YAML document, if there is anything to say."""
        plugins = {"launcher": self.launcher.options, "sweeper": self.sweeper.options}
        return [{"hydra": {kind: options for kind, options in plugins.items() if options}}] * any(plugins.values())


def read_settings(selector: Selector, request: Request) -> Settings:
    """Composes nothing unless the command or a selected file mentions Hydra."""
    typed = [argument for argument in request.overrides if is_for_hydra(argument)]
    found = _for_each_selection(selector, request.overrides, typed, request.multirun)
    settings = found[0]
    if settings != Settings() and not request.multirun:
        raise BadInput(
            "A launcher or sweeper is set (hydra/launcher, hydra/sweeper or a file's `hydra:` section), "
            "and they apply only to sweeps. Add -m, even for a single job."
        )
    if settings.sweeper.options.get("params"):  # they may select further files
        found += _for_each_selection(selector, settings.arguments(request.overrides), typed, True)
    if any(other != settings for other in found):
        raise BadInput(
            "The files of this sweep differ in their launcher or sweeper settings (`hydra`). "
            "Make them agree, or run one command for each."
        )
    return settings


def _for_each_selection(selector: Selector, overrides: list[str], typed: list[str], multirun: bool) -> list[Settings]:
    groups = [argument for argument in overrides if not is_for_hydra(argument) and selector.is_group(key_of(argument))]
    found: dict[tuple[str, ...], Settings] = {}
    for choice in expand(groups) if multirun else [groups]:
        parsed = [parse(argument) for argument in choice]
        files = tuple(_files_for_hydra(selector.library, selector.select(parsed)))
        if files not in found:
            found[files] = _compose(selector, selector.group_arguments(parsed), typed) if files or typed else Settings()
    return list(found.values())


def _files_for_hydra(library: Library, selected: list[str]) -> list[str]:
    names = []
    for name in selected:
        layers = [layer for layer in library.layers(name) if "hydra" in layer.values]
        for layer in layers:
            section = layer.values["hydra"]
            for key in section if isinstance(section, dict) else [""]:
                _refuse_unused(f"hydra.{key}".rstrip("."), f" (in {layer.source})")
        if layers:
            names.append(name)
        elif name.startswith("hydra/") and not _HYDRAS_OWN.fullmatch(name):
            _refuse_unused(name)
            names.append(name)
    return names


def _refuse_unused(key: str, where: str = "") -> None:
    if not _OURS.match(key):
        raise BadInput(
            f"{key}{where} would have no effect: of Hydra's settings, rlrun uses only hydra.launcher and "
            "hydra.sweeper. Remove it. Results and logs go under out=, and -m makes a sweep."
        )


def _compose(selector: Selector, groups: list[str], typed: list[str]) -> Settings:
    for argument in typed:
        _refuse_unused(key_of(argument))
        if parse_with_hydra(argument).is_sweep_override():
            raise BadInput(f"'{argument}' gives several values, and a sweep has one launcher and one sweeper.")
    try:
        with _without_shadowed_schemas(selector.library):
            config = selector.loader.load_configuration(selector.primary, groups + typed, RunMode.MULTIRUN)
        for kind in _SUPPORTED:  # first, because another plugin's options may not even resolve
            _identify(kind, OmegaConf.select(config, f"hydra.{kind}._target_"))
        launcher, sweeper = (OmegaConf.to_container(config.hydra[kind], resolve=True) for kind in _SUPPORTED)
    except MissingConfigException as error:
        kind, _, name = str(error.missing_cfg_file).removeprefix("hydra/").partition("/")
        if kind in _SUPPORTED and "/" not in name:
            raise _unsupported(kind, name) from error
        raise selector.explain(error) from error
    except (HydraException, OmegaConfBaseException) as error:
        cause = (str(error) or str(error.__cause__)).strip().partition("\n")[0].rstrip(".")
        raise BadInput(
            f"Cannot apply the `hydra` settings: {cause}. "
            "Choose the launcher or sweeper first (hydra/launcher=NAME); --cfg then shows its options."
        ) from error
    return Settings(_plugin("launcher", cast(Config, launcher)), _plugin("sweeper", cast(Config, sweeper)))


@contextmanager
def _without_shadowed_schemas(library: Library) -> Iterator[None]:
    """Where one of Hydra's plugins is installed and imported, it would merge its config into our file, and fail."""

    def pruned(folder: Config, path: str) -> Config:
        return {
            name: pruned(entry, f"{path}{name}/") if isinstance(entry, dict) else entry
            for name, entry in folder.items()
            if isinstance(entry, dict) or not library.has(path + name.removesuffix(".yaml"))
        }

    store = ConfigStore.instance()
    everything, store.repo = store.repo, pruned(store.repo, "")
    try:
        yield
    finally:
        store.repo = everything


def _identify(kind: str, target: object) -> tuple[str, str | None]:
    class_name = str(target).rpartition(".")[2]
    if class_name not in _SUPPORTED[kind]:
        raise _unsupported(kind, class_name.removesuffix(kind.title()).lower())
    return _SUPPORTED[kind][class_name]


def _unsupported(kind: str, name: str) -> BadInput:
    options = [option for option, _ in _SUPPORTED[kind].values()]
    plain = "runs jobs in parallel on this machine" if kind == "launcher" else "runs every combination"
    return BadInput(
        f"hydra/{kind}={name} is not supported.{suggest(name, options)} "
        f"Use one of {', '.join(options)}. With no {kind}, -m {plain}."
    )


def _plugin(kind: str, options: Config) -> Plugin:
    target = options.pop("_target_")
    name, extra = _identify(kind, target)
    if extra is None:
        options = {key: value for key, value in options.items() if value is not None}
        known = ["params"] if kind == "sweeper" else []
    else:
        if find_spec(_PACKAGES[extra]) is None:
            raise missing_extra(f"hydra/{kind}={name}", extra)
        packaged = Library([]).layers(f"hydra/{kind}/{name}")[0].values["hydra"][kind]
        known = [*packaged, *(["sampler"] if name == "optuna" else [])]
        options |= {key: value for key, value in packaged.items() if key not in (*options, "_target_")}
    for key in options:
        if key not in known:
            raise BadInput(
                f"hydra.{kind}.{key} is not an option of hydra/{kind}={name}.{suggest(key, known)} "
                f"Remove it, or choose the {kind} that has it."
            )
    for key, least in _AT_LEAST.items():
        value = lookup(options, key, least)
        optional = value is None and key in ("cpus_per_task", "mem_gb", "gpus_per_node", "prune_after_steps")
        if not optional and (type(value) is not int or value < least):
            raise BadInput(f"hydra.{kind}.{key} must be a whole number of at least {least}, not {show(value)}.")
    if name == "optuna" and lookup(options, "sampler.seed") is None:
        raise BadInput("This sampler has no seed, so the search could not resume. Use tpe or random; -m runs a grid.")
    if name == "optuna" and (type(options["prune"]) is not bool or options["prune_keep_percent"] > 100):
        raise BadInput("hydra.sweeper.prune must be true or false, and prune_keep_percent at most 100.")
    if not isinstance(options.get("params") or {}, dict):
        raise BadInput("hydra.sweeper.params must hold `key: values` lines, such as `algo.lr: 1e-3,3e-4`.")
    return Plugin(name, options)
