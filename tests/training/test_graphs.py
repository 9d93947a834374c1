"""That on the CPU a recording changes no bit of a built-in's run."""

import sys

import pytest
from grid import covering_cells, overrides_for, varied
from parts import WALK, drive, fingerprint, plain

import rl_runner
from rl_runner.speed import native

DECAY = ["algo.lr_decay=0.5", "algo.lr_decay_every=30"]


def assert_same_as_eager(overrides, capfd, steps=80):
    eager, recorded = drive([*overrides, "device.graphs=false"], steps), drive(overrides, steps)
    learner = recorded.learner
    assert (learner.update.refusal, learner.reward_update.refusal) == (None, None)
    assert learner.whole.replays + learner.update.replays >= 4
    assert not eager.learner.whole.replays
    assert plain(recorded.state_dict()["parts"]) == plain(eager.state_dict()["parts"])
    assert not capfd.readouterr().err  # where torch warns of an output that it had to resize
    return recorded


@pytest.mark.parametrize("shift", [0, 1], ids=["some options", "the others"])
@pytest.mark.parametrize(("index", "cell"), list(enumerate(covering_cells())), ids=str)
@pytest.mark.sampled
def test_every_part_gives_the_eager_numbers(tmp_path, capfd, index, cell, shift):
    assert_same_as_eager([*varied(tmp_path, cell, index + shift), *DECAY], capfd)


def test_so_does_quick_with_its_lanes_and_choice_of_target(tmp_path, capfd):
    overrides = [*overrides_for(tmp_path, "quick", "prioritized", "env"), "env.count=4", "algo.lr_end_share=0.1"]
    recorded = assert_same_as_eager(overrides, capfd, steps=160)
    assert recorded.learner.whole.refusal is None


@pytest.mark.parametrize("kernels", [True, False], ids=["kernels", "torch alone"])
@pytest.mark.parametrize(
    "cell",
    [
        "td3 env algo.actor_output=clip algo.value_loss=huber algo.activation=tanh",
        "td3 adversarial reward.entropy_bonus=0.1 reward.form=positive reward.loss=original reward.reduction=sum",
        "ddpg env algo.terminal_reward=-1 algo.reward_scale=2 algo.optimizer=rmsprop algo.activation=elu",
        "sac env algo.actor_every=3 algo.target_every=2 algo.layer_norm=true algo.max_grad_norm=1",
        "sac adversarial algo.learn_temperature=false algo.train_every=5",
        "td7 env algo.updates_per_step=2",
        "dqn env algo.dueling=true algo.noisy=true algo.value_loss=mse",
        "dqn adversarial algo.double=false",
        "dqfd env",
    ],
)
@pytest.mark.sampled
def test_recorded_sampling_follows_the_ring_and_the_normaliser(tmp_path, capfd, monkeypatch, cell, kernels):
    if not kernels:
        monkeypatch.setattr(native, "libraries", dict)
    algo, reward, *options = cell.split()
    options += ["buffer.capacity=50", "buffer.n_step=1", "buffer.prioritized=false", "env.normalize_obs=true", *DECAY]
    recorded = assert_same_as_eager([*overrides_for(tmp_path, algo, "uniform", reward), *options], capfd)
    assert recorded.learner.whole.refusal is None


@pytest.mark.parametrize("extra", ["profile=false", "profile=true"])
@pytest.mark.parametrize("algo", ["td3", "sac", "td7"])
def test_so_do_networks_and_batches_large_enough_for_vector_code(capfd, algo, extra):
    overrides = [f"algo={algo}", "env=Pendulum-v1", "tuned=none", "device=cpu", "algo.warmup_steps=186", extra]
    assert_same_as_eager([*overrides, "algo.hidden=[128,128]", "algo.batch_size=100"], capfd, steps=210)


@pytest.mark.parametrize("kernels", [True, False], ids=["kernels", "torch alone"])
@pytest.mark.second_tier
def test_so_does_bfloat16_whose_numbers_are_its_own(capfd, monkeypatch, kernels):
    if not kernels:
        monkeypatch.setattr(native, "libraries", dict)
    overrides = "algo=droq algo.updates_per_step=2 algo.hidden=[64,64] algo.batch_size=9 algo.warmup_steps=20"
    overrides = [*overrides.split(), "env=Pendulum-v1", "tuned=none", "device=cpu"]
    rough = assert_same_as_eager([*overrides, "device.precision=bfloat16"], capfd, steps=30)
    assert plain(rough.algorithm.critics.state_dict()) != plain(drive(overrides, 30).algorithm.critics.state_dict())


def test_a_run_writes_the_same_files(here):
    overrides = [*overrides_for(here, "dac", "uniform", "adversarial"), "algo.batch_size=7"]
    runs = [rl_runner.train([*overrides, f"device.graphs={on}", f"out=with-{on}"]) for on in ("auto", "false")]
    assert fingerprint(runs[0]) == fingerprint(runs[1])


def test_taping_does_without_torchs_symbolic_shapes(capfd, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.fx.experimental.symbolic_shapes", None)  # SymPy takes half a second to load
    assert_same_as_eager([*WALK, "algo=td3"], capfd, steps=40)
