"""The one table of the keys that belong to no part. `conf/` has their defaults and meanings."""

import re
from typing import Any, NamedTuple

from rl_runner import rules
from rl_runner.rules import COUNT, SHARE, SWITCH, TEXT, WHOLE, Rule, list_of, one_of, optional, that, up_to

_FROM_THE_START: Any = object()


class Key(NamedTuple):
    rule: Rule
    # For a key added since the first release, the value that gives the behaviour from before it existed.
    # Without it, old runs would count as another experiment. Parts declare theirs in `added_options`.
    earlier: Any = _FROM_THE_START
    incidental: bool = False  # it cannot change what a learning curve means


def _is_folder_name(value: Any) -> bool:
    plain = isinstance(value, str) and re.fullmatch(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*", value)
    return bool(plain) and len(value.encode(errors="replace")) <= 200 and ".replaced-" not in value


_CLASS = that("", lambda x: isinstance(x.get("class", x.get("_target_")) if isinstance(x, dict) else x, str))
_WRAPPERS = list_of("a list of wrappers, each a name or {class: name, ...}", _CLASS)
_CALLBACKS = list_of("a list of callbacks, each my_module:MyClass or {class: ..., ...}", _CLASS)
_BOUND = Rule("", lambda x: (list_of("", rules.NUMBER) if isinstance(x, list) else rules.NUMBER).read(x))
_BOUNDS = list_of("[low,high], each a number or a list", _BOUND, lambda x: len(x) == 2)
_SEEN = optional(list_of("a list of the observation's keys", Rule("", str), len))
_INFO = list_of("a list of keys of the step's info, such as [reward/*]", Rule("", str))
_AT_ONCE = Rule("a whole number from 1 to 4096, or batch", lambda x: x if x == "batch" else up_to(4096).read(x))
_DEVICE = that("auto, cpu, cuda, cuda:N or mps", lambda x: re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", str(x)))
_SCALING = that(
    "true, false, unclipped, bounds or dataset",
    lambda x: isinstance(x, bool) or x in (None, "unclipped", "bounds", "dataset"),
)

KEYS = {
    "seed": Key(WHOLE, incidental=True),
    "total_steps": Key(WHOLE, incidental=True),
    "out": Key(TEXT, incidental=True),
    "name": Key(optional(that("a folder name, without slashes or a leading dot", _is_folder_name))),
    "resume": Key(SWITCH, incidental=True),
    "tuned": Key(one_of("auto", "none"), incidental=True),
    "settled": Key(SWITCH, earlier=True, incidental=True),
    "profile": Key(SWITCH, incidental=True),
    "callbacks": Key(_CALLBACKS, earlier=[]),
    "eval.every": Key(COUNT),
    "eval.episodes": Key(WHOLE),
    "eval.first_episodes": Key(optional(COUNT), earlier=None, incidental=True),
    "eval.at_once": Key(optional(_AT_ONCE), earlier=1, incidental=True),
    "eval.actions": Key(one_of("auto", "greedy", "sampled"), earlier="greedy"),
    "eval.max_steps": Key(COUNT),
    "eval.cut": Key(one_of("refused", "scored"), earlier="scored", incidental=True),
    "eval.on": Key(one_of("copy", "process", "training_env"), earlier="copy"),
    "eval.epsilon": Key(SHARE, earlier=0.0),
    "eval.success": Key(one_of("auto", "last", "any"), earlier="last"),
    "checkpoint.every_seconds": Key(rules.POSITIVE, incidental=True),
    "checkpoint.keep_buffer": Key(SWITCH, incidental=True),
    "log.every": Key(COUNT, incidental=True),
    "log.info": Key(_INFO, earlier=[], incidental=True),
    "log.tensorboard": Key(SWITCH, incidental=True),
    "log.wandb": Key(SWITCH, earlier=False, incidental=True),
    "log.mlflow": Key(SWITCH, earlier=False, incidental=True),
    "stop.at_return": Key(optional(rules.NUMBER), earlier=None),
    "stop.at_success": Key(optional(SHARE), earlier=None),
    "stop.patience": Key(optional(COUNT), earlier=None),
    "stop.after_minutes": Key(optional(rules.POSITIVE), earlier=None, incidental=True),
    "init.from": Key(optional(TEXT), earlier=None, incidental=True),
    "init.buffer": Key(SWITCH, earlier=False),
    "init.paired": Key(SWITCH, earlier=False),
    "init.sha256": Key(optional(TEXT), earlier=None),
    "demos.path": Key(optional(TEXT), incidental=True),
    "demos.episodes": Key(optional(COUNT)),
    "demos.subsample": Key(COUNT),
    "demos.rescale_actions": Key(optional(SWITCH), earlier=False),
    "demos.zero_rows": Key(optional(one_of("padding", "steps")), earlier=None),
    "demos.ends": Key(optional(one_of("terminated", "truncated")), earlier=None),
    "demos.allow_pickle": Key(SWITCH, incidental=True),
    "demos.sha256": Key(optional(TEXT)),
    "env.id": Key(TEXT),
    "env.wrappers": Key(_WRAPPERS),
    "env.train_wrappers": Key(_WRAPPERS),
    "env.max_episode_steps": Key(optional(COUNT)),
    "env.normalize_obs": Key(_SCALING),
    "env.standardize": Key(optional(list_of("a list of the observation's fields", Rule("", str))), earlier=[]),
    "env.frame_stack": Key(up_to(1000), earlier=1),
    "env.action_repeat": Key(up_to(10_000), earlier=1),
    "env.pixels": Key(SWITCH, earlier=False),
    "env.pixel_size": Key(up_to(4096), earlier=84),
    "env.channels": Key(optional(one_of("auto", "first", "last")), earlier=None),
    "env.mission": Key(optional(SWITCH), earlier=False),
    "env.own_startup": Key(optional(SWITCH), earlier=False),
    "env.atari": Key(optional(one_of("sticky", "classic", "100k")), earlier=None),
    "env.clears_on_seed": Key(optional(SWITCH), earlier=False),
    "env.actor_sees": Key(_SEEN, earlier=None),
    "env.critic_sees": Key(_SEEN, earlier=None),
    "env.action_mask": Key(TEXT, earlier="none"),
    "env.action_bounds": Key(optional(_BOUNDS), earlier=None),
    "env.check_goals": Key(SWITCH, earlier=False, incidental=True),
    "env.count": Key(up_to(4096), earlier=1),
    "env.vector": Key(one_of("auto", "copies"), earlier="copies"),
    "env.stagger": Key(optional(WHOLE), earlier=0),
    "env.parallel": Key(SWITCH, earlier=False, incidental=True),
    "env.timeout_seconds": Key(rules.POSITIVE, earlier=300.0, incidental=True),
    "device.name": Key(_DEVICE, incidental=True),
    "device.threads": Key(up_to(1024), incidental=True),
    "device.fast": Key(SWITCH, incidental=True),
    "device.graphs": Key(that("auto or false", lambda x: x is False or x == "auto"), incidental=True),
    "device.precision": Key(one_of("float32", "bfloat16"), earlier="float32"),
}
EARLIER = {name: key.earlier for name, key in KEYS.items() if key.earlier is not _FROM_THE_START}


def is_incidental(key: str) -> bool:
    """Also for a whole section, and for a key that only another release had there."""
    return KEYS[key].incidental if key in KEYS else key.partition(".")[0] in ("device", "checkpoint", "log")
