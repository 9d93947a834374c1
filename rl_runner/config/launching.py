"""What the command line and the user's files say under `hydra`: which launcher and sweeper, and their options."""

import re
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.util import find_spec
from typing import Any

from rl_runner.config.interpolation import interpolated
from rl_runner.config.layers import merged
from rl_runner.config.library import packaged_library
from rl_runner.config.overrides import Override, expand, is_for_hydra, key_of, parse, parse_with_hydra
from rl_runner.config.schema import checked
from rl_runner.config.selection import HYDRAS_SETTINGS, Selector
from rl_runner.config.tree import Config, assign, flatten, has, lookup, show
from rl_runner.errors import BadInput, missing_extra, suggest
from rl_runner.rules import COUNT, SWITCH, WHOLE, each, number, optional, that

_EXTRAS = {"ray": "ray", "submitit": "slurm", "optuna": "optuna"}  # by package, with which a name begins
_RULES = {
    **each(COUNT, "n_trials n_jobs timeout_min array_parallelism prune_after_trials"),
    **each(WHOLE, "signal_delay_s max_num_timeout sampler.seed"),
    **each(optional(WHOLE), "mem_gb gpus_per_node prune_after_steps"),
    "cpus_per_task": optional(COUNT),
    "prune": SWITCH,
    "prune_keep_percent": number("a whole number of at least 1 and at most 100", lambda x: 1 <= x <= 100, whole=True),
    "params": optional(that("`key: values` lines, such as `algo.lr: 1e-3,3e-4`", lambda x: isinstance(x, dict))),
    "setup": optional(that("a list of commands, such as ['module load cuda']", lambda x: isinstance(x, list))),
    "additional_parameters": optional(that("`key: value` lines, for sbatch", lambda x: isinstance(x, dict))),
    "ray": that("two sections, init and remote", lambda x: isinstance(x, dict) and x.keys() == {"init", "remote"}),
    **each(that("`key: value` lines", lambda x: isinstance(x, dict)), "ray.init ray.remote"),
    "direction": that("maximize, as a trial's score is its return", lambda x: x == "maximize"),
}


@dataclass(frozen=True)
class Plugin:
    name: str = "basic"
    options: Config = field(default_factory=dict)


@dataclass(frozen=True)
class Plugins:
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


def read_settings(selector: Selector, overrides: list[str], sweep: bool) -> Plugins:
    typed = [_typed(argument) for argument in overrides if is_for_hydra(argument)]
    found = _for_each_selection(selector, overrides, typed, sweep)
    settings = found[0]
    if settings != Plugins() and not sweep:
        raise BadInput(
            "A launcher or sweeper is set (hydra/launcher, hydra/sweeper or a file's `hydra:` section), "
            "and they apply only to sweeps. Add -m, even for a single job."
        )
    if settings.sweeper.options.get("params"):  # they may select further files
        found += _for_each_selection(selector, settings.arguments(overrides), typed, True)
    if any(other != settings for other in found):
        raise BadInput(
            "The files of this sweep differ in their launcher or sweeper settings (`hydra`). "
            "Make them agree, or run one command for each."
        )
    return settings


def _typed(argument: str) -> Override:
    _refuse_unused(key_of(argument))
    if parse_with_hydra(argument).is_sweep_override():
        raise BadInput(f"'{argument}' gives several values, and a sweep has one launcher and one sweeper.")
    return parse(argument)


def _refuse_unused(key: str, where: str = "") -> None:
    if not re.match(r"hydra[./](launcher|sweeper)\b", key):
        raise BadInput(f"{key}{where} would have no effect: {HYDRAS_SETTINGS}")


def _for_each_selection(selector: Selector, overrides: list[str], typed: list[Override], sweep: bool) -> list[Plugins]:
    groups = [argument for argument in overrides if not is_for_hydra(argument) and selector.is_group(key_of(argument))]
    choices = expand(groups) if sweep else [groups]
    return [_compose(selector, selector.select([*map(parse, choice), *typed]), typed) for choice in choices]


def _compose(selector: Selector, names: list[str], typed: list[Override]) -> Plugins:
    files = [layer for name in names for layer in selector.library.layers(name) if "hydra" in layer.values]
    for layer in files:
        for key in section if isinstance(section := layer.values["hydra"], dict) else [""]:
            _refuse_unused(f"hydra.{key}".rstrip("."), f" (in {layer.source})")
    sections = [replace(layer, values={"hydra": layer.values["hydra"]}) for layer in files]
    tree = merged(sections + [override.layer() for override in typed if not selector.is_group(override.key)])
    for key in tree.keys() - {"hydra"}:
        raise BadInput(f"{key} is not a group. Options follow dots, as in hydra.launcher.partition=long.")
    tree = interpolated(tree)
    return Plugins(*(_plugin(kind, lookup(tree, f"hydra.{kind}")) for kind in ("launcher", "sweeper")))


@cache
def _shipped(kind: str) -> dict[str, Config]:
    """Each one's options, by its name."""
    library, group = packaged_library(), f"hydra/{kind}"
    names = (name for name in library.options(group) if "/" not in name)
    return {name: library.layers(f"{group}/{name}")[0].values["hydra"][kind] for name in names}


def _plugin(kind: str, options: Any) -> Plugin:
    """It is known by its `_target_`, which a file of the user's may give too."""
    target = options.pop("_target_", None) if isinstance(options, dict) else None
    if (name := next((name for name, own in _shipped(kind).items() if own["_target_"] == target), None)) is None:
        raise BadInput(
            f"hydra.{kind}._target_ is {show(target)}, which rlrun does not have. Remove that line, and choose "
            f"hydra/{kind}=NAME or begin the file with `defaults: [NAME]`. Names: {', '.join(_shipped(kind))}."
        )
    if (package := name.partition("_")[0]) in _EXTRAS and find_spec(package) is None:
        raise missing_extra(f"hydra/{kind}={name}", _EXTRAS[package])
    packaged = _shipped(kind)[name]
    options |= {key: value for key, value in packaged.items() if key not in (*options, "_target_")}
    known = [*packaged, *["sampler"] * (name == "optuna")]
    for key in options:
        if key not in known:
            raise BadInput(
                f"hydra.{kind}.{key} is not an option of hydra/{kind}={name}.{suggest(str(key), known)} "
                f"Remove it, or choose the {kind} that has it."
            )
    for key, rule in _RULES.items():
        if has(options, key):
            assign(options, key, checked(f"hydra.{kind}.{key}", lookup(options, key), rule))
    if name == "optuna" and lookup(options, "sampler.seed") is None:
        raise BadInput("This sampler has no seed, so the search could not resume. Use tpe or random; -m runs a grid.")
    return Plugin(name, {key: value for key, value in options.items() if value or name != "basic"})
