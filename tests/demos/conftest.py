import h5py
import numpy as np
import pytest
from gymnasium import spaces

from rl_runner.demos.choices import Choices
from rl_runner.demos.load import load_demonstrations
from rl_runner.envs.spaces import Adapter


class Toy:
    """Episodes of a task with two observations, actions from 0 to 4 and a time limit of 5.

    An observation is (episode, step) and the reward is 10 * episode + step, so each row tells its place.
    """

    limit = 5
    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.Box(0, 4, (1,), np.float32)

    def __init__(self, folder):
        self.path = folder / "demos.bin"

    def episodes(self, *lengths):
        """Lists of each episode's observations (the final one too), actions and rewards."""
        obs = [np.float32([(e, t) for t in range(n + 1)]) for e, n in enumerate(lengths)]
        actions = [np.float32(np.arange(n) % 5).reshape(-1, 1) for n in lengths]
        rewards = [10.0 * e + np.arange(n) for e, n in enumerate(lengths)]
        return obs, actions, rewards

    def flat(self, *lengths, without=(), **changes):
        """D4RL's arrays. An episode as long as the limit timed out, and any other terminated."""
        obs, actions, rewards = self.episodes(*lengths)
        last = np.concatenate([np.arange(n) == n - 1 for n in lengths])
        at_limit = np.repeat(lengths, lengths) == self.limit
        arrays = {
            "observations": np.concatenate([rows[:-1] for rows in obs]),
            "actions": np.concatenate(actions),
            "rewards": np.concatenate(rewards),
            "next_observations": np.concatenate([rows[1:] for rows in obs]),
            "terminals": last & ~at_limit,
            "timeouts": last & at_limit,
        }
        return {key: array for key, array in (arrays | changes).items() if key not in without}

    def save(self, arrays, kind="npz"):
        if kind == "npz":
            with self.path.open("wb") as file:
                np.savez(file, **arrays)
        else:
            with h5py.File(self.path, "w") as file:
                file.update(arrays)
        return self.path

    def load(self, source, *, kind="npz", limit=5, observations=None, actions=None, absorbing=False, **options):
        """As a saved run does, which asks no questions."""
        path = self.save(source, kind) if isinstance(source, dict) else source
        adapter = Adapter.from_spaces(observations or self.observation_space, actions or self.action_space, absorbing)
        need_rewards = options.pop("need_rewards", False)
        return load_demonstrations(str(path), adapter, limit, Choices(**{"settled": True} | options), need_rewards)

    def fresh(self, source, **options):
        """As a new command does. The run that it saves must read the same."""
        demos = self.load(source, settled=False, **options)
        saved = {key: demos.settings[key] for key in ("rescale_actions", "zero_rows", "ends")}
        again = self.load(demos.settings["path"], **options | saved)
        for column in ("obs", "action", "reward", "next_obs", "terminated", "ended"):
            assert np.array_equal(getattr(demos, column), getattr(again, column))
        return demos

    def check(self, demos, lengths, terminated, final=True):
        """Assert every value of every row. Without final observations, truncated episodes lose a step."""
        rows = []
        for e, (length, fell) in enumerate(zip(lengths, terminated, strict=True)):
            kept = length if final or fell else length - 1
            for t in range(kept):
                last = t == kept - 1
                following = t if last and fell and not final else t + 1
                rows.append([e, t, t % 5 / 2 - 1, 10 * e + t, e, following, last and fell, last])
        columns = [demos.obs, demos.action, demos.reward, demos.next_obs, demos.terminated, demos.ended]
        assert np.column_stack(columns).tolist() == rows
        assert [column.dtype for column in columns] == [np.float32] * 4 + [bool] * 2
        assert [column.ndim for column in columns] == [2, 2, 1, 2, 1, 1]

    def said(self, demos):
        return "\n".join(demos.summary())

    def ragged(self, episodes):
        array = np.empty(len(episodes), object)
        for index, episode in enumerate(episodes):
            array[index] = episode
        return array


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path)
