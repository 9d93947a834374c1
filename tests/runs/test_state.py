"""The kinds of attribute that a checkpoint keeps."""

import io
import random
from collections import Counter, defaultdict, deque

import numpy as np
import torch
from gymnasium.wrappers.utils import RunningMeanStd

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


def test_a_restored_object_goes_on_like_the_one_that_was_saved():
    saved, restored = Keeper(), Keeper()
    for step in range(5):
        saved.advance(step)
    torch.save(saved.state_dict(), file := io.BytesIO())
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert [restored.advance(step) for step in (5, 6)] == [saved.advance(step) for step in (5, 6)]


def test_an_earlier_checkpoint_may_lack_what_was_not_saved_then():
    keeper = Keeper()
    keeper.load_state_dict({"average": ("tensor", torch.tensor(7))})
    assert keeper.average == 7
