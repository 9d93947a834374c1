"""Puts a policy's score into words, beside the one that its run logged."""

import math
from pathlib import Path
from typing import Any

from rl_runner.config.tree import Config
from rl_runner.demos.recording import counted
from rl_runner.errors import BadInput
from rl_runner.policies.policy import Policy
from rl_runner.runs.folder import single_run


def describe_policy(policy: Policy, run: Path, which: str) -> str:
    name = "policy" if run.is_file() else f"{which} policy"
    return f"{run}: {name} of {policy.config['algo']['name']} on {policy.config['env']['id']}, at step {policy.step:,}"


def describe_score(scores: dict[str, Any], config: Config) -> str:
    success = "" if scores["success_rate"] is None else f", success {scores['success_rate']:.0%}"
    return (
        f"return {scores['return_mean']:.3f} +/- {scores['return_std']:.3f}, length {scores['length_mean']:.1f}"
        f"{success} ({counted(config['eval']['episodes'], 'episode')}, seed {config['seed']})"
    )


def logged_score(run: Path, step: int) -> dict[str, Any] | None:
    """The row of eval.csv at `step`; None for a policy file, or where no such row can be read."""
    if run.is_file():
        return None
    try:
        columns = single_run(run).evaluations()
        row = columns["step"].index(step)
    except (BadInput, ValueError):
        return None
    scores, success = ("return_mean", "return_std", "length_mean"), columns["success_rate"][row]
    return {key: columns[key][row] for key in scores} | {"success_rate": None if math.isnan(success) else success}
