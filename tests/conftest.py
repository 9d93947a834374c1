import gc
import os
import signal
import tempfile
from collections import Counter

import pytest
import torch

import rl_runner
from rl_runner.config import selection
from rl_runner.config.library import packaged_library
from rl_runner.envs.recipe import Recipe
from rl_runner.training.loop import Loop

torch.set_num_threads(1)
# The key that marks a user's own runs must not be the real one.
_STATE = tempfile.TemporaryDirectory(prefix="rlrun-state-")
os.environ["XDG_STATE_HOME"] = _STATE.name
_SAMPLED_EVERY = 6


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    seen = Counter()
    for item in (item for item in items if item.get_closest_marker("sampled")):
        if seen[item.function] % _SAMPLED_EVERY:
            item.add_marker("second_tier")
        seen[item.function] += 1


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks every imported library


@pytest.fixture(scope="session", autouse=True)
def shared_selections():
    """Hydra takes a tenth of the suite's time to select the same packaged files again and again."""
    known, select = {}, selection.defaults_list

    def remembering(library, primary, arguments):
        if library.files != packaged_library().files:
            return select(library, primary, arguments)
        if (key := (primary, *arguments)) not in known:
            known[key] = select(library, primary, arguments)
        return list(known[key])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(selection, "defaults_list", remembering)
        yield


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty current folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def probed_here(monkeypatch):
    """Where evaluation makes no copy, each trial of a task has a process, which would import torch anew."""
    monkeypatch.setattr(Recipe, "look", lambda _, function, *arguments: function(*arguments))


@pytest.fixture
def interrupt(monkeypatch):
    """`interrupt(when)` makes the next run receive SIGTERM as soon as `when(loop)` holds."""
    train = Loop._train

    def arm(when):
        def watched(loop):
            monkeypatch.setattr(Loop, "_train", train)
            for owner, name in ((loop.agent, "step"), (loop.agent.learner, "work")):

                def hook(*args, original=getattr(owner, name)):  # noqa: B008
                    result = original(*args)
                    if when(loop):
                        signal.raise_signal(signal.SIGTERM)
                    return result

                setattr(owner, name, hook)
            return train(loop)

        monkeypatch.setattr(Loop, "_train", watched)

    return arm


@pytest.fixture
def stop_at(interrupt):
    def run(overrides, when):
        interrupt(when if callable(when) else lambda loop: loop.step >= when)
        with pytest.raises(SystemExit, match="143"):
            rl_runner.train(overrides)

    return run
