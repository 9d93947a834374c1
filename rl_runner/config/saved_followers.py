"""A saved config holds plain values, so `actor_lr` no longer follows `lr`. The `shipped` files show which did."""

import shlex
from pathlib import Path

from rl_runner.config.identity import same_value
from rl_runner.config.interpolation import interpolated
from rl_runner.config.layers import Layer, settings, with_followers
from rl_runner.config.tree import Config, lookup, show
from rl_runner.config.yaml_files import as_saved
from rl_runner.errors import BadInput


def following_count(flat: Config) -> Config:
    return {key: value for key, value in flat.items() if "_envs:" in str(value)}


def refuse_stale_followers(mine: list[Layer], config: Config, shipped: Config) -> None:
    saved, later = settings(one for one in mine if one.is_complete), settings(m for m in mine if not m.is_complete)
    for layer in (one for one in mine if one.is_complete):  # an edit to the file counts as a change on top of it
        for key, before in as_saved(Path(layer.source)).items():
            if key in saved and not same_value(saved[key], before):
                later[key], saved[key] = saved[key], before
    changed = [key for key in later if key in saved and not same_value(lookup(config, key), saved[key])]
    if saved.get("init.paired") and (source := saved.get("init.from")):
        shipped = shipped | {"init.from": "${seed}".join(source.rsplit(str(saved.get("seed")), 1))}
    fixed = [key for key in saved if key not in later and "${" not in str(saved[key])]
    if isinstance(count := saved.get("env.count"), int) and "env.count" in changed:
        moving = following_count(shipped)
        then, now = (interpolated({"env": {"count": n}, **moving}) for n in (count, config["env"]["count"]))
        moved = {key: show(now[key]) for key in moving if then[key] != now[key]}
        shipped, changed = shipped | moved, [*changed, *moved]
    if stale := [f"{key}={shipped[key]}" for key in with_followers(changed, shipped) if key in fixed]:
        raise BadInput(
            f"In a run's saved config, keys no longer follow those that you change. Add {shlex.join(stale)}, "
            "or give them values."
        )


def without_followers(config: Config, shipped: Config) -> dict[str, list[str]]:
    """To be watched, since older files do not show edits: the keys whose value none of their followers has."""
    watched = {}
    for key in shipped.keys() & {"algo.lr", "algo.hidden"}:  # the others that lead are also read themselves
        value, followers = lookup(config, key), with_followers([key], shipped)[1:]
        if not any(same_value(value, other) for other in [shipped[key], *(lookup(config, one) for one in followers)]):
            watched[key] = [key]
    return watched
