"""Simulators that step all their lanes at once."""

import json

import numpy as np
import pytest
import torch
from envs.simulators import Walks
from grid import PPO
from parts import TINY, advance, drive, evaluations, fingerprint, logged, returns

import rl_runner
from rl_runner import BadInput
from rl_runner.buffers.rollout import NO_STEP
from rl_runner.cli import eval as evaluate
from rl_runner.envs.native import Native
from rl_runner.policies.evaluate import play, score

CLOCKS = ["env=envs.simulators:Clocks", *TINY, "env.count=4"]
WALKS = [*CLOCKS, "env=envs.simulators:Walks"]
VECTOR = ["env=envs.simulators:gymnasiums", *TINY, "algo=dqn", "env.count=3"]
CONVENTIONS = ["mode=NextStep", "mode=Disabled", "mode=SameStep", "mode=SameStep last=final_observation"]
CONVENTIONS += ["mode=SameStep declared=false"]


def clocks(settings):
    return [*CLOCKS, *(f"env.kwargs.{one}" for one in settings.split())]


@pytest.mark.parametrize(("form", "success"), [("", "any"), ("tensors=true nested=true", "last")])
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_replay_holds_only_true_steps(convention, form, success):
    more = ["buffer.n_step=3", "buffer.capacity=150", "algo.warmup_steps=999", f"eval.success={success}"]
    agent = drive([*clocks(f"{convention} {form}"), *more], 0)
    logs = [log for _ in range(60) for log in agent.step().values()]
    assert isinstance(agent.envs, Native)
    assert agent.collector.step == sum(log["episode_length"] for log in logs) + agent.collector.lengths.sum()
    for log in logs:
        length = log["episode_length"]
        assert (log["episode_return"], log["episode_success"]) == (length * (length + 1) / 2, length % 2 == 0)
    steps = agent.buffer.sample(3000)
    (tag, age), (next_tag, next_age) = steps.obs.T, steps.next_obs.T
    assert torch.equal(tag, next_tag) and torch.equal(age + 1, next_age) and torch.equal(steps.reward[:, 0], next_age)
    assert torch.equal(steps.terminated[:, 0] > 0, (next_age == tag.floor()) & (next_age % 2 == 0))
    within = torch.arange(3)[:, None] < steps.length.T
    assert (next_age.view(3, -1) == next_age[:3000] + torch.arange(3)[:, None])[within].all() and within[2].any()
    assert not agent.warnings


def test_a_rollout_learns_from_each_true_step_and_no_other():
    more = ["algo=ppo", *PPO, "env.normalize_obs=false", "algo.gamma=1", "algo.gae_lambda=1"]
    agent, batches = drive([*CLOCKS, *more, "device.graphs=false"], 0), []
    agent.algorithm.critic.layers[-1].weight.data.zero_()
    agent.algorithm.update = batches.append
    for _ in range(6):
        agent.step()
    while agent.learner.owed:
        agent.learner.work(24)
    (tag, age), target = (
        torch.cat([batch.obs for batch in batches[:3]]).T,
        torch.cat([b.notes[:, 3] for b in batches[:3]]),
    )
    steps = {*zip(tag.tolist(), age.tolist(), strict=True)}
    assert len(steps) == agent.collector.step < 24 == len(tag)
    deviation = np.std([(now + 1) * (now + 2) / 2 for _, now in steps])  # of the returns so far, which scales rewards
    last = torch.stack([age[tag == one].max() + 1 for one in tag])
    torch.testing.assert_close(target, (last * (last + 1) - age * (age + 1)) / 2 / deviation)
    assert (age < tag.floor()).all()


def test_a_lost_last_observation_is_replaced_by_the_one_before_and_recorded(here):
    task = clocks("mode=SameStep last=null")
    table = drive(task, 80).buffer._table[:80]
    cut = table[(table[:, -1] == 1) & (table[:, -2] == 0)]
    assert len(cut) and (cut[:, :2] == cut[:, 4:6]).all()
    assert "last observation" in json.loads((rl_runner.train(task) / "run.json").read_text())["warnings"][0]


@pytest.mark.parametrize(
    "algo", [["algo.exploration.noise=ou", "buffer.n_step=2"], ["algo=ppo", *PPO]], ids=["td3", "ppo"]
)
@pytest.mark.parametrize("convention", ["mode=NextStep", "mode=Disabled tensors=true", "mode=SameStep nested=true"])
@pytest.mark.sampled
def test_it_resumes_exactly(here, stop_at, convention, algo):
    stop_at(task := [*clocks(convention), *algo], 50)
    run = rl_runner.train(task)
    assert fingerprint(run) == fingerprint(rl_runner.train([*task, "out=unbroken"]))
    assert json.loads((run / "run.json").read_text())["exact"]


