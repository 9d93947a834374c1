"""Builds one job's config: group files, then tuned settings, then the user's files, then the command line."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from rl_runner.config import schema
from rl_runner.config.compatibility import check_combination
from rl_runner.config.eval_envs import by_name, refuse_training_changes
from rl_runner.config.identity import differing_keys, experiment_settings, same_value
from rl_runner.config.interpolation import escaped, interpolated
from rl_runner.config.keys import is_incidental
from rl_runner.config.layers import COMMAND_LINE, Layer, merged, settings, sources
from rl_runner.config.library import GROUPS, Library
from rl_runner.config.overrides import Override, parse
from rl_runner.config.registry import KINDS, SUPPORTING_KINDS, is_builtin, part_class
from rl_runner.config.saved_followers import following_count, refuse_stale_followers, without_followers
from rl_runner.config.selection import Selector
from rl_runner.config.tree import Config, flatten, lookup, show
from rl_runner.config.tuned import tuned_layers, yielding_to_user
from rl_runner.config.upgrade import filled, later_keys
from rl_runner.config.variants import builtin_parent, lineage, options_to_watch, with_class_defaults
from rl_runner.errors import BadInput


@dataclass
class Composition:
    config: Config
    parts: list[str] = field(default_factory=list)  # the algorithm, and any other part that is not its own
    changes: Config = field(default_factory=dict)  # the user's departures from the files
    tuned: Config = field(default_factory=dict)  # by key: the value, the one it replaced, and its file
    notes: list[str] = field(default_factory=list)
    watched: dict[str, list[str]] = field(default_factory=dict)  # see `options_to_watch`


class Composer:
    def __init__(self, config_dirs: list[Path] | None = None, primary: str = "config") -> None:
        self.library = Library(config_dirs or [])
        self.selector = Selector(self.library, primary)

    def compose(self, arguments: list[str]) -> Composition:
        overrides = list(map(parse, arguments))
        names = self.selector.select(overrides)
        files, mine = self._layers(names)
        mine += [override.layer() for override in overrides if not self.selector.is_group(override.key)]
        for key in (layer.removes for layer in mine):
            if key and not key.startswith("env.kwargs."):
                raise BadInput(f"Cannot remove {key}: ~ removes only an existing key of env.kwargs.")

        files = with_class_defaults(files, mine)
        declared = self._declared(files, mine)
        for layer in files + mine:
            schema.check_keys(layer, declared)
        files.insert(0, Layer("defaults", declared))
        untuned = self._resolve(files + mine)
        offered, tuned, config = self._tune(files, mine, untuned) if untuned["tuned"] != "none" else ([], [], untuned)

        config["settled"] &= all(is_incidental(one.key) for one in overrides if one.key.startswith(("env", "demos")))
        config["eval"]["envs"] = by_name(config, self._env_section)
        shipped = self._as_shipped(config) if any(layer.is_complete for layer in mine) else {}
        refuse_stale_followers(mine, config, shipped)
        check_combination(config)

        result = Composition(config, self._parts(names, config), notes=_replacements(files[1:] + tuned, mine, config))
        result.watched = options_to_watch(files, tuned, mine) | without_followers(config, shipped)
        flat, flat_untuned = flatten(config), flatten(untuned)
        for key in differing_keys(flat, flat_untuned):
            source = sources(tuned).get(key, tuned[-1].source)
            result.tuned[key] = {"value": flat.get(key), "replaced": flat_untuned.get(key), "file": source}
        below, final = settings(files + offered), experiment_settings(config)
        for key in settings(mine):
            if key in final and key not in ("name", "env.id") and not same_value(final[key], below.get(key)):
                result.changes[key] = final[key]
        return result

    def _tune(self, files: list[Layer], mine: list[Layer], config: Config) -> tuple[list[Layer], list[Layer], Config]:
        """The tuned files that match, what is left of them beside the user's settings, and the config with that."""
        ancestry = {part: lineage(part, files[1:], config[part]["name"]) for part in KINDS}
        below, rates = settings(files), self._changed_rates([*ancestry["algo"]][-1], files)
        offered, tuned = list[Layer](), list[Layer]()
        for is_first in (True, False):  # what is shipped may depend on what other tuned files set
            matching = tuned_layers(self.library, config, ancestry, below)
            own = [layer for layer in (matching if is_first else offered) if not layer.packaged]
            offered = [layer for layer in matching if layer.packaged] + own
            for layer in offered:
                schema.check_keys(layer, files[0].values)
            if (kept := yielding_to_user(offered, set(settings(mine)), rates, below)) == tuned:
                break
            tuned, config = kept, self._resolve(files + kept + mine)
        return offered, tuned, config

    def _env_section(self, name: str) -> Config:
        files = [file for file in self.selector.select([Override("env", name)]) if file.startswith("env/")]
        return dict(merged(layer for file in files for layer in self.library.layers(file))["env"])

    def _layers(self, names: list[str]) -> tuple[list[Layer], list[Layer]]:
        """The layers below the tuned settings, and the user's, above them."""
        files = [layer for group in GROUPS for layer in self.library.layers(f"{group}/_common")]
        if self.selector.primary != "config":
            files += self.library.layers("config")
        mine = []
        for name in (name for name in names if not name.startswith("hydra/")):
            for layer in self.library.layers(name):
                layer = replace(layer, values={key: value for key, value in layer.values.items() if key != "hydra"})
                if name.partition("/")[0] in GROUPS:
                    files.append(layer)
                elif name == "config" and not layer.is_complete:
                    # Its general keys are defaults for group files to replace; what it says of a part is a choice.
                    general = {key: value for key, value in layer.values.items() if key not in GROUPS}
                    after = sum(file.source.endswith("config.yaml") for file in files)
                    files.insert(after, Layer(layer.source, general, None, layer.packaged))
                    mine.append(Layer(layer.source, {k: v for k, v in layer.values.items() if k in GROUPS}))
                else:
                    mine.append(layer)
        return files, mine

    @cached_property
    def _packaged(self) -> "Composer":
        return Composer()

    def _shipped(self, part: str, name: str) -> Config:
        """The packaged settings that come with a part, unresolved."""
        if not self._packaged.library.has(f"{part}/{name}"):
            return {part: {}}
        files, _ = self._packaged._layers(self._packaged.selector.select([Override(part, name)]))
        return merged(files)

    def _declared(self, files: list[Layer], mine: list[Layer]) -> Config:
        """Every key that has an effect, with a default, so that files written for an older release still work."""
        chosen = merged(files + mine)
        files = files + [layer for layer in mine if layer.is_complete]  # a saved config declares its own
        declared = merged(layer for layer in files if layer.packaged)
        for part in KINDS:
            name = str(lookup(chosen, f"{part}.class"))
            if not is_builtin(part, name):
                declared[part] = merged(files)[part]
            elif name != declared[part]["class"]:
                declared[part] = self._shipped(part, name)[part]
        return filled(declared, later_keys(chosen))

    def _resolve(self, layers: list[Layer]) -> Config:
        tree, origins = merged(layers), sources(layers)
        if tree["algo"]["class"] == "???":
            raise BadInput("The algo's YAML file names no class. Set `class`, or extend one, as in `defaults: [td3]`.")
        if "${seed}" in str(tree["init"]["from"]):
            tree["init"]["paired"] = True
        for key, value in flatten(tree).items():
            if schema.is_long_list(value) and key in schema.RULES:  # before it is copied to the keys that follow it
                schema.checked(key, value, schema.RULES[key])
        config = schema.check_values(interpolated(tree), origins)
        env_id = _canonical_id(config, self.library.options("env"))
        if env_id != config["env"]["id"]:
            tree["env"]["id"] = env_id
            config = schema.check_values(interpolated(tree), origins)
        return config

    def _as_shipped(self, config: Config) -> Config:
        """The flat, unresolved settings of its parts' nearest built-ins."""
        written: Config = {}
        for part in KINDS:
            parent = builtin_parent(part, part_class(part, name)) if ":" in (name := config[part]["class"]) else name
            shipped = self._shipped(part, parent)
            written |= flatten({part: shipped[part] | {"name": name}}) | following_count(flatten(shipped))
        return written

    def _changed_rates(self, algo: str, files: list[Layer]) -> set[str]:
        """Those that the user's files change. `algo` is the shipped one that theirs extends."""
        below, edited = settings(files), settings(layer for layer in files if not layer.packaged)
        rates = [key for key in edited if re.fullmatch(r"algo\.\w*lr", key)]
        return {key for key in rates if below[key] != lookup(self._shipped("algo", algo), key)}

    def _parts(self, names: list[str], config: Config) -> list[str]:
        def choice(selected: list[str], part: str) -> str:
            found = [name.lower() for name in selected if name.startswith(f"{part}/")]
            return found[-1].removeprefix(f"{part}/") if found else str(config[part]["name"])

        algo = choice(names, "algo")
        from_files = any(name.startswith("algo/") for name in names)
        firsts = [f"{part}/{next(iter(KINDS[part].classes))}" for part in SUPPORTING_KINDS]
        usual = self.selector.select([Override("algo", algo)]) if from_files else firsts
        return [algo, *(choice(names, p) for p in SUPPORTING_KINDS if choice(names, p) != choice(usual, p))]


