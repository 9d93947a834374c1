import os

import pytest

import rl_runner

# Before any test imports onnxruntime, which would otherwise report its use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

TINY = ["algo.hidden=[8]", "algo.batch_size=8", "algo.warmup_steps=20", "total_steps=40", "eval.episodes=1"]


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    """Trains a tiny run, on the toy environment unless told otherwise, and returns its folder."""

    def run(*overrides, out=None):
        defaults = ["env=policies.policy_toys:Toy", "device=cpu", *TINY]
        settings = {setting.partition("=")[0]: setting for setting in (*defaults, *overrides)}
        return rl_runner.train([*settings.values(), f"out={out or tmp_path_factory.mktemp('runs')}"])

    return run


@pytest.fixture(scope="session")
def toy_run(train):
    """Shared, so not to be changed."""
    return train("env.normalize_obs=true", "eval.episodes=2", "seed=3")
