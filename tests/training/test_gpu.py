"""Every algorithm and kind of network on a GPU: against the CPU, recorded against eager, and resumed.

Where there is none it is pretended, and what needs CUDA's graphs is skipped.
"""

import copy
import itertools
from contextlib import nullcontext

import pretend_gpu
import pytest
import torch
from grid import covering_cells, overrides_for, small, varied
from parts import TINY, drive, fingerprint, plain, returns
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import rl_runner
from rl_runner.buffers import replay

pytestmark = pytest.mark.second_tier
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
GPU = "device=cuda"
CELLS = {" ".join(cell): (cell, index) for index, cell in enumerate(covering_cells())}
MEMORY = "network.size=5 network.window=4 network.previous_reward=true env.count=3"
SPOT = "env=pixel_toys:Spot network.convolutions=[[2,3,2]]"
SIMULATOR = "env=envs.test_resident:Drift env.count=4 env.normalize_obs=true"
KINDS = {
    "ppo with an LSTM": f"env=Pendulum-v1 network=lstm {MEMORY}",
    "pqn with a GRU": f"env=CartPole-v1 network=gru {MEMORY}",
    "sac with a GRU": f"env=Pendulum-v1 network=gru {MEMORY} buffer=prioritized",
    "dqn with an LSTM": f"env=CartPole-v1 network=lstm {MEMORY} buffer.n_step=3",
    "dqn on images with a GRU": f"env=pixel_toys:Spot network=gru {MEMORY}",
    "rainbow on stacked images": f"{SPOT} env.frame_stack=2",
    "ppo on images and vectors": f"{SPOT} env.kwargs.form=dict",
    "drq_v2 on images": f"{SPOT} env.kwargs.discrete=false algo.train_every=1",
    "ppo with masked mixed actions": "env=rigs:Rig env.action_mask=auto",
    "ppo with a Beta": "env=Pendulum-v1 algo.distribution=beta algo.lr_horizon=100",
    "td3 in bfloat16": "env=Pendulum-v1 algo.hidden=[64,64] device.precision=bfloat16",
    "ppo_adaptive on a simulator": f"{SIMULATOR} env.kwargs.mode=NextStep env.actor_sees=[policy]",
    "ppo with a GRU on a simulator": f"{SIMULATOR} network=gru network.size=5 network.window=3",
    "sac on a simulator": f"{SIMULATOR} env.kwargs.mode=Disabled buffer.n_step=2",
    "quick on a simulator": f"{SIMULATOR} env.actor_sees=[policy,critic]",
}
every_kind = pytest.mark.parametrize("kind", [*CELLS, *KINDS])


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    with nullcontext() if torch.cuda.is_available() else pretend_gpu.pretend(monkeypatch):
        yield


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + torch.ones(2),
        lambda x: torch.ones(2)[x.long()],
        lambda x: torch.nn.Linear(2, 2)(x),
        lambda x: (x * 2)[:1].numpy(),
        lambda x: torch.rand(2, generator=torch.Generator(), device=x.device),
        lambda x: torch.Generator().set_state(torch.Generator(x.device).get_state()),
    ],
)
def test_a_misplaced_tensor_is_an_error(fault):
    fault(torch.ones(2))
    with pytest.raises((pretend_gpu.Misplaced, RuntimeError, TypeError)):
        fault(torch.ones(2, device="cuda"))


def settings(folder, kind, device=GPU):
    if kind in CELLS:
        return [*varied(folder, *CELLS[kind]), "algo.lr_decay=0.5", "algo.lr_decay_every=30", device]
    simulated = [f"env.kwargs.{device}"] * ("simulator" in kind)
    return [*TINY, *small(kind.split()[0])[1], *KINDS[kind].split(), *simulated, device]


def learned(agent):
    weights = {name: value.cpu() for name, value in agent.algorithm.policy.state_dict().items()}
    return weights, agent.learner.meter.take_means()


class DrawnOnTheHost(TorchDispatchMode):
    """Gives both devices the same random numbers."""

    def __init__(self):
        super().__init__()
        self.seeds = itertools.count()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return func(*args, **kwargs)
        device = kwargs.get("device") or args[0].device
        options = {name: value for name, value in kwargs.items() if name != "device"}
        options |= {"generator": None} if "generator" in options else {}
        torch.default_generator.manual_seed(next(self.seeds))
        drawn = func(*tree_map_only(torch.Tensor, torch.Tensor.cpu, args), **options)
        return args[0].copy_(drawn) if func._schema.is_mutable else drawn.to(device)


