"""A GPU simulator's observations and actions stay on the device. The CPU plays the GPU."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from parts import TINY, advance, drive, fingerprint
from torch.overrides import TorchFunctionMode

import rl_runner
from rl_runner.buffers import replay
from rl_runner.speed.resident import Resident

MODES = ["SameStep", "NextStep", "Disabled"]
ROLLOUT = ["algo.warmup_steps=0", "algo.rollout_steps=64", "buffer.capacity=64", "algo.batch_size=32", "algo.epochs=2"]
REPLAY = ["algo.updates_per_step=0.125", "buffer.capacity=200"]
CHOICES = "env.kwargs.discrete=true"
LEARNERS = {
    "ppo": ROLLOUT,
    "ppo_adaptive": [*ROLLOUT, "env.actor_sees=[policy]"],
    "ppo with choices": [*ROLLOUT, CHOICES],
    "pqn": [*ROLLOUT, CHOICES],
    "sac": [*REPLAY, "buffer=prioritized"],
    "td3": [*REPLAY, "buffer.n_step=3"],
    "dqn": [*REPLAY, CHOICES],
}


class Drift(VectorEnv):
    single_observation_space = spaces.Dict(policy=spaces.Box(-9, 9, (7,)), critic=spaces.Box(-9, 9, (6,), np.float64))

    def __init__(self, num_envs, mode="SameStep", discrete=False, device="cpu"):
        self.num_envs, self.metadata, self.device = num_envs, {"autoreset_mode": AutoresetMode(mode)}, device
        self.single_action_space = spaces.Discrete(7, start=2) if discrete else spaces.Box(-2, 2, (7,))
        self.place, self.age = torch.zeros(num_envs, 7, device=device), torch.zeros(num_envs, device=device)
        self.life, self.generator = 3 + torch.arange(num_envs, device=device) % 4, torch.Generator(device)

    def restart(self, lanes):
        fresh = torch.rand(self.place.shape, generator=self.generator, device=self.device)
        self.place.copy_(torch.where(lanes[:, None], fresh, self.place))
        self.age.masked_fill_(lanes, 0)

    def observe(self):
        return {"policy": self.place, "critic": self.place[:, 1:].double() + self.age[:, None]}

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.generator.manual_seed(seed)
        self.restart(options["reset_mask"] if options else self.life > 0)
        return self.observe(), {}

    def step(self, action):
        over, info = self.age == self.life, {}
        self.place += 0.1 * (action if action.dim() > 1 else torch.eye(9, device=self.device)[action, 2:])
        self.age += 1
        self.restart(over)
        reward, ended = self.place.sum(1) * ~over, self.age == self.life
        if self.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP:
            info["final_obs"] = {key: value.clone() for key, value in self.observe().items()}
            self.restart(ended)
        return self.observe(), reward, ended & (self.life == 3), ended & (self.life > 3), info


class Reads(TorchFunctionMode):
    """Notes the most numbers that were read for one lane or row."""

    widest = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func.__name__ in ("tolist", "numpy", "cpu", "__array__") and args[0].dim() > 1:
            self.widest = max(self.widest, args[0][0].numel())
        return func(*args, **(kwargs or {}))


class Hand(rl_runner.TD3):
    def act(self, obs, step):
        assert type(obs) is np.ndarray
        return super().act(obs, step)


def overrides(learner, mode="SameStep"):
    task = ["env=envs.test_resident:Drift", f"env.kwargs.mode={mode}", "env.count=16", "env.normalize_obs=true"]
    return [f"algo={learner.split()[0]}", *TINY, *task, "total_steps=400", "eval.every=200", *LEARNERS[learner]]


@pytest.fixture
def pretended_gpu(monkeypatch):
    monkeypatch.setattr(replay, "_fits_on_gpu", lambda size, device: True)


def widest_read(settings):
    agent = drive([*settings, "device.graphs=false"], 0)
    with Reads() as reads:
        advance(agent, 400)
    return reads.widest, agent


@pytest.mark.parametrize(("learner", "mode"), [*zip(LEARNERS, MODES * 3, strict=False)])
def test_only_a_few_numbers_for_each_step_reach_the_host(pretended_gpu, monkeypatch, learner, mode):
    widest, agent = widest_read(overrides(learner, mode))
    assert widest <= 5 and agent.algorithm.updates > 10  # a rollout's rewards, values and log-probabilities

    monkeypatch.setattr(type(agent.envs), "keep_observations", lambda *_: None)
    widest, through_host = widest_read(overrides(learner, mode))
    assert widest >= 7 and through_host.collector.step == agent.collector.step
    np.testing.assert_allclose(np.asarray(agent.buffer._table), through_host.buffer._table, atol=1e-4)
    torch.testing.assert_close(*(one.algorithm.policy.state_dict() for one in (agent, through_host)), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("learner", "mode", "more"),
    [
        ("ppo", "NextStep", ["algo.distribution=beta", "eval.on=training_env"]),
        ("sac", "SameStep", ["reward=rnd", "reward.hidden=[8]", "log.info=[*]"]),
        ("td3", "Disabled", ["algo.class=envs.test_resident:Hand"]),
    ],
)
@pytest.mark.sampled
def test_it_resumes_exactly(pretended_gpu, here, probed_here, stop_at, learner, mode, more):
    settings = [*overrides(learner, mode), *more]
    stop_at(settings, 230)
    assert fingerprint(rl_runner.train(settings)) == fingerprint(rl_runner.train([*settings, "out=whole"]))


def test_what_is_not_spelled_out_is_computed_on_the_host_and_nothing_changes_only_a_copy():
    array = Resident(torch.tensor([[1.0, -2.0], [3.0, 4.0]]))
    assert (array > 0).tolist() == [[True, False], [True, True]]
    assert np.cumsum(array, 0).tolist() == [[1, -2], [4, 2]] and array.max() == 4
    with pytest.raises(TypeError):
        array += 1


def test_fields_are_converted_before_they_are_joined():
    parts = [Resident(torch.tensor([0.5], dtype=torch.float16)), Resident(torch.tensor([3001]))]
    assert np.concatenate(parts, axis=0, dtype=np.float32).tolist() == [0.5, 3001]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
@pytest.mark.parametrize("learner", LEARNERS)
def test_on_a_real_gpu(learner):
    widest, agent = widest_read([*overrides(learner), "env.kwargs.device=cuda", "device=cuda"])
    assert widest <= 5 and agent.algorithm.updates > 10
