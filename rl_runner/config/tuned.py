"""Tuned settings: values for one algorithm on one task, between the group files and the user's own."""

from __future__ import annotations

from fnmatch import fnmatchcase

from rl_runner.config.library import Layer, Library
from rl_runner.config.tree import Config, merge
from rl_runner.errors import BadInput, suggest

_SELECTED_PARTS = ("buffer", "reward")


def tuned_layers(library: Library, config: Config) -> list[Layer]:
    """What the matching files of `tuned/` say about the parts that `config` selects."""
    layers = []
    for name in library.options("tuned"):
        match: Config = {}
        for file in library.layers(f"tuned/{name}"):
            match = file.values.get("match", match)
        for file in library.layers(f"tuned/{name}"):
            if _matches(match, config, file.source):
                layers.append(Layer(file.source, _for_selected_parts(library, file, config), None, file.packaged))
    # The user's files come last, so that they win whatever they are called.
    return sorted(layers, key=lambda layer: not layer.packaged)


def _matches(match: object, config: Config, source: str) -> bool:
    if not isinstance(match, dict) or match.keys() != {"algo", "env"}:
        raise BadInput(f"{source} must say where it applies, as in `match: {{algo: [td3], env: [Hopper-v4]}}`.")
    for wanted, actual in ((match["algo"], config["algo"]["name"]), (match["env"], config["env"]["id"])):
        patterns = wanted if isinstance(wanted, list) else [wanted]
        if not any(fnmatchcase(str(actual).lower(), str(pattern).lower()) for pattern in patterns):
            return False
    return True


def _for_selected_parts(library: Library, file: Layer, config: Config) -> Config:
    values = {key: value for key, value in file.values.items() if key not in ("match", *_SELECTED_PARTS)}
    for part in _SELECTED_PARTS:
        by_name = file.values.get(part) or {}
        known = [*library.options(part), config[part]["name"]]
        for name in by_name if isinstance(by_name, dict) else [by_name]:
            if name not in known or not isinstance(by_name, dict) or not isinstance(by_name[name], dict):
                raise BadInput(
                    f"In {file.source}, settings of a {part} go under its name, as in "
                    f"`{part}: {{{config[part]['name']}: {{...}}}}`, but found '{name}'.{suggest(str(name), known)}"
                )
        if config[part]["name"] in by_name:
            values = merge(values, {part: by_name[config[part]["name"]]})
    return values
