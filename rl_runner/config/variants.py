"""What a user's files change about the shipped parts, so that a variant is compared fairly with its parent."""

from rl_runner.config.identity import same_value
from rl_runner.config.layers import Layer, settings, with_followers
from rl_runner.config.library import packaged_library
from rl_runner.config.registry import KINDS
from rl_runner.config.tree import Config, lookup
from rl_runner.config.tuned import Names


def lineage(files: list[Layer], config: Config) -> tuple[Names, list[Layer]]:
    """The names whose tuned settings each part gets: its own, and those that it extends up to a shipped one.

    Also the layers in which a part departs from that shipped one. Tuned settings must leave those alone.
    """
    names, departures = {}, []
    for part in KINDS:
        shipped, passed = packaged_library().options(part), list[Layer]()
        found = names[part] = [config[part]["name"]]
        for layer in files[:0:-1]:  # the first only repeats the others
            if found[-1] in shipped:
                break
            name = lookup(layer.values, f"{part}.name") or lookup(layer.values, f"{part}.class")
            if isinstance(name, str) and "${" not in name:
                found.append(name)
            if found[-1] in shipped:
                departures += passed
            elif passed or name or not layer.packaged:
                passed += [layer] * (part in layer.values and not layer.source.endswith("config.yaml"))
    return names, departures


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
            # What goes into the environment's settings has an effect that no part sees.
            if not any(follower.startswith("env.") for follower in followers):
                watched[key] = followers
    if final["network.class"] != "auto":
        watched["network.class"] = ["network.class"]
    return watched
