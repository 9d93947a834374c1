"""Settings that are each valid but make no sense together."""

from collections.abc import Iterator

from rl_runner.config.declarations import declarations, part_problems, undeclared_episode_state
from rl_runner.config.registry import KINDS, target_of
from rl_runner.config.tree import Config
from rl_runner.errors import BadInput


def check_combination(config: Config) -> None:
    for part in KINDS:
        target_of(part, config[part]["class"])
    for problem in (*part_problems(config), *_unmet_needs(config), *_conflicts(config)):
        raise BadInput(problem)


def check_task(config: Config, adapter: object, returns: object) -> None:
    """`returns` are those of the demonstrations' episodes."""
    for hook, subject in (("task_problems", adapter), ("dataset_problems", returns)):
        for problem in part_problems(config, hook, subject):
            raise BadInput(problem)


def _conflicts(config: Config) -> Iterator[str]:
    if config["env"]["parallel"] and config["eval"]["on"] == "training_env":
        yield "eval.on=training_env is for an environment that exists once. Drop env.parallel."
    yield from undeclared_episode_state(config) if config["env"]["count"] > 1 else ()
    needing = [f"stop.{key}" for key in ("at_return", "at_success", "patience") if config["stop"][key] is not None]
    if (needing := needing + ["eval.envs"] * bool(config["eval"]["envs"])) and not config["eval"]["episodes"]:
        yield f"{needing[0]} needs evaluations, but eval.episodes is 0."
    if config["eval"]["envs"] and config["eval"]["on"] == "training_env":
        yield "eval.envs makes further environments, which eval.on=training_env rules out. Use eval.on=process."
    if config["init"]["buffer"] and (config["init"]["from"] is None or declarations(config)["buffer"].on_policy):
        yield "init.buffer=true takes the replay of init.from=RUN, for an algorithm that learns from replay."


def _unmet_needs(config: Config) -> Iterator[str]:
    demos = config["demos"]
    if demos["path"] is not None:
        return
    for part, declared in declarations(config).items():
        if declared.needs_demonstrations:
            yield (
                f"algo={config['algo']['name']}{f' with {part}=' + config[part]['name'] if part != 'algo' else ''} "
                "learns from demonstrations: set demos.path=FILE. To make a file from a trained run, use "
                "`rlrun record RUN --episodes 10 --out demos.npz`."
            )
    if config["env"]["normalize_obs"] == "dataset" and config["init"]["from"] is None:
        yield "env.normalize_obs=dataset takes its statistics from demos.path. Set that, or use true."
    given = [key for key in ("episodes", "rescale_actions", "zero_rows", "ends") if demos[key]]
    for key in given + ["subsample"] * (demos["subsample"] != 1):
        yield f"demos.{key} would have no effect without demos.path."


def warnings_for(config: Config) -> Iterator[str]:
    algo = config["algo"]
    if 0 < config["total_steps"] <= algo["learning_starts"] and not (
        algo.get("pretrain_updates") or algo["offline_steps"]
    ):
        yield (
            f"total_steps={config['total_steps']} ends within the warm-up ({algo['learning_starts']} steps), "
            "so nothing will be learned. Raise total_steps or lower algo.warmup_steps."
        )
