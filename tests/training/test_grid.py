import pytest
from grid import CELLS, ONE_STEP, overrides_for, refusal
from parts import WALK, compose, drive, plain, walk_demonstrations

import rl_runner


@pytest.mark.parametrize("cell", CELLS, ids="-".join)
@pytest.mark.sampled
def test_each_cell_trains_or_is_refused_up_front(here, cell):
    overrides = overrides_for(here, *cell)
    if reason := refusal(*cell):
        with pytest.raises(rl_runner.BadInput, match=reason):
            rl_runner.train(overrides)
        assert not (here / "outputs").exists()
        return
    assert (compose(*overrides)["buffer"]["name"], compose(*overrides)["reward"]["name"]) == cell[1:]
    for extra in (["buffer.n_step=1"], ["buffer.n_step=3", f"buffer.prioritized={cell[0] != 'rlpd'}"])[
        : 2 - (cell[0] in ONE_STEP)
    ]:
        agent = drive([*overrides, *extra, "device.graphs=false"], 45)
        trained = [optimizer for optimizer in vars(agent.algorithm).values() if hasattr(optimizer, "minimize")]
        assert trained
        assert all(optimizer._flat.grad.abs().sum() > 0 for optimizer in trained)


@pytest.mark.parametrize("buffer", ["uniform", "her"])
def test_demonstrations_seed_any_replay_and_outlive_the_ring(tmp_path, buffer):
    path = walk_demonstrations(tmp_path, discrete=False)
    overrides = [
        *WALK,
        "algo=sac",
        "env.check_goals=false",
        f"buffer={buffer}",
        f"demos.path={path}",
        "buffer.capacity=10",
    ]
    before, after = drive(overrides, 0).buffer, drive(overrides, 40).buffer
    assert len(after) == len(before) + 10 > 20
    assert plain(after._rows[: len(before)]) == plain(before._rows[: len(before)])
    assert after.sample(200).is_demo.any()