@pytest.mark.parametrize(
    "task",
    [
        [*CLOCKS, "env=envs.simulators:Windows"],
        [*CLOCKS, "env=envs.simulators:Windows", "env.kwargs.tensors=true"],
        [*CLOCKS, "env=envs.simulators:Reshaped"],
        [*VECTOR, "env.kwargs.mode=SameStep", "env.kwargs.inner=RecordEpisodeStatistics"],
        VECTOR,
    ],
    ids=["views", "views of tensors", "a view of a whole", "wrapped copies", "copies"],
)
@pytest.mark.sampled
def test_views_and_gymnasiums_own_vector_resume_exactly(here, stop_at, task):
    stop_at(task, 50)
    run = rl_runner.train(task)
    assert fingerprint(run)["log"] == fingerprint(rl_runner.train([*task, "out=unbroken"]))["log"]
    assert json.loads((run / "run.json").read_text())["exact"]


def test_what_a_reset_drew_outside_the_checkpoint_makes_a_resume_inexact(here, probed_here, stop_at):
    stop_at(task := [*CLOCKS, "env=envs.simulators:errands", "eval.episodes=0"], 50)
    assert not json.loads((rl_runner.train(task) / "run.json").read_text())["exact"]


@pytest.mark.parametrize("hidden", [False, True])
def test_so_does_hidden_state_that_always_starts_alike(here, stop_at, hidden):
    stop_at(task := [*WALKS, f"env.kwargs.hidden={hidden}"], 50)
    assert json.loads((rl_runner.train(task) / "run.json").read_text())["exact"] != hidden


def test_evaluations_wait_for_whole_episodes_where_they_restart_them(here, probed_here):
    run = rl_runner.train(
        [*WALKS, "env.kwargs.hidden=true", "eval.on=training_env", "eval.every=16", "total_steps=240"]
    )
    assert [length for _, length in logged(run, "episode_length")] == [20] * 8
    assert list(returns(run)) == list(range(0, 241, 16))
    assert "episodes restart then" in json.loads((run / "run.json").read_text())["warnings"][0]


def test_scored_lanes_are_spread_over_a_batch_that_keeps_its_size(here):
    task = [*WALKS, "env=envs.simulators:WalksWithALevel", "env.count=64", "eval.episodes=8", "total_steps=0"]
    assert 20 * 29 <= returns(rl_runner.train(task))[0] <= 20 * 36  # one lane of each eight


def test_more_episodes_than_lanes_are_all_different_and_count_once():
    policy = drive([*CLOCKS, "eval.at_once=batch", "eval.episodes=10"], 0).policy()
    tags = {step.flat[0] for step in play(policy, policy.config) if step.action is not None}
    lengths = np.floor(list(tags))
    assert len(tags) == 10
    assert score(play(policy, policy.config))["return_mean"] == pytest.approx(np.mean(lengths * (lengths + 1) / 2))


@pytest.mark.parametrize(
    ("override", "paid"), [("env.max_episode_steps=5", 5), ("env.wrappers=[{class:ClipReward,max_reward:0.5}]", 10)]
)
def test_a_later_evaluation_applies_what_the_batch_cannot(here, override, paid):
    run = rl_runner.train([*WALKS, "eval.episodes=2", "total_steps=0"])
    assert evaluate.run([str(run), override, "--out", "score.json"]) == 0
    assert json.loads((here / "score.json").read_text())[0]["return_mean"] == paid


def test_a_success_on_the_step_that_resets_counts_for_no_episode(here, probed_here):
    run = rl_runner.train([*WALKS, "eval.episodes=0", "eval.success=any", "total_steps=160"])
    assert [success for _, success in logged(run, "episode_success")] == [1] * 4 + [0] * 4


def test_a_reward_source_learns_only_from_a_rollouts_true_steps():
    buffer = drive([*CLOCKS, "algo=ppo", *PPO], 60).buffer
    assert (buffer._table[:, buffer._layout.ended] == NO_STEP).any()
    steps = buffer.sample_uniformly(500)
    assert torch.equal(steps.obs[:, 1] + 1, steps.next_obs[:, 1])


class Ages(rl_runner.RewardSource):
    """Pays twice the age that a step has reached."""

    def rewards(self, steps):
        assert len(steps.obs) and torch.equal(steps.obs[:, 1] + 1, steps.next_obs[:, 1])
        self.log(gained=steps.next_obs[:, 1] - steps.obs[:, 1])
        return 2 * steps.reward


@pytest.mark.parametrize("rows", [2, 8])
def test_a_reward_source_is_asked_only_about_a_rollouts_true_steps(rows):
    more = ["algo=ppo", *PPO, f"algo.batch_size={rows}", "env.normalize_obs=false", f"reward={__name__}:Ages"]
    agent, seen = drive([*CLOCKS, *more], 0), []
    review = agent.algorithm.review
    agent.algorithm.review = lambda batches, ended: review((seen.append(one) or one for one in batches), ended)
    advance(agent, 100)
    paid, ages, counts = torch.cat([torch.cat([b.reward, b.next_obs[:, 1:], b.weights], 1) for b in seen]).T
    assert torch.equal(paid, 2 * ages) and not counts.all()
    assert agent.learner.meter.take_means()["gained"] == 1


