"""Networks with memory, against a plain loop over whole episodes."""

from collections import Counter

import numpy as np
import pytest
import torch
from grid import PPO
from parts import TINY, advance, drive, fingerprint, returns

import rl_runner
from rl_runner import BadInput
from rl_runner.buffers.sequences import in_sequences
from rl_runner.nn.remembering import Remembering, unrolling
from rl_runner.policies.evaluate import play
from rl_runner.policies.export import to_onnx

SMALL = [*TINY, "network=gru", "network.size=5", "network.window=4", "network.previous_reward=true"]
CLOCKS = [*SMALL, "env=envs.simulators:Clocks", "env.count=3", "env.normalize_obs=false"]
CUE = [*SMALL, "env=envs.forgetful:Cue"]
MODES = ["env.kwargs.mode=NextStep", "env.kwargs.mode=SameStep", "env.kwargs.mode=Disabled"]
ROLLOUT = ["algo=ppo", *PPO, "algo.rollout_steps=30", "buffer.capacity=30"]


def network_in(module):
    return next(inner for inner in module.modules() if isinstance(inner, Remembering))


def by_hand(network, obs, actions, extra=()):
    """The output at a Clocks observation, from the start of its episode. A step pays the age that it reaches."""
    (tag, age), state = obs[:2].tolist(), torch.zeros(1, network.stored.width)
    for now in range(int(age) + 1):
        state = network.cell(torch.tensor([[tag, now, actions.get((tag, now - 1), 0), np.log1p(now)]]).float(), state)
    return network.body(torch.cat([state[:, :5], torch.tensor([[tag, age, *extra]])], 1))[0]


def played(task, rounds):
    """An agent that has not yet learned, and each action that it took, as the simulator got it."""
    agent, actions = drive(task, 0), {}
    for _ in range(rounds):
        agent.step()
        step = agent.collector.latest
        taken = zip(map(tuple, step.obs.tolist()), step.action[:, 0].clip(-1, 1).tolist(), strict=True)
        actions |= dict(taken)
    return agent, actions


@pytest.mark.parametrize(
    "more", [[], ["buffer.n_step=3", "network=lstm"], ["buffer=prioritized", "buffer.capacity=50"]]
)
@pytest.mark.parametrize("mode", MODES)
@torch.no_grad()
def test_every_network_sees_its_own_episode_from_the_start_and_no_other(mode, more):
    agent, actions = played([*CLOCKS, mode, "algo.batch_size=64", "algo.warmup_steps=30", *more], 41)
    batch, oldest = agent.learner.next_batch(), agent.buffer._table[:, :2].tolist()
    actor, critic = network_in(agent.algorithm.policy), network_in(agent.algorithm.critics_target.module)
    assert len({*map(tuple, batch.obs[:, :2].tolist())}) > 20
    for rows in (batch.obs, batch.next_obs):
        with unrolling(batch.past):
            outputs, values = actor(rows), critic(torch.cat([rows, batch.action], 1))
        for row, action, output, value in zip(rows, batch.action, outputs, values, strict=True):
            assert output == pytest.approx(by_hand(actor, row, actions), abs=1e-5)
            if "buffer.capacity=50" not in more:  # else its start may be gone, and a critic stores no state
                assert value == pytest.approx(by_hand(critic, row, actions, action.tolist()), abs=1e-5)
    assert all(row in oldest for row in batch.obs[:, :2].tolist())


@pytest.mark.parametrize("mode", MODES)
def test_ppo_learns_from_every_step_with_the_states_that_it_acted_in(mode):
    (agent, actions), seen = played([*CLOCKS, *ROLLOUT, mode, "device.graphs=false", "algo.batch_size=10"], 10), set()

    @torch.no_grad()
    def check(batch):
        assert agent.algorithm.judge(batch.obs, batch.action)[0] == pytest.approx(batch.notes[:, :1], abs=1e-5)
        values = torch.stack([by_hand(agent.algorithm.critic, row, actions) for row in batch.obs])
        assert agent.algorithm.critic(batch.obs) == pytest.approx(values, abs=1e-5)
        assert batch.notes[:, 1:2] == pytest.approx(values, abs=1e-5)
        seen.update(map(tuple, batch.obs[:, :2].tolist()))

    agent.algorithm.update = check
    while agent.learner.owed:
        agent.learner.work(30)
    assert len(seen) == agent.collector.step


def test_the_past_is_scaled_as_the_observations_were_when_acting():
    more = ["env.normalize_obs=true", "device.graphs=false", "algo.epochs=1"]
    agent, values = drive([*CLOCKS, *ROLLOUT, MODES[1], *more], 0), []
    agent.algorithm.update = lambda batch: values.append((agent.algorithm.critic(batch.obs), batch.notes[:, 1:2]))
    advance(agent, 60)  # the first rollout is not yet scaled
    assert agent.normalizer.shift.min() > 0.5
    torch.testing.assert_close(*values[-1])