def compose_env(arguments: list[str]) -> Config:
    """The resolved `env` section alone."""
    return dict(Composer().compose([*arguments, "tuned=none"]).config["env"])


def override_saved(saved: Config, arguments: list[str]) -> Config:
    """A run's saved config with values of `env` replaced, to play its policy."""
    layers = [replace(one, key="env.id" if one.key == "env" else one.key).layer() for one in map(parse, arguments)]
    for layer in layers:
        schema.check_keys(layer, saved)
    config = schema.check_values(interpolated(merged([Layer("the run", escaped(saved)), *layers])), {})
    config["env"]["id"] = _canonical_id(config, [])
    refuse_training_changes(saved, config)
    return config


def _canonical_id(config: Config, file_names: list[str]) -> str:
    from rl_runner.config.env_ids import canonical_id  # late, so that most mistakes do not wait for Gymnasium

    return canonical_id(config["env"]["id"], file_names)


def _replacements(layers: list[Layer], mine: list[Layer], config: Config) -> list[str]:
    """A line for each file that replaces another's values, so that no edit is overridden in silence."""
    notes, typed = [], settings(layer for layer in mine if layer.source == COMMAND_LINE)
    seen: Config = {}
    for layer in layers + [layer for layer in mine if layer.source != COMMAND_LINE]:
        replaced = [
            f"{key}={show(used)} (was {show(seen[key])})"
            for key, value in layer.flat.items()
            if seen.get(key, "???") != "???"
            and not ("${" in str(seen[key]) and layer.is_complete)
            and key not in typed
            and not same_value(value, seen[key])
            and not same_value(used := lookup(config, key) if "${" in str(value) else value, seen[key])
            and key.partition(".")[2] not in ("name", "class")
            and (key, layer.source) != ("buffer.prioritized", "conf/buffer/prioritized.yaml")
        ]
        if replaced:
            notes.append(f"{layer.source} sets {', '.join(replaced)}")
        seen |= layer.flat
    return notes