@pytest.mark.parametrize("window", [1, 2])
def test_no_window_is_only_a_reset(window):
    agent = drive([*CLOCKS, "algo=ppo", *PPO, "network=gru", f"network.window={window}"], 60)
    while (buffer := agent.buffer).written % len(buffer._table):
        agent.step()
    assert (buffer._table[:, buffer._layout.ended] == NO_STEP).any()
    buffer.annotate(buffer.notes)
    for _ in range(20):
        steps = buffer.sample(0)
        assert torch.equal(steps.obs[:, 1] + 1, steps.next_obs[:, 1])
        buffer.count_update()


@pytest.mark.parametrize("count", [1, 4])
def test_lost_last_observations_are_recorded(count):
    assert "final_obs" in drive([*clocks("mode=SameStep last=null"), f"env.count={count}"], 60).warnings[0]


@pytest.mark.parametrize(
    ("more", "vector"),
    [([], "auto"), (["env.vector=copies"], "copies"), (["env.frame_stack=2"], "copies"), (["env.count=1"], "copies")],
)
@pytest.mark.sampled
def test_cartpoles_own_batch_is_used_where_it_is_the_same_task(here, capsys, stop_at, more, vector):
    task = [*TINY, "algo=ppo", *PPO, "env=CartPole-v1", "env.count=4", "env.max_episode_steps=6", *more]
    stop_at(task, 50)
    run = rl_runner.train(task)
    assert rl_runner.load_policy(run).config["env"]["vector"] == vector
    assert ("own batched form" in capsys.readouterr().out) == (vector == "auto")
    assert {length for _, length in logged(run, "episode_length")} == set(returns(run).values()) == {6}
    assert fingerprint(run) == fingerprint(rl_runner.train([*task, "out=unbroken"]))


@pytest.mark.parametrize(
    "settings",
    ["kind=sync mode=SameStep outer=DictInfoToList", "kind=sync mode=Disabled", "kind=async mode=NextStep"],
)
def test_gymnasiums_own_vectors_keep_whole_episodes_and_lend_her_their_reward(settings):
    agent = drive([*VECTOR, "buffer=her", *(f"env.kwargs.{one}" for one in settings.split())], 60)
    steps = agent.buffer.sample(200)
    (bits, _, _), (reached, goal, _) = steps.obs.split(4, 1), steps.next_obs.split(4, 1)
    assert isinstance(agent.envs, Native) and ((bits != reached).sum(1) == 1).all()
    assert torch.equal(steps.reward[:, 0] == 0, (reached == goal).all(1)) and (steps.reward == 0).sum() > 20
    agent.close()


def test_stable_baselines_vecenv_is_called_by_its_name(here):
    pytest.importorskip("stable_baselines3")
    with pytest.raises(BadInput, match=r"Stable-Baselines3's VecEnv.*env\.count"):
        rl_runner.train([*TINY, "algo=dqn", "env=envs.simulators:baselines"])


def test_a_policy_takes_a_batch(here):
    policy, rows = (
        rl_runner.load_policy(rl_runner.train([*CLOCKS, "total_steps=0"])),
        np.float32([[2, 0], [5, 3], [3, 1]]),
    )
    assert policy(rows).tolist() == [policy(row).tolist() for row in rows]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ([*TINY, "env=envs.simulators:fixed"], "made 4 environments when asked for 1.*num_envs: env.count"),
        ([*TINY, "env=envs.simulators:zoo"], "PettingZoo's, with several agents"),
        ([*VECTOR, "env.kwargs.outer=NormalizeReward"], "would change the scores"),
        ([*VECTOR, "env.kwargs.inner=NormalizeObservation", "env.kwargs.kind=async"], "env.normalize_obs=true"),
        (clocks("mode=SameStep last=null declared=false"), "autoreset_mode"),
    ],
)
def test_refusals(here, task, message):
    with pytest.raises(BadInput, match=message):
        rl_runner.train(task)
    assert not list(here.iterdir())


TARGETS = [*TINY, "algo=dqn", "env=envs.simulators:targets", "env.count=3"]
DICE = [*CLOCKS, "env=envs.simulators:Dice"]


def test_numpys_bools_and_masked_arrays_are_read_from_gymnasiums_vector(here):
    run = rl_runner.train([*TARGETS, "log.info=[success,bonus]", "log.every=50"])
    assert {success for _, success in logged(run, "episode_success")} == {1}
    assert {bonus for _, bonus in logged(run, "info/bonus")} == {5}
    assert 1 / 8 < logged(run, "info/success")[0][1] < 1 / 3


