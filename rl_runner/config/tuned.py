"""Tuned settings: values for one algorithm on one task, between the group files and the user's own."""

import re
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase

from rl_runner.config.layers import Layer, settings, with_followers
from rl_runner.config.library import Library
from rl_runner.config.registry import SUPPORTING_KINDS
from rl_runner.config.schema import RULES
from rl_runner.config.tree import Config, flatten, merge, unflatten
from rl_runner.config.variants import Lineage
from rl_runner.errors import BadInput, suggest


def tuned_layers(library: Library, config: Config, names: dict[str, Lineage], below: Config) -> list[Layer]:
    """What the matching files of `tuned/` say about the parts with these `names`, whose files set `below`."""
    ranked, algos = [], list(names["algo"])
    for name in library.options("tuned"):
        files = library.layers(f"tuned/{name}")
        matching = next((file for file in files[::-1] if "match" in file.values), files[-1])
        match: Config = matching.values.get("match", {})
        fits = [_matches(match, algo, config, matching.source) for algo in algos]
        is_shipped = files[0].packaged and match == files[0].values["match"]
        if not any(fits) and not is_shipped:
            _refuse_misspelt(match, algos, library.options("algo"), config["env"]["id"], matching.source)
        # An id with a module in front is the user's own, whatever its name ends in.
        if not any(fits) or (is_shipped and ":" in config["env"]["id"] and match["env"] != ["*"]):
            continue
        distance = len(fits) - 1 if match["algo"] in ("*", ["*"]) else fits.index(True)
        for place, file in enumerate(files):
            copied = settings(files[:place]).items()  # what `rlrun init` wrote is not yet the user's own
            edits = unflatten({key: value for key, value in file.flat.items() if (key, value) not in copied})
            values = _for_selected_parts(library, replace(file, values=edits), names, below)
            values = _without(values, names["algo"][algos[distance]], below)
            # The user's files come last, so that they win whatever they are called; so does the nearest name.
            ranked.append(((not file.packaged, -distance), Layer(file.source, values, None, file.packaged)))
    return [layer for _, layer in sorted(ranked, key=lambda entry: entry[0])]


def yielding_to_user(layers: list[Layer], chosen: set[str], rates: set[str], below: Config) -> list[Layer]:
    """Without the `chosen` keys. What is shipped also yields to these `rates`, and to the user's own tuned files."""
    theirs = chosen | rates | set(settings(layer for layer in layers if not layer.packaged))
    return [replace(one, values=_without(one.values, theirs if one.packaged else chosen, below)) for one in layers]


def _without(values: Config, keys: set[str], below: Config) -> Config:
    reserved = with_followers(keys, below)
    return unflatten({key: value for key, value in flatten(values).items() if key not in reserved})


def _matches(match: object, algo: str, config: Config, source: str) -> bool:
    """Besides the algorithm and the environment, `match` may name any keys, with the values that they must have."""
    facts = flatten(config) | {"algo": algo, "env": config["env"]["id"], "env.kwargs": config["env"].get("kwargs", {})}
    if not isinstance(match, dict) or not {"algo", "env"} <= match.keys():
        raise BadInput(f"{source} must say where it applies, as in `match: {{algo: [td3], env: [Hopper-v4]}}`.")
    for key, wanted in ({"algo": None, "env": None} | match).items():  # first, as they decide which keys exist
        if key not in facts:
            if key in RULES or str(key).startswith("env.kwargs."):
                return False
            raise BadInput(f"Unknown key {key} in the `match` of {source}.{suggest(str(key), facts)}")
        fact = str(facts[key]).lower()
        names = {fact, fact.removeprefix("envpool/")} if key == "env" else {fact}  # EnvPool's are the same tasks
        if not any(fnmatchcase(name, pattern) for name in names for pattern in _patterns(wanted)):
            return False
    return True


def _patterns(wanted: object) -> list[str]:
    return [str(pattern).lower() for pattern in (wanted if isinstance(wanted, list) else [wanted])]


def _refuse_misspelt(match: Config, algos: list[str], options: list[str], env: str, source: str) -> None:
    """A name that nothing has, and that is nearly this run's. One that holds the run's may be a variant's."""
    from gymnasium import registry  # late, so that most mistakes do not wait for Gymnasium

    for key, names, known in (("algo", algos, options), ("env", [env] * (env in registry), list(registry))):
        ours = {name.lower(): name for name in names}
        for pattern in sorted(set(_patterns(match[key])).difference(_patterns(known))):
            for near in get_close_matches(pattern, ours, 1, 0.8):
                if near not in pattern and not re.search(r"[*?\[]|^envpool/", pattern):
                    raise BadInput(
                        f"{source} matches the {key} '{pattern}', but there is none. Write {ours[near]}; "
                        "or, for one that exists elsewhere, end the name with *."
                    )


def _for_selected_parts(library: Library, file: Layer, names: dict[str, Lineage], below: Config) -> Config:
    values = {key: value for key, value in file.values.items() if key not in ("match", *SUPPORTING_KINDS)}
    for part in SUPPORTING_KINDS:
        by_name = file.values.get(part) or {}
        known = [*library.options(part), *names[part]]
        for name in by_name if isinstance(by_name, dict) else [by_name]:
            if name not in known or not isinstance(by_name, dict) or not isinstance(by_name[name], dict):
                raise BadInput(
                    f"In {file.source}, settings of a {part} go under its name, as in "
                    f"`{part}: {{{next(iter(names[part]))}: {{...}}}}`, but found '{name}'.{suggest(str(name), known)}"
                )
        for name, nearer in reversed(names[part].items()):
            values = merge(values, _without({part: by_name.get(name, {})}, nearer, below))
    return values
