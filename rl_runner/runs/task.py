"""What makes two runs' scores comparable: the settings that say what the task is, and how it is scored."""

from rl_runner.config.tree import Config, distinct_leaves, lookup

# Each with the value that leaves the task as its id defines it.
_TASK_KEYS: Config = {
    "env.wrappers": [],
    "env.max_episode_steps": None,
    "env.atari": None,
    "env.action_repeat": 1,  # a step is that many of the simulator's
    "env.action_bounds": None,
    "env.pixels": False,
    "eval.success": "last",
    "eval.epsilon": 0.0,
    "eval.max_steps": 10_000,
}
# These choose what is seen or how it is played, and leave the rewards and the episodes' ends alone.
_HARMLESS_KWARGS = (
    *("obs_type", "full_action_space", "frameskip", "repeat_action_probability"),
    *("render_mode", "exclude_current_positions_from_observation"),
)
_THREADS = "env.kwargs.num_threads"  # of a batched simulator, which change only its speed


def is_task_key(key: str) -> bool:
    return key in _TASK_KEYS or (key.startswith("env.kwargs") and key != _THREADS)


def task_settings(config: Config, column: str = "") -> Config:
    """Flat, and only those that depart from the bare task. A `column` about training's episodes has more."""
    bare: Config = _TASK_KEYS | ({"env.train_wrappers": []} if column.startswith("episode_") else {})
    values = {key: lookup(config, key) for key in bare}
    departures = {key: value for key, value in values.items() if value not in (None, bare[key])}
    kwargs = distinct_leaves(lookup(config, "env.kwargs") or {}, "env.kwargs.")
    return {key: value for key, value in kwargs.items() if key != _THREADS} | departures


def own_rules(config: Config, column: str) -> Config:
    """Those of the task's settings under which scores that were published for its id need not hold."""
    return {
        key: value
        for key, value in task_settings(config, column).items()
        if key.startswith(("env.kwargs.", "env.wrappers", "env.train_wrappers", "env.max_episode_steps"))
        and key.removeprefix("env.kwargs.") not in _HARMLESS_KWARGS
    }