@every_kind
def test_the_gpu_learns_what_the_cpu_does(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(replay, "_fits_on_gpu", lambda size, device: True)  # so that both sample alike
    monkeypatch.setattr("rl_runner.nn.mlp.dropout", lambda x, rate: x * (torch.rand_like(x) > rate) / (1 - rate))
    # Before a batch norm a bias has only rounding errors for a gradient, which Adam's usual eps makes whole steps.
    same = ["device.fast=false", "algo.eps=1e-4"]
    outcomes = []
    for device in ("device=cpu", GPU):
        overrides = [*settings(tmp_path, kind, device), *same]
        with DrawnOnTheHost():
            outcomes.append(learned(agent := drive(overrides, 40)))
        assert agent.algorithm.updates >= 5
    tolerance = 2e-2 if "bfloat16" in kind else 1e-3
    torch.testing.assert_close(*outcomes, atol=tolerance / 10, rtol=tolerance)


@needs_cuda
@every_kind
def test_graphs_give_the_eager_numbers(tmp_path, kind):
    eager, recorded = (drive([*settings(tmp_path, kind), f"device.graphs={on}"], 100) for on in ("false", "auto"))
    whole, update = recorded.learner.whole, recorded.learner.update
    assert update.refusal is None and whole.replays + update.replays > 10, whole.refusal
    torch.testing.assert_close(learned(eager), learned(recorded), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("kind", [*CELLS] * torch.cuda.is_available() + [*KINDS])
def test_a_run_resumes_to_the_same_numbers(here, stop_at, kind):
    stop_at(overrides := settings(here, kind), 60)
    assert fingerprint(rl_runner.train(overrides)) == fingerprint(rl_runner.train([*overrides, "out=whole"]))


@needs_cuda
@pytest.mark.parametrize("algo", ["td3", "sac", "td7"])
def test_full_size_twins_do_not_race(algo):
    overrides = [f"algo={algo}", "env=Pendulum-v1", "tuned=none", "algo.warmup_steps=100", GPU]
    eager, recorded = (drive([*overrides, f"device.graphs={on}"], 200) for on in ("false", "auto"))
    assert recorded.algorithm.updates == 100
    torch.testing.assert_close(*(a.algorithm.critics.state_dict() for a in (eager, recorded)), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("devices", [(GPU, "device=cpu"), ("device=cpu", GPU)], ids=" to ".join)
def test_a_checkpoint_moves_between_devices(here, devices):
    overrides = overrides_for(here, "sac", "prioritized", "rnd")
    first = fingerprint(rl_runner.train([*overrides, devices[0], "total_steps=80"]))
    run = rl_runner.train([*overrides, devices[1], "total_steps=160"])
    assert fingerprint(run)["evaluations"][:3] == first["evaluations"]
    assert list(returns(run)) == [0, 40, 80, 120, 160]


class Inverting(rl_runner.SAC):
    """An inverse waits for the GPU to say that it exists, which no capture allows."""

    def update(self, batch):
        metrics = super().update(batch)
        spread = batch.obs.T @ batch.obs + torch.eye(self.obs_dim, device=self.device)
        return metrics | {"precision": torch.linalg.inv(spread).diagonal() + torch.rand(1, device=self.device)}


@needs_cuda
def test_after_a_failed_capture_the_update_runs_as_written_and_others_are_still_recorded():
    overrides = [*TINY, "algo=sac", "env=Pendulum-v1", GPU]
    variant = [*overrides, "algo.class=training.test_gpu:Inverting"]
    eager, fallen = (drive([*variant, f"device.graphs={on}"], 60) for on in ("false", "auto"))
    assert "CUDA cannot capture it" in fallen.learner.update.refusal
    assert plain(fallen.state_dict()["parts"]) == plain(eager.state_dict()["parts"])
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    assert drive(overrides, 60).learner.whole.replays > 20


class KeptOnTheHost(rl_runner.SAC):
    def __init__(self, setup):
        super().__init__(setup)
        self.first_policy = copy.deepcopy(self.policy).cpu()


def test_a_copy_on_the_host_is_not_taken_for_an_untrained_network(here):
    run = rl_runner.train([*TINY, "algo=sac", "env=Pendulum-v1", f"algo.class={__name__}:KeptOnTheHost", GPU])
    assert max(returns(run)) == 100