def test_an_episode_that_evaluation_cuts_keeps_its_success(here):
    run = rl_runner.train([*TARGETS, "eval.max_steps=3", "total_steps=0"])
    assert evaluations(run) == ["0,3.0,0.0,3.0,1.0"]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("task", [["env=envs.simulators:paying"], TARGETS, [*TARGETS, "env.kwargs.kind=Async"]])
def test_a_callback_reaches_a_simulator_of_any_size(task, count):
    agent = drive([*TINY, *task, f"env.count={count}"], 0)
    agent.envs.set_attr("pay", 7.0)
    agent.envs.call("raise_pay", by=1)
    agent.step()
    assert {*agent.collector.latest.reward, *np.ravel(agent.envs.get_attr("pay"))} == {8}
    if "env.kwargs.kind=Async" not in task:  # whose processes end at an error
        with pytest.raises(AttributeError, match="wage"):
            agent.envs.set_attr("wage", 1)
    agent.close()


def test_a_mask_that_a_simulator_gives_by_a_method_is_obeyed(here):
    run = rl_runner.train([*TARGETS, "env.kwargs.masked=true", "total_steps=30"])
    assert rl_runner.load_policy(run).adapter.mask


@pytest.mark.parametrize("more", [[], ["env.kwargs.library=numpy", "eval.on=training_env"], ["env.count=1"]])
def test_draws_from_global_generators_give_the_same_episodes_to_each_evaluation(here, probed_here, more):
    run = rl_runner.train([*DICE, *more])
    policy, (logged_score,) = rl_runner.load_policy(run), set(returns(run).values())
    torch.rand(1)
    same, other = (score(play(policy, policy.config | {"seed": seed}))["return_mean"] for seed in (0, 1))
    assert logged_score == same != other


def test_and_resume_exactly(here, stop_at):
    stop_at(DICE, 50)
    run = rl_runner.train(DICE)
    assert json.loads((run / "run.json").read_text())["exact"]
    assert fingerprint(run) == fingerprint(rl_runner.train([*DICE, "out=unbroken"]))


def test_a_task_that_is_ordinary_in_one_lane_is_scored_where_a_batch_is_asked_for(here):
    task = [*TINY, "algo=dqn", "env=CartPole-v1", "env.max_episode_steps=6", "eval.at_once=batch", "total_steps=0"]
    assert returns(rl_runner.train(task)) == {0: 6}


class Abandoned(Walks):
    """Lane 0 succeeds early in its second episode, which the evaluation at step 60 abandons."""

    def step(self, actions):
        *result, _ = super().step(actions)
        return *result, {"success": (np.arange(self.num_envs) == 0) & (self.steps == 23)}


def test_an_abandoned_episodes_success_does_not_pass_to_the_next(here, probed_here):
    task = ["env.count=2", "env.kwargs.hidden=true", "eval.on=training_env", "eval.every=60", "total_steps=110"]
    run = rl_runner.train([*TINY, *task], env=Abandoned)
    assert logged(run, "episode_success") == [(40, 0), (40, 0), (100, 0), (100, 0)]


def test_a_simulator_that_exists_once_is_not_copied_for_its_masks(here):
    task = ["algo=dqn", "env=envs.simulators:targets", "env.kwargs.masked=true", "env.count=3"]
    with pytest.raises(rl_runner.BadInput, match="makes copies"):
        rl_runner.train([*TINY, *task, "eval.on=training_env"])


@pytest.mark.parametrize("kind", ["Sync", pytest.param("Async", marks=pytest.mark.second_tier)])
def test_a_rare_success_within_gymnasiums_vector_counts_at_any_step(here, kind):
    task = ["env=envs.simulators:stillnesses", f"env.kwargs.kind={kind}", "algo=ppo", *PPO, "total_steps=0"]
    assert evaluations(rl_runner.train([*CLOCKS, *task])) == ["0,4.0,0.0,4.0,1.0"]


@pytest.mark.parametrize(
    "task",
    [
        "reporters env.kwargs.mode=NextStep",
        "reporters env.kwargs.mode=SameStep",
        "reporters env.kwargs.mode=SameStep env.vector=copies",
        pytest.param("reporters env.kwargs.mode=SameStep env.kwargs.kind=Async", marks=pytest.mark.second_tier),
        "ListedClocks",
    ],
)
def test_infos_means_are_of_what_the_steps_reported(here, task):
    more = ["algo=ppo", *PPO, "log.info=[terms,bonus]"]
    run = rl_runner.train([*CLOCKS, *f"env=envs.simulators:{task}".split(), *more])
    assert logged(run, "info/terms/tip") == logged(run, "info/terms/due") != []
    assert {bonus for _, bonus in logged(run, "info/bonus")} == {5}
