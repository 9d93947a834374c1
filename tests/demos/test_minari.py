import json
import shutil
import sys

import gymnasium
import h5py
import numpy as np
import pytest
from gymnasium import spaces

from rl_runner.errors import BadInput

minari = pytest.importorskip("minari")
# Minari asks for an author, a link and more.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ID = "toys/walk-v0"
SPACE = spaces.Dict(step=spaces.Tuple([spaces.Box(0, 9)]), episode=spaces.Box(0, 9))


class Walk(gymnasium.Env):
    """The toy task with nested observations. Its episodes terminate after these numbers of steps."""

    lengths = (3, 99, 5)
    observation_space = SPACE
    action_space = spaces.Box(0, 4)
    episode = -1

    def reset(self, *, seed=None, options=None):
        self.episode, self.t = self.episode + 1, 0
        return self.observe(), {}

    def step(self, action):
        reward, self.t = 10.0 * self.episode + self.t, self.t + 1
        return self.observe(), reward, self.t == self.lengths[self.episode], False, {}

    def observe(self):
        return {"episode": np.float32([self.episode]), "step": (np.float32([self.t]),)}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    collector = minari.DataCollector(gymnasium.wrappers.TimeLimit(Walk(), 5))
    for length in (3, 5, 5):
        collector.reset()
        for t in range(length):
            collector.step(np.float32([t]))
    collector.create_dataset(ID)
    collector.close()
    return tmp_path / "datasets" / ID


def edit_metadata(folder, change):
    path = folder / "data" / "metadata.json"
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def test_by_id_or_by_path(toy, folder):
    for source in (ID, folder, folder / "data", folder / "data" / "main_data.hdf5"):
        demos = toy.load(source, observations=SPACE)
        # The last episode terminates on the very step of the time limit.
        toy.check(demos, [3, 5, 5], [True, False, True])
        assert demos.summary()[:3] == [
            f"demonstrations: {source}",
            "  layout: Minari",
            "  3 episodes, 13 steps, mean return 57.7",
        ]


def test_first_episodes(toy, folder):
    demos = toy.load(ID, observations=SPACE, episodes=2)
    toy.check(demos, [3, 5], [True, False])
    assert "2 episodes (the first of 3)" in toy.said(demos)
    with pytest.raises(BadInput, match="has 3 episodes, fewer than the 4"):
        toy.load(ID, observations=SPACE, episodes=4)


def test_flags_that_gymnasium_would_not_have_set(toy, folder):
    with h5py.File(folder / "data" / "main_data.hdf5", "a") as file:
        file["episode_1/terminations"][1] = True
        file["episode_2/truncations"][4] = False
    demos = toy.load(ID, observations=SPACE)
    toy.check(demos, [3, 5, 5], [True, False, False])
    assert "ignored 1 end flag inside episodes" in demos.repairs


def test_the_hash_follows_the_data_alone(toy, folder, tmp_path):
    original = toy.load(ID, observations=SPACE).settings["sha256"]
    copy = shutil.copytree(folder, tmp_path / "copy")
    edit_metadata(copy, lambda metadata: metadata | {"dataset_id": "copy-v1"})
    assert toy.load(copy, observations=SPACE).settings["sha256"] == original
    with h5py.File(copy / "data" / "main_data.hdf5", "a") as file:
        file["episode_0/rewards"][0] = 7
    assert toy.load(copy, observations=SPACE).settings["sha256"] != original


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda metadata: metadata | {"total_steps": 10**13}, "TB of memory"),
        (lambda metadata: metadata | {"total_episodes": 0}, "is empty"),
        (lambda metadata: metadata | {"total_episodes": 4}, "cut off or damaged"),
        (lambda metadata: metadata | {"minari_version": "99.0"}, "made by Minari 99.0"),
        (lambda metadata: {k: v for k, v in metadata.items() if k != "action_space"}, "allow_pickle=true"),
    ],
)
def test_unusable_datasets(toy, folder, change, cause):
    edit_metadata(folder, change)
    with pytest.raises(BadInput, match=cause):
        toy.load(ID, observations=SPACE)


def test_an_absent_dataset_is_not_downloaded(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    monkeypatch.setattr("minari.storage.hosting.download_dataset", pytest.fail)
    with pytest.raises(BadInput, match="minari download toys/absent-v0"):
        toy.load("toys/absent-v0")


def test_without_the_extra(toy, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(BadInput, match='needs the "minari" extra'):
        toy.load(folder)
