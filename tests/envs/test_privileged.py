"""What only the critic may see."""

import json

import numpy as np
import pytest
import torch
from grid import PPO
from parts import TINY, drive, fingerprint, record_demonstrations, returns

import rl_runner
from rl_runner import BadInput
from rl_runner.nn.remembering import unrolling
from rl_runner.policies.export import to_onnx

SECRET = ["env=envs.curricula:Secret", *TINY, "env.normalize_obs=true"]
ALGORITHMS = [["algo=ppo", *PPO], ["algo=sac"], ["algo=td3"], ["algo=tqc"]]


def columns_heeded(call, rows):
    rows = rows.clone().requires_grad_()
    return torch.autograd.grad(call(rows).sum(), rows)[0].abs().sum(0).nonzero().ravel().tolist()


@pytest.mark.parametrize("algo", ALGORITHMS, ids=lambda algo: algo[0])
@pytest.mark.sampled
def test_the_actor_and_its_saved_policy_do_without_it(here, stop_at, algo):
    agent, rows = drive(task := [*SECRET, *algo, "env.actor_sees=[policy]"], 60), torch.randn(50, 5)
    assert columns_heeded(agent.algorithm.policy, rows) == [3, 4]
    policy, raw = agent.policy(), {"critic": np.float32([500, 500, 500]), "policy": np.float32([0.2, 0.9])}
    inner = agent.algorithm.policy(torch.from_numpy(agent.normalizer.array(np.r_[raw["critic"], raw["policy"]]))[None])
    assert policy({"policy": raw["policy"]}) == pytest.approx(2 * inner.item(), abs=1e-6)
    assert policy.normalizer.mean.shape == (2,) and policy.normalizer.mean.max() < 1
    stop_at(task, 50)
    assert fingerprint(rl_runner.train(task)) == fingerprint(rl_runner.train([*task, "out=unbroken"]))


@pytest.mark.parametrize(("more", "columns"), [([], [0, 1, 2, 3, 4]), (["env.critic_sees=[critic]"], [0, 1, 2])])
def test_the_critic_gets_its_own_keys(more, columns):
    task = [*SECRET, "env.actor_sees=[policy]", *more]
    assert columns_heeded(drive([*task, *ALGORITHMS[0]], 0).algorithm.critic, torch.randn(50, 5)) == columns
    critic = drive([*task, "algo=sac"], 0).algorithm.critics
    assert columns_heeded(lambda rows: critic(rows, torch.zeros(50, 1)), torch.randn(50, 5)) == columns


def columns_felt(call):
    """Of the observation. By changing each, since memory passes no gradient to its rows."""
    with torch.no_grad():
        return [column for column, change in enumerate(torch.eye(5)) if not torch.equal(call(change), call(0 * change))]


REMEMBERING = [*SECRET, "network=gru", "network.size=5", "network.window=4", "env.actor_sees=[policy]"]


@pytest.mark.parametrize("changed", [0, 1], ids=["earlier", "now"])
def test_an_actor_with_memory_acts_without_it(changed):
    agent = drive([*REMEMBERING, "algo=ppo", *PPO], 0)
    memory = agent.collector.memory

    def second_step(change):
        episode = torch.ones(2, 1, 5)
        episode[changed] += change
        memory.clear(0)
        memory.advance(memory.beside(episode[0].numpy(), [0]), [0])
        return torch.from_numpy(memory.beside(episode[1].numpy(), [0]))  # which has the critic's state too

    assert columns_felt(lambda change: agent.algorithm.policy(second_step(change))) == [3, 4]
    assert columns_felt(lambda change: agent.algorithm.critic(second_step(change))) == [0, 1, 2, 3, 4]


def test_an_actor_with_memory_learns_without_it():
    agent = drive([*REMEMBERING, "algo=sac", "algo.batch_size=32"], 19)
    batch = agent.learner.next_batch()

    def felt_in_the_past(network, *more):
        def call(change):
            past = batch.past.clone()
            past[:, :, :5] += change
            with unrolling(past):
                return network(batch.obs, *more)

        return columns_felt(call)

    assert felt_in_the_past(agent.algorithm.policy) == [3, 4]
    assert felt_in_the_past(agent.algorithm.critics, batch.action) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("keys", "seen"), [("policy,critic", ["policy"]), ("state,privileged_state", ["state"]), ("a,b", ["a", "b"])]
)
def test_the_robot_libraries_names_are_heeded_unasked(here, keys, seen):
    policy = rl_runner.load_policy(rl_runner.train([*SECRET, f"env.kwargs.keys=[{keys}]", "total_steps=0"]))
    assert [leaf.name for leaf in policy.adapter.leaves] == seen


def test_the_onnx_file_asks_for_the_actors_keys_and_says_how_to_deploy_it(here):
    onnx = pytest.importorskip("onnx")
    model = onnx.load_from_string(to_onnx(rl_runner.load_policy(rl_runner.train([*SECRET, "env.action_repeat=2"]))))
    assert {entry.key: json.loads(entry.value) for entry in model.metadata_props} == {
        "inputs": ["observation/policy"],
        "action_low": [-2],
        "action_high": [2],
        "sampled": False,
        "action_repeat": 2,
        "frame_stack": 1,
    }
    assert [value.name for value in model.graph.input] == ["observation/policy"]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["env.actor_sees=[polcy]"], "polcy.*policy"),
        (["env=Pendulum-v1", "env.actor_sees=[policy]"], "policy"),
    ],
)
def test_refusals(here, more, message):
    with pytest.raises(BadInput, match=message):
        rl_runner.train([*SECRET, *more])


def test_a_run_starts_from_a_best_policy(here):
    task = ["env=toys:Walk-v0", *TINY]
    first = rl_runner.train(task)
    best, last = (rl_runner.load_policy(first / f"policy_{which}.pt") for which in ("best", "last"))
    second = rl_runner.train([*task, f"init.from={first / 'policy_best.pt'}", "total_steps=0", "out=second"])
    weights = [next(policy.module.parameters()) for policy in (rl_runner.load_policy(second), best, last)]
    assert torch.equal(weights[0], weights[1]) and not torch.equal(weights[0], weights[2])
    assert returns(second)[0] == returns(first)[best.step]


def test_scaling_the_critics_field_clips_nothing_of_the_actors():
    policy = drive(
        [*SECRET, "env.normalize_obs=null", "env.standardize=[critic]", "env.actor_sees=[policy]"], 30
    ).policy()
    assert policy.normalizer.array(np.float32([15, -24])).tolist() == [15, -24]


def test_iqls_value_network_is_one_of_its_critics(tmp_path):
    demos = record_demonstrations(tmp_path / "secret.npz", SECRET, lambda obs: obs["policy"][:1], 4)
    iql = drive([*SECRET, "algo=iql", f"demos.path={demos}", "env.actor_sees=[policy]"], 0).algorithm
    assert columns_heeded(iql.value, torch.randn(50, 5)) == [0, 1, 2, 3, 4]
    assert columns_heeded(iql.policy, torch.randn(50, 5)) == [3, 4]
