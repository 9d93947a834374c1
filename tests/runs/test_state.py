"""The kinds of attribute that a checkpoint keeps."""

import importlib
import inspect
import io
import random
from collections import Counter, defaultdict, deque
from enum import Enum
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.wrappers.utils import RunningMeanStd

from rl_runner import Batch, RunFailed
from rl_runner.ground.state import Stateful


class Keeper(Stateful):
    def __init__(self):
        self.visits, self.recent = Counter(), defaultdict(lambda: deque(maxlen=2))
        self.generators, self.mean = [np.random.RandomState(0), random.Random(0)], RunningMeanStd()
        self.average = torch.tensor(0)

    def advance(self, step):
        self.visits.update([np.float32(step % 3).tobytes(), frozenset([step % 2])])
        self.recent["all"].append(step)
        self.mean.update(np.array([step, 2.0]))
        self.average = 0.5 * self.average + 0.3
        draws = self.generators[0].normal(), self.generators[1].gauss()
        return dict(self.visits), list(self.recent["all"]), float(self.mean.mean), self.average.item(), draws


class Phase(Enum):
    EARLY, LATE = 1, 2


class Total:
    __slots__ = ("sum",)

    def __init__(self):
        self.sum = 0

    def __call__(self, amount):
        self.sum += amount
        return self.sum


class Helper:
    def __init__(self, owner):
        self.owner, self.device, self.squash, self.total = owner, torch.device("cpu"), abs, Total()


class WithHelpers(Stateful):
    def __init__(self):
        self.helper, self.listed, self.by_key = Helper(self), [Total()], defaultdict(Total)
        self.late, self.phase = None, Phase.EARLY

    def advance(self, step):
        self.late, self.phase = self.late or Total(), Phase.LATE if step == 2 else self.phase
        totals = self.helper.total, self.listed[0], self.by_key[step % 2], self.late
        return self.phase, [total(self.helper.squash(step)) for total in totals]


class Sharing(Stateful):
    """Some of its names are for one value, and `before` and `now` only begin so."""

    def __init__(self):
        self.helper, self.table, self.batch = Helper(self), {"squash": abs, "calls": 0}, None
        self.seen = self.helper.seen = []
        self.scale = self.helper.scale = np.ones(1)
        self.before = self.now = np.zeros(1)

    def advance(self, step):
        self.seen.append((step, Path(f"{step}.gif")))
        self.scale *= 2
        self.table["calls"] += self.table["squash"](-1)
        self.before, self.now = self.now, self.now + 1
        kept, self.batch = self.batch, Batch(*torch.full((5, 1), float(step)))
        shared = list(self.helper.seen), self.helper.scale.item()
        return *shared, self.table["calls"], self.before.item(), self.now.item(), kept and kept.reward.item()


@pytest.mark.parametrize("kind", [Keeper, WithHelpers, Sharing])
def test_a_restored_object_goes_on_like_the_one_that_was_saved(kind):
    saved, restored = kind(), kind()
    for step in range(5):
        saved.advance(step)
    torch.save(saved.state_dict(), file := io.BytesIO())
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert [restored.advance(step) for step in (5, 6)] == [saved.advance(step) for step in (5, 6)]


@pytest.mark.parametrize("late", [RunningMeanStd(), Helper(None), torch.nn.Linear(1, 1), [1, abs]])
def test_what_cannot_be_made_again_is_refused_after_the_rest_is_loaded(late):
    saved, restored = WithHelpers(), WithHelpers()
    saved.late, saved.phase = late, Phase.LATE
    with pytest.raises(RunFailed, match=r"WithHelpers\.late .* Make one in __init__"):
        restored.load_state_dict(saved.state_dict())
    assert restored.phase is Phase.LATE


class Ensemble(Stateful):
    def __init__(self):
        self.heads = torch.nn.ModuleList(torch.nn.Linear(1, 1) for _ in range(2))
        self.head = self.heads[0]


def test_one_attribute_is_not_loaded_over_another():
    saved = Ensemble()
    Ensemble().load_state_dict(saved.state_dict())
    saved.head = saved.heads[1]
    with pytest.raises(RunFailed, match=r"Ensemble\.heads .* keep an index"):
        Ensemble().load_state_dict(saved.state_dict())


def test_an_earlier_checkpoint_may_lack_what_was_not_saved_then():
    keeper = Keeper()
    keeper.load_state_dict({"average": ("tensor", torch.tensor(7))})
    assert keeper.average == 7
    WithHelpers().load_state_dict({})


def test_the_helpers_of_an_installed_part_are_saved(tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    header = "from rl_runner.ground.state import Stateful\n"
    part = "class Part(Stateful):\n    def __init__(self):\n        self.total = Total()\n"
    (site / "installed_lab.py").write_text(header + inspect.getsource(Total) + part)
    monkeypatch.syspath_prepend(site)
    saved, restored = (importlib.import_module("installed_lab").Part() for _ in range(2))
    saved.total(3)
    restored.load_state_dict(saved.state_dict())
    assert restored.total(1) == 4
