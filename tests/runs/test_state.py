"""The kinds of attribute that a checkpoint keeps."""

import io
import random
from collections import Counter, defaultdict, deque
from enum import Enum

import numpy as np
import pytest
import torch
from gymnasium.wrappers.utils import RunningMeanStd

from rl_runner import RunFailed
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


@pytest.mark.parametrize("kind", [Keeper, WithHelpers])
def test_a_restored_object_goes_on_like_the_one_that_was_saved(kind):
    saved, restored = kind(), kind()
    for step in range(5):
        saved.advance(step)
    torch.save(saved.state_dict(), file := io.BytesIO())
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert [restored.advance(step) for step in (5, 6)] == [saved.advance(step) for step in (5, 6)]


@pytest.mark.parametrize("late", [RunningMeanStd(), Helper(None), torch.nn.Linear(1, 1)])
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