def test_n_steps_of_images_lead_to_the_memory_after_the_last():
    task = [*SMALL, "env=pixel_toys:Spot", "algo=dqn", "buffer.n_step=3", "algo.warmup_steps=99", "algo.batch_size=32"]
    # RND reads every step's image, so with it they are folded as vectors are.
    ends, whole = (drive([*task, f"reward={reward}"], 30).learner.next_batch() for reward in ("env", "rnd"))
    assert torch.equal(ends.next_obs, whole.next_obs) and len(ends.discount.unique()) > 2


def test_gradients_pass_through_the_window_and_not_the_burn_in():
    agent = drive([*CUE, "algo=dqn", "env.kwargs.length=99", "network.burn_in=2", "algo.warmup_steps=99"], 40)
    batch = agent.learner.next_batch()
    with unrolling(past := batch.past.requires_grad_()):
        agent.algorithm.policy.q(batch.obs).sum().backward()
    assert (past.grad[:, :, :2].abs().sum((1, 2)) > 0).tolist() == [False, False, True, True, True, False]


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_the_fast_gradients_are_those_of_torchs_cell(cell):
    agent = drive(
        [*CUE, f"network={cell}", "algo=dqn", "network.burn_in=2", "algo.warmup_steps=99", "algo.batch_size=32"], 40
    )
    batch, network, gradients = agent.learner.next_batch(), network_in(agent.algorithm.policy), []
    for network.fast in (True, False):
        with unrolling(batch.past):
            loss = (network(batch.obs).sin() + network(batch.next_obs).square()).sum()
        gradients.append(torch.autograd.grad(loss, list(network.cell.parameters())))
    torch.testing.assert_close(*gradients)


def test_a_windows_steps_share_a_priority():
    more = ["buffer=prioritized", "buffer.alpha=1", "buffer.eps=0.5", "algo.batch_size=4", "algo.warmup_steps=99"]
    buffer = drive([*CUE, "algo=dqn", *more], 4).buffer
    buffer.sample(4)
    buffer.update_priorities(torch.tensor([1.0, 2, 3, 10]), torch.zeros(4))
    assert buffer.priorities.tree.weights[:4].tolist() == pytest.approx([0.9 * 10 + 0.1 * 4 + 0.5] * 4)


CONTINUOUS = ["env.kwargs.discrete=false"]
PAIRS = {
    "ppo": [*CUE, *ROLLOUT, "env.count=3", "env.normalize_obs=true"],
    "pqn": [*CUE, "algo=pqn", *PPO, "env.count=2", "network=lstm"],
    "dqn": [*CUE, "algo=dqn", "eval.epsilon=0.3"],
    "rainbow": [*CUE, "algo=rainbow"],
    "qr_dqn": [*CUE, "algo=qr_dqn", "reward=rnd"],
    "sac": [*CLOCKS, "algo=sac"],
    "td3": [*CUE, *CONTINUOUS, "algo=td3", "env.normalize_obs=true"],
    "images": [*SMALL, "env=MinAtar/Breakout-v0", "algo=dqn", "buffer.n_step=2", "env.count=2", "algo.dueling=true"],
    "popgym": [*SMALL, "env=popgym-RepeatPreviousEasy-v0", "algo=c51", "algo.value_range=[-1,1]"],
    "masks": [*SMALL, "env=Taxi-v4", "env.max_episode_steps=7", "algo=discrete_sac"],
    "privileged": [*SMALL, "env=envs.curricula:Secret", "algo=tqc"],
}


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.sampled
def test_it_resumes_in_mid_episode_as_if_it_had_been_neither_stopped_nor_recorded(here, stop_at, name):
    stop_at(PAIRS[name], 50)
    whole = fingerprint(rl_runner.train([*PAIRS[name], "out=unbroken", "device.graphs=false"]))
    assert fingerprint(rl_runner.train(PAIRS[name])) == whole


@pytest.mark.parametrize("algo", ["ppo", "dqn", "td3"])
@pytest.mark.sampled
def test_updates_are_recorded(algo):
    whole = drive(PAIRS[algo], 120).learner.whole
    assert whole.replays > 5, whole.refusal


@pytest.mark.parametrize(
    "more",
    [
        [
            "algo=ppo",
            *PPO,
            "algo.rollout_steps=96",
            "buffer.capacity=96",
            "algo.batch_size=96",
            "env.count=4",
            "total_steps=2000",
        ],
        ["algo=dqn", "algo.target_every=20", "algo.train_every=1", "total_steps=400", "network.burn_in=2"],
    ],
    ids=["ppo", "dqn"],
)
def test_it_learns_what_only_memory_can_tell(here, more):
    task = [*CUE, "network.previous_reward=false", "algo.lr=0.01", "eval.episodes=20", "eval.every=9999", *more]
    run = rl_runner.train(task)
    assert list(returns(run).values())[-1] == 1
    policy, sides = rl_runner.load_policy(run), np.float32([[1, 0], [-1, 0]])
    for cues in (sides, sides[::-1].copy()):
        policy.reset()
        actions = [policy(rows) for rows in (cues, np.float32([[0, 1 / 3]] * 2), np.float32([[0, 2 / 3]] * 2))]
        assert actions[-1].tolist() == (cues[:, 0] > 0).tolist()


