"""What a user's files change about the shipped parts, so that a variant is compared fairly with its parent."""

from rl_runner.config.declarations import inherited
from rl_runner.config.fingerprint import importable_name
from rl_runner.config.identity import same_value
from rl_runner.config.layers import Layer, settings, with_followers
from rl_runner.config.library import packaged_library
from rl_runner.config.registry import KINDS, PARTS
from rl_runner.config.tree import lookup, plain, unflatten

# A part's names and those of the parts that it extends, each with the keys that the user's nearer files set.
Lineage = dict[str, set[str]]


def lineage(part: str, files: list[Layer], name: str) -> Lineage:
    """From the part's `name` up to a shipped one. A file of the user's own also goes by the name that selects it."""
    shipped, nearer, found = packaged_library().options(part), set[str](), Lineage()
    base = [name] * (name in shipped)  # the first of these ends it
    for layer in files[::-1]:
        group, _, option = layer.option.partition("/")
        is_own = group == part and not packaged_library().has(layer.option)
        stated = str(lookup(layer.values, f"{part}.name") or lookup(layer.values, f"{part}.class") or "???")
        for one in [option] * is_own + [stated] * (stated not in ("???", *shipped) and "${" not in stated):
            found.setdefault(one, nearer)
        base += [stated] * (stated in shipped)
        if stated in shipped and not (is_own and layer.defaults):
            break
        nearer = nearer.union(layer.flat) if is_own else nearer
    found |= dict.fromkeys(base[:1], nearer)
    return found if name in found else {name: set()} | found


def builtin_parent(part: str, found: type) -> str:
    """The name of the nearest, if it has one."""
    shipped = {target: name for name, target in reversed(PARTS[part].items())}
    return next((shipped[target] for target in map(importable_name, found.__mro__) if target in shipped), "")


def with_class_defaults(files: list[Layer], mine: list[Layer]) -> list[Layer]:
    """A user's class brings its `default_options`, below the first file that names such a class."""
    files, chosen = list(files), settings(files + mine)
    for part in () if any(layer.is_complete for layer in mine) else KINDS:
        if options := inherited(part, name := chosen.get(f"{part}.class"), "default_options"):
            naming = (n for n, layer in enumerate(files) if ":" in str(layer.flat.get(f"{part}.class")))
            values = {part: unflatten(plain(options) | {"class": name})}
            layer = Layer(f"{name}.default_options", values, packaged=False, option=f"{part}/{name}")
            files.insert(next(naming, len(files)), layer)
    return files


def options_to_watch(files: list[Layer], tuned: list[Layer], mine: list[Layer]) -> dict[str, list[str]]:
    """Each option of a part that the user set, with the keys through which it can be read: itself and its followers."""
    final = settings(files + tuned + mine)
    shipped = settings(layer for layer in files[1:] + tuned if layer.packaged)
    users = settings([layer for layer in files + tuned if not layer.packaged] + [m for m in mine if not m.is_complete])
    watched = {}
    for key in users:
        part, _, option = key.partition(".")
        changed = key not in shipped or not same_value(final[key], shipped[key])
        if part in KINDS and changed and option not in ("class", "name", "actions", "offline_steps"):
            followers = with_followers([key], final)
            # What the task reads has an effect that no part sees.
            if not any(follower.startswith("env.") or follower == "reward.absorbing" for follower in followers):
                watched[key] = followers
    if final["network.class"] != "auto":
        watched["network.class"] = ["network.class"]
    return watched
