import numpy as np
import pytest
import torch
from parts import build, column, setup_for

from rl_runner.buffers.batch import first_steps, fold
from rl_runner.buffers.rows import Layout, Rows, demonstration_rows
from rl_runner.buffers.sum_tree import SumTree
from rl_runner.demos.demonstrations import Demonstrations


def add(buffer, number, reward=0.0, terminated=False, truncated=False):
    """A step from observation `number` to `number + 0.5`."""
    obs = np.zeros(buffer.obs_dim, np.float32)
    obs[0] = number
    buffer.add(obs, np.array([0.5]), reward, obs + np.eye(len(obs))[0] / 2, terminated, truncated, {})


def demo_table(steps):
    table = np.array([[n, 0.5, reward, n + 0.5, ends, ends or cut] for n, reward, ends, cut in steps], np.float32)
    return Rows(table, np.ones(len(table), np.float32))


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_windows_match_a_slow_model_across_wrap_around(monkeypatch, seed, as_on_a_gpu):
    monkeypatch.setattr("rl_runner.buffers.replay._fits_on_gpu", lambda size, device: as_on_a_gpu)
    rng, gamma = np.random.default_rng(seed), 0.9
    capacity, n = int(rng.integers(5, 20)), int(rng.integers(1, 6))
    demos = [(-k - 1, rng.normal(), k == 2, k == 5) for k in range(6)] if seed % 2 else []
    overrides = [f"buffer.capacity={capacity}", f"buffer.n_step={n}", f"buffer.prioritized={seed % 3 == 0}"]
    buffer, history = build("buffer", *overrides, obs_dim=1, demos=demo_table(demos) if demos else None), []
    for number in range(60):
        history.append((number, rng.normal(), rng.random() < 0.12, rng.random() < 0.12))
        add(buffer, *history[-1])
        expected = {}
        for steps in (demos, history[-capacity:]):
            for start in range(len(steps)):
                window = []
                for step in steps[start : start + n]:
                    window.append(step)
                    if step[2] or step[3]:
                        break
                total = sum(gamma**k * step[1] for k, step in enumerate(window))
                discount = 0 if window[-1][2] else gamma ** len(window)
                first = window[0]
                expected[first[0]] = [total, window[-1][0] + 0.5, discount, first[1], 0 if first[2] else gamma]
        steps = buffer.sample(400)
        batch, one = fold(steps, gamma), first_steps(steps, gamma)
        numbers = batch.obs.flatten().tolist()
        assert set(numbers) == set(expected)
        found = torch.cat([batch.reward, batch.next_obs, batch.discount, one.reward, one.discount], 1)
        np.testing.assert_allclose(found, [expected[number] for number in numbers], atol=1e-5)
        assert not demos or batch.is_demo.flatten().tolist() == [number < 0 for number in numbers]


def test_a_million_hopper_steps_take_at_most_120_megabytes():
    assert build("buffer", "buffer.capacity=1e6", obs_dim=11, action_dim=3)._table.nbytes <= 120e6


def test_a_termination_leads_to_the_absorbing_state_and_a_time_limit_adds_nothing():
    buffer = build("buffer", obs_dim=1, absorbing=True)
    add(buffer, 1, truncated=True)
    add(buffer, 2, terminated=True, truncated=True)
    assert buffer._table[: len(buffer)].tolist() == [
        [1, 0, 0.5, 0, 1.5, 0, 0, 1],
        [2, 0, 0.5, 0, 0, 1, 0, 0],
        [0, 1, 0, 0, 0, 1, 0, 1],
    ]


