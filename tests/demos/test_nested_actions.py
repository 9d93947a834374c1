"""Demonstrations of Dict and Tuple actions."""

import numpy as np
import pytest
from grid import small
from gymnasium import spaces
from parts import TINY, record_demonstrations, returns
from rigs import Rig

import rl_runner
from rl_runner.cli import record
from rl_runner.demos.choices import Choices
from rl_runner.demos.load import load_demonstrations
from rl_runner.envs.spaces import Adapter

STEPS = {"observations": np.zeros((2, 1)), "next_observations": np.zeros((2, 1)), "terminals": [0, 1]}
PARTS = {"actions/panel/0": [3.0, 6.0], "actions/aside": [[7], [5]]}
INNER = [[2, -0.5], [0, 1]]
PAIR = spaces.Tuple([Rig().first, Rig().second])


def read(path, space=None, **choices):
    adapter = Adapter.from_spaces(Rig().observation_space, space or Rig().action_space)
    return load_demonstrations(str(path), adapter, None, Choices(**choices)).action.tolist()


def saved(folder, arrays):
    np.savez(folder / "demos.npz", **STEPS | arrays)
    return folder / "demos.npz"


def test_parts_are_found_by_name_and_only_the_continuous_ones_rescaled(tmp_path):
    assert read(saved(tmp_path, PARTS)) == INNER
    assert read(saved(tmp_path, PARTS | {"actions/panel/0": [-0.5, 1]}), rescale_actions=True) == INNER


def test_a_tuple_may_be_one_array(tmp_path):
    assert read(saved(tmp_path, {"actions": [[3, 7], [6, 5]]}), PAIR) == INNER


def test_a_pickle_may_hold_a_dict_for_each_step(tmp_path):
    actions = np.array([{"aside": 7, "panel": ([3.0],)}, {"panel": ([6.0],), "aside": 5}])
    assert read(saved(tmp_path, {"actions": actions}), allow_pickle=True) == INNER


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"actions": [[3, 7], [6, 5]]}, r"takes 'actions/panel/0' \(1,\), 'actions/aside' \(\)"),
        (PARTS | {"actions/aside": np.eye(3)[:2]}, r"has .*'actions/aside' \(3,\)"),
        (PARTS | {"actions/aside": [7, 5.5]}, "the action 5.5 at step 2"),
        (PARTS | {"actions/aside": [7]}, "has 1 rows"),
    ],
)
def test_refusals(tmp_path, arrays, cause):
    with pytest.raises(rl_runner.BadInput, match=cause):
        read(saved(tmp_path, arrays))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    collector = minari.DataCollector(Rig())
    for _ in range(2):
        collector.reset()
        collector.step({"panel": (np.float32([3]),), "aside": 7})
        collector.step({"panel": (np.float32([6]),), "aside": 5})
    collector.create_dataset("toys/rig-v0")
    collector.close()
    assert read("toys/rig-v0") == INNER * 2


@pytest.mark.parametrize(("kind", "best"), [("continuous", 0), ("branched", -1), ("mixed", -1)])
def test_an_expert_is_cloned_and_the_clone_recorded(here, kind, best):
    task = ["env=rigs:Rig", f"env.kwargs.kind={kind}", "env.kwargs.mask=nested", "env.action_mask=auto"]
    expert = Rig(kind, "nested").expert
    act = lambda obs: expert(int((obs["observation"] if isinstance(obs, dict) else obs)[0] > 0))  # noqa: E731
    record_demonstrations(here / "expert.npz", task, act, episodes=8)
    settings = ["algo=bc", *TINY, "algo.warmup_steps=0", "algo.lr=1e-2", "total_steps=200", "eval.every=200"]
    run = rl_runner.train([*task, *settings, "demos.path=expert.npz"])
    assert returns(run)[0] < best - 0.5 and returns(run)[200] > best - 0.05
    record.run([str(run), "--out", "clone.npz", "--episodes", "3"])
    with np.load("clone.npz") as file:
        assert file["actions/aside"].shape == (6, *Rig(kind).second.shape)
        assert file["actions/panel/0"].dtype == Rig(kind).first.dtype
    if kind == "mixed":
        gail = [*task, *TINY, *small("ppo")[1], "reward=adversarial", "reward.absorbing=false", "demos.path=clone.npz"]
        taken = rl_runner.train(
            [
                *gail,
                f"init.from={run}",
                "algo.actor_output=tanh",
                "algo.activation=relu",
                "eval.actions=greedy",
                "env.normalize_obs=dataset",
            ]
        )
        assert returns(taken)[0] == pytest.approx(returns(run)[200])
