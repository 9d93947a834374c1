"""Settings that are each valid but make no sense together."""

from __future__ import annotations

from collections.abc import Iterator

from rl_runner.config.tree import Config, lookup
from rl_runner.errors import BadInput


def check_combination(config: Config) -> None:
    for problem in _problems(config):
        raise BadInput(problem)


def _problems(config: Config) -> Iterator[str]:
    algo, buffer, reward, demos = (config[key] for key in ("algo", "buffer", "reward", "demos"))
    adversarial = reward["class"] == "adversarial"
    if adversarial and buffer["class"] == "her":
        yield (
            "buffer=her relabels the environment's reward, which reward=adversarial never reads. "
            "Use buffer=uniform, or reward=env to seed HER's replay with the demonstrations."
        )
    if adversarial and algo["class"] == "dqfd":
        yield (
            "algo=dqfd keeps the demonstrations in replay, where reward=adversarial expects only the agent's "
            "own rows. Use algo=dqn reward=adversarial, or reward=env."
        )
    if adversarial and lookup(algo, "assessment.enabled"):
        yield (
            "Policy assessments score episodes by the environment's reward, which reward=adversarial must not "
            "read. Add algo.assessment.enabled=false."
        )
    if adversarial and algo["terminal_reward"] is not None:
        yield "algo.terminal_reward edits the environment's reward, which reward=adversarial never reads."
    if demos["path"] is None and (adversarial or algo["class"] == "dqfd"):
        yield (
            f"{'reward=adversarial' if adversarial and algo['name'] != 'dac' else 'algo=' + algo['name']} "
            "learns from demonstrations: set demos.path=FILE. To make a file from a trained run, use "
            "`rlrun record RUN --episodes 10 --out demos.npz`."
        )
    if demos["path"] is None and (demos["episodes"] is not None or demos["subsample"] != 1):
        yield "demos.episodes and demos.subsample have no effect without demos.path."
    if buffer.get("clip_targets") and (reward["class"] != "env" or algo["gamma"] == 1):
        yield "buffer.clip_targets needs bounded returns: use reward=env and algo.gamma below 1."
    if buffer["n_step"] > buffer["capacity"]:
        yield f"buffer.n_step ({buffer['n_step']}) cannot exceed buffer.capacity ({buffer['capacity']})."
    if buffer["prioritized"] and buffer["min_error"] == 0 and min(buffer["eps"], buffer["demo_eps"]) == 0:
        yield "A row without error would never be sampled again: set buffer.eps or buffer.min_error above 0."
    if algo.get("learn_temperature") and algo["temperature"] == 0:
        yield "A learned algo.temperature must start above 0. To keep it at 0, add algo.learn_temperature=false."
    if algo["class"] in ("dqn", "dqfd") and max(algo["exploration"]["start"], algo["exploration"]["end"]) > 1:
        yield "algo.exploration.start and .end are chances of a random action, so at most 1."


def warnings_for(config: Config) -> Iterator[str]:
    algo = config["algo"]
    if config["total_steps"] <= algo["learning_starts"] and not algo.get("pretrain_updates"):
        yield (
            f"total_steps={config['total_steps']} ends within the warm-up ({algo['learning_starts']} steps), "
            "so nothing will be learned. Raise total_steps or lower algo.warmup_steps."
        )