def test_subsampling_keeps_every_kth_row_and_down_weights_absorbing_ones():
    adapter = setup_for(obs_dim=1, absorbing=True).adapter
    obs = np.c_[np.arange(1, 41), np.zeros(40)].astype(np.float32)
    ended, terminated = np.isin(np.arange(40), [19, 39]), np.arange(40) == 19
    fields = dict.fromkeys(Demonstrations.__dataclass_fields__)
    demos = Demonstrations(
        **fields | {"obs": obs, "next_obs": obs, "action": obs[:, 1:], "terminated": terminated, "ended": ended}
    )
    offsets = set()
    for seed in range(30):
        rows = demonstration_rows(demos, adapter, 5, np.random.default_rng(seed))
        loops = Layout(adapter).is_absorbing(rows.table)
        assert loops.sum() == 1
        assert rows.weights.tolist() == pytest.approx(np.where(loops, 0.2, 1))
        kept = rows.table[~loops, 0]
        assert [np.diff(episode).tolist() for episode in (kept[:4], kept[4:])] == [[5, 5, 5]] * 2
        assert rows.table[:, Layout(adapter).ended].all()  # or an n-step window would span the gaps
        offsets.add(kept[0])
    assert offsets == {1, 2, 3, 4, 5}


@pytest.mark.parametrize("size", [1, 33, 2000])
def test_the_tree_samples_in_proportion_and_never_an_empty_slot(size):
    rng, tree, generator = np.random.default_rng(size), SumTree(size + 40, torch.device("cpu")), torch.Generator()
    generator.manual_seed(0)
    weights = np.zeros(size, np.float32)
    for scale in [1e30, 1e-30, 1e9, 1]:  # sums kept by adding differences would not survive this
        for slots in np.array_split(rng.permutation(size), min(size, 7)):
            weights[slots] = (rng.random(len(slots)) ** 3 + 0.01) * scale
            tree.set(torch.tensor(slots), torch.tensor(weights[slots]))
    counts = np.bincount(tree.sample(200_000, generator), minlength=size)
    expected = weights / weights.sum() * 200_000
    assert len(counts) == size
    assert (np.abs(counts - expected) <= 5 * np.sqrt(expected) + 1).all()


def prioritise(buffer, errors):
    buffer.sample(1)
    buffer._sampled = torch.arange(len(errors))
    buffer.update_priorities(torch.cat([column(*errors) / 2, column(*errors)], 1), torch.zeros(len(errors), 1))
    buffer.count_update()


def priorities(buffer):
    buffer.sample(1)
    return buffer.priorities.tree.weights[: len(buffer)].tolist()


def test_priorities_weights_and_new_rows():
    overrides = ["buffer=prioritized", "buffer.alpha=0.5", "buffer.eps=1", "buffer.beta=0.5", "buffer.beta_steps=100"]
    buffer = build("buffer", *overrides, "buffer.capacity=4", obs_dim=1)
    for number in range(3):
        add(buffer, number)
    prioritise(buffer, [0, -3, 15])
    add(buffer, 3)
    assert priorities(buffer) == [1, 2, 4, 4]
    for step, beta in [(0, 0.5), (50, 0.75), (500, 1)]:
        buffer.catch_up(step)
        steps = buffer.sample(300)
        expected = np.array([1, 2, 4, 4])[steps.obs.long()] ** -float(beta)
        np.testing.assert_allclose(steps.weights, expected, rtol=1e-6)
    add(buffer, 4)
    assert priorities(buffer) == [4, 2, 4, 4]


def test_demonstrations_get_their_own_bonus():
    buffer = build("buffer", "algo=dqfd", "buffer.alpha=1", obs_dim=1, demos=demo_table([(-1, 0, True, False)]))
    add(buffer, 0)
    prioritise(buffer, [2, 2])
    assert priorities(buffer) == pytest.approx([3, 2.001])


def test_td7s_priorities_have_a_floor_no_weights_and_a_refreshed_maximum():
    buffer = build("buffer", "algo=td7", "algo.target_every=3", obs_dim=1)
    add(buffer, 0)
    prioritise(buffer, [1024])
    prioritise(buffer, [0.1])
    add(buffer, 1)
    assert priorities(buffer) == pytest.approx([1, 16])
    prioritise(buffer, [0.1, 32])
    add(buffer, 2)
    assert priorities(buffer) == pytest.approx([1, 4, 4])
    assert buffer.sample(4).weights is None