def test_a_saved_policy_acts_as_in_evaluation_and_asks_for_what_it_needs(here):
    policy, actions = rl_runner.load_policy(rl_runner.train([*CLOCKS, "total_steps=0"])), {}
    for age in range(3):
        actions[2.5, age] = policy(np.float32([2.5, age]), reward=age).item()
        output = by_hand(network_in(policy.module), torch.tensor([2.5, age]), actions)
        assert actions[2.5, age] == pytest.approx(output.tanh().item(), abs=1e-6)
    with pytest.raises(BadInput, match="reward="):
        policy(np.float32([2.5, 3]))
    with pytest.raises(BadInput, match="reset"):
        policy(np.zeros((2, 2), "f"))


def test_a_batch_is_scored_with_each_lanes_own_actions_and_rewards_in_memory():
    policy, actions = drive([*CLOCKS, "eval.at_once=batch", "eval.episodes=5"], 0).policy(), {}
    for step in play(policy, policy.config):
        if step.action is not None:
            actions[tuple(step.flat.tolist())] = step.action.item()
    assert len(actions) >= 10
    for obs, action in actions.items():
        output = by_hand(network_in(policy.module), torch.tensor(obs), actions)
        assert action == pytest.approx(output.tanh().item(), abs=1e-6)


@pytest.mark.parametrize("name", ["pqn", "td3"])
@pytest.mark.second_tier
def test_the_onnx_file_takes_and_returns_the_memory(here, name):
    policy = rl_runner.load_policy(rl_runner.train([*PAIRS[name], "total_steps=0"]))
    model = pytest.importorskip("onnxruntime").InferenceSession(to_onnx(policy))
    memory, reward = np.zeros((3, model.get_inputs()[1].shape[1]), "f"), np.zeros(3, "f")
    for obs in np.random.default_rng(0).uniform(-1, 1, (4, 3, 2)).astype("f"):
        action, memory = model.run(["action", "next_memory"], {"observation": obs, "memory": memory, "reward": reward})
        assert action == pytest.approx(policy(obs, reward=reward), abs=1e-5)
        assert memory[:, -5:] == pytest.approx(policy._memories[3].rows[:, -5:], abs=1e-5)
        reward = 9 * obs[:, 0]


def test_episodes_side_by_side_score_as_they_do_alone(here):
    task = [*SMALL, "env=Pendulum-v1", "env.max_episode_steps=9", "total_steps=0", "eval.episodes=5"]
    assert len({returns(rl_runner.train([*task, f"eval.at_once={n}", f"out={n}"]))[0] for n in (1, 3)}) == 1


@pytest.mark.parametrize(
    ("more", "message"),
    [(["algo=td7"], "networks of its own"), (["env=toys:Walk-v0", "buffer=her"], "replays sequences")],
)
def test_refusals(here, more, message):
    with pytest.raises(BadInput, match=message):
        rl_runner.train([*CUE, *CONTINUOUS, *more])


def test_a_rollouts_windows_cover_it_evenly():
    more = ["algo.rollout_steps=72", "buffer.capacity=72", "network.window=16", "algo.batch_size=24", "algo.epochs=2"]
    (agent, _), seen = played([*CLOCKS, *ROLLOUT, MODES[1], *more, "device.graphs=false"], 24), Counter()
    agent.algorithm.update = lambda batch: seen.update(map(tuple, batch.obs[:, :2].tolist()))
    while agent.learner.owed:
        agent.learner.work(72)
    assert len(seen) == 72 and set(seen.values()) == {2}


def test_the_step_after_a_lost_life_is_learned_from():
    agent = drive([*CUE, "algo=dqn", "env.kwargs.loses_life=true", "algo.warmup_steps=99", "algo.batch_size=64"], 24)
    assert len(set(agent.learner.next_batch().obs[:, 1].tolist())) == 3


def test_a_row_that_is_no_step_does_not_keep_its_first_priority():
    agent, _ = played([*CLOCKS, "buffer=prioritized", "algo.warmup_steps=999", "algo.batch_size=64"], 12)
    for _ in range(30):
        agent.buffer.sample(64)
        agent.buffer.update_priorities(torch.zeros(64), torch.zeros(64))
    assert agent.buffer.priorities.tree.weights.max() < 0.5


def test_a_buffer_with_its_own_sample_is_refused():
    with pytest.raises(BadInput, match="sample would never be called"):
        in_sequences(type("Mine", (rl_runner.ReplayBuffer,), {"sample": lambda self, count: None}))
