import numpy as np
import pytest
import torch
from parts import TINY, drive

from rl_runner import BadInput


def forgets(count, lanes):
    policy = drive([*TINY, "env=envs.simulators:Clocks", "network=gru", "eval.actions=greedy"], 0).policy()
    first = policy(obs := np.ones((count, 2), "f"))
    policy.reset(lanes)
    return (policy(obs) == first)[:, 0].tolist()


@pytest.mark.parametrize("lanes", [2, np.int64(2), slice(2, None), np.arange(3) == 2, torch.arange(3) == 2])
def test_only_the_rows_picked_forget(lanes):
    assert forgets(3, lanes) == [False, False, True]


@pytest.mark.parametrize("done", [False, True])
def test_a_tensor_of_one_flag_is_no_index(done):
    assert forgets(1, torch.tensor([done])) == [done]


@pytest.mark.parametrize("flags", [torch.tensor([0, 0, 1]), np.array([0, 1]), [0]])
def test_flags_as_whole_numbers_are_not_taken_for_rows(flags):
    with pytest.raises(BadInput, match="dones > 0"):
        forgets(len(flags), flags)
