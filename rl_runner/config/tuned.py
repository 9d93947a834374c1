"""Tuned settings: values for one algorithm on one task, between the group files and the user's own."""

from fnmatch import fnmatchcase

from rl_runner.config.layers import Layer, with_followers
from rl_runner.config.library import Library
from rl_runner.config.registry import SUPPORTING_KINDS
from rl_runner.config.schema import RULES
from rl_runner.config.tree import Config, assign, flatten, merge
from rl_runner.errors import BadInput, suggest

Names = dict[str, list[str]]  # by kind of part: its name, then those of the parts that it extends


def tuned_layers(library: Library, config: Config, names: Names) -> list[Layer]:
    """What the matching files of `tuned/` say about the named parts."""
    ranked = []
    for name in library.options("tuned"):
        files = library.layers(f"tuned/{name}")
        match: Config = next((file.values["match"] for file in files[::-1] if "match" in file.values), {})
        for file in files:
            fits = [_matches(match, algo, config, file.source) for algo in names["algo"]]
            # An id with a module in front is the user's own, whatever its name ends in.
            if any(fits) and not (file.packaged and ":" in config["env"]["id"] and match["env"] != ["*"]):
                distance = len(fits) - 1 if match["algo"] in ("*", ["*"]) else fits.index(True)
                layer = Layer(file.source, _for_selected_parts(library, file, names), None, file.packaged)
                # The user's files come last, so that they win whatever they are called; so does the nearest name.
                ranked.append(((not file.packaged, -distance), layer))
    return [layer for _, layer in sorted(ranked, key=lambda entry: entry[0])]


def yielding_to_user(layers: list[Layer], users_keys: set[str], below: Config) -> list[Layer]:
    """The tuned layers without those keys. Packaged ones also yield to the user's own tuned files."""
    reserved = with_followers(users_keys, below)
    shipped = [pair for layer in layers if layer.packaged for pair in layer.flat.items()]
    # A copy that `rlrun init` made is not yet the user's own.
    theirs = with_followers({pair[0] for layer in layers for pair in layer.flat.items() if pair not in shipped}, below)
    kept = [Layer(layer.source, {}, packaged=layer.packaged) for layer in layers]
    for layer, into in zip(layers, kept, strict=True):
        for key, value in layer.flat.items():
            if key not in reserved and not (key in theirs and (key, value) in shipped):
                assign(into.values, key, value)
    return kept


def _matches(match: object, algo: str, config: Config, source: str) -> bool:
    """Besides the algorithm and the environment, `match` may name any keys, with the values that they must have."""
    facts = flatten(config) | {"algo": algo, "env": config["env"]["id"]}
    if not isinstance(match, dict) or not {"algo", "env"} <= match.keys():
        raise BadInput(f"{source} must say where it applies, as in `match: {{algo: [td3], env: [Hopper-v4]}}`.")
    for key, wanted in ({"algo": None, "env": None} | match).items():  # first, as they decide which keys exist
        if key not in facts:
            if key in RULES or str(key).startswith("env.kwargs."):
                return False
            raise BadInput(f"Unknown key {key} in the `match` of {source}.{suggest(str(key), facts)}")
        patterns = wanted if isinstance(wanted, list) else [wanted]
        fact = str(facts[key]).lower()
        names = {fact, fact.removeprefix("envpool/")} if key == "env" else {fact}  # EnvPool's are the same tasks
        if not any(fnmatchcase(name, str(pattern).lower()) for name in names for pattern in patterns):
            return False
    return True


def _for_selected_parts(library: Library, file: Layer, names: Names) -> Config:
    values = {key: value for key, value in file.values.items() if key not in ("match", *SUPPORTING_KINDS)}
    for part in SUPPORTING_KINDS:
        by_name = file.values.get(part) or {}
        known = [*library.options(part), *names[part]]
        for name in by_name if isinstance(by_name, dict) else [by_name]:
            if name not in known or not isinstance(by_name, dict) or not isinstance(by_name[name], dict):
                raise BadInput(
                    f"In {file.source}, settings of a {part} go under its name, as in "
                    f"`{part}: {{{names[part][0]}: {{...}}}}`, but found '{name}'.{suggest(str(name), known)}"
                )
        for name in names[part][::-1]:
            if name in by_name:
                values = merge(values, {part: by_name[name]})
    return values
