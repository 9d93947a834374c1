"""init.from: a run that starts from another."""

import shutil

import pytest
import torch
from grid import PPO
from parts import (
    TINY,
    WALK,
    compose,
    drive,
    fingerprint,
    logged,
    plain,
    record_demonstrations,
    returns,
    walk_demonstrations,
)
from rigs import Rig

import rl_runner
from rl_runner.training.warm_start import warm_start

SAC = [*WALK, "algo=sac", "env.normalize_obs=true"]


@pytest.mark.parametrize(
    "algo",
    [SAC, [*WALK, "algo=td7", "algo.embedding=4"], [*SAC, "checkpoint.keep_buffer=false"]],
    ids=["sac", "td7", "policy"],
)
def test_the_first_evaluation_is_the_sources_last(here, algo):
    algo = [*algo, "env=Pendulum-v1", "env.max_episode_steps=10"]
    source = rl_runner.train([*algo, "out=source"])
    run = rl_runner.train([*algo, f"init.from={source}", "algo.lr=0.01", "total_steps=0"])
    assert returns(run)[0] == returns(source)[100] != returns(source)[0]
    loaded, left = (run / "log.txt").read_text().partition("Loaded from")[2].split("Left:")
    assert ("critics" in loaded, "optimisers" in left) == ((source / "checkpoint").exists(), True)


@pytest.mark.parametrize("assessed", [False, True])
def test_a_policy_file_is_refused_where_it_would_be_overwritten(here, assessed):
    task = [*WALK, "algo=td7", "algo.embedding=4", f"algo.assessment.enabled={assessed}", "total_steps=0"]
    source = rl_runner.train([*task, "out=source"])
    with pytest.raises(rl_runner.BadInput, match="only a copy of what it trains"):
        rl_runner.train([*task, f"init.from={source / 'policy_last.pt'}"])


def test_an_earlier_checkpoint_does_not_replace_the_actor_that_the_critics_belong_to(here):
    task = [*WALK, "algo=td7", "algo.embedding=4"]
    source = rl_runner.train([*task, "out=source"])
    started = {}
    for assessed in (True, False):
        overrides = [*task, f"algo.assessment.enabled={assessed}", f"init.from={source}"]
        warm_start(agent := drive(overrides, 0), compose(*overrides))
        started[assessed] = agent.algorithm
    assert not torch.equal(*(next(net.parameters()) for net in (started[True].actor, started[True].policy)))
    torch.testing.assert_close(started[False].actor.state_dict(), started[True].actor.state_dict(), rtol=0, atol=0)


def test_another_reading_of_the_same_task_is_named(here):
    task = [*TINY, "algo=dqn", "env=Taxi-v4", "total_steps=0", "eval.episodes=1"]
    source = rl_runner.train([*task, "env.action_mask=none", "out=source"])
    with pytest.raises(rl_runner.BadInput, match=r"It has env\.action_mask=none\.$"):
        rl_runner.train([*task, f"init.from={source}"])


def test_critics_are_not_taken_over_for_other_keys_of_the_same_size(here):
    source = rl_runner.train([*WALK, "total_steps=0", "env.critic_sees=[observation]", "out=source"])
    with pytest.raises(rl_runner.BadInput, match=r"critics are for env.critic_sees=\[observation\]"):
        rl_runner.train([*WALK, "env.critic_sees=[desired_goal]", f"init.from={source}"])


def test_quicks_critics_come_with_their_unit_and_are_refused_in_another(here):
    sizes = [*WALK, "algo.embedding=4", "env.count=1", "env.normalize_obs=true"]
    source = rl_runner.train([*sizes, "algo=quick", "out=source"])
    warm_start(agent := drive([*sizes, "algo=quick"], 0), compose(*sizes, "algo=quick", f"init.from={source}"))
    theirs = drive([*sizes, "algo=quick"], 100).algorithm
    assert (agent.algorithm.unit, agent.algorithm.reward_weight) == (theirs.unit, theirs.reward_weight) != (1, 0)
    for other in (["algo=td7"], ["algo=quick", "algo.value_unit=2"]):
        with pytest.raises(rl_runner.BadInput, match="in another unit"):
            rl_runner.train([*sizes, *other, f"init.from={source}"])


def test_her_takes_replay_without_infos_only_if_its_reward_reads_none(here):
    def further(*task):
        source = rl_runner.train([*TINY, *task, "total_steps=10"])
        return rl_runner.train([*TINY, *task, "total_steps=0", "buffer=her", f"init.from={source}", "init.buffer=true"])

    assert further("env=BitFlip-v0", "algo=dqn").exists()
    with pytest.raises(rl_runner.BadInput, match=r"kept no info\. Drop init\.buffer"):
        further("env=toys:Walk-v0")


def test_replay_comes_without_the_sources_demonstrations_and_is_refused_if_it_is_only_those(here):
    demos = f"demos.path={walk_demonstrations(here, discrete=False)}"

    def further(source, *more):
        overrides = [*WALK, "algo=td3", "init.buffer=true", f"init.from={source}", *more]
        return warm_start(drive(overrides, 0), compose(*overrides))

    online, offline = (rl_runner.train([*WALK, "algo=td3", demos, f"algo.offline_steps={n}"]) for n in (0, "all"))
    assert further(online).endswith("the reward source, its demonstrations.")
    assert further(offline, demos).endswith("the reward source.")
    with pytest.raises(rl_runner.BadInput, match=r"only its dataset\. Name that as demos\.path"):
        further(offline)


def test_critics_come_along_optimisers_do_not_and_replay_only_if_asked(here):
    overrides = [*SAC, "buffer=her", "buffer.capacity=41", "env.count=2"]
    source = rl_runner.train(overrides)
    theirs = drive(overrides, 100)
    for rows in (0, 40):
        overrides += [f"init.from={source}", f"init.buffer={rows > 0}"]
        warm_start(agent := drive(overrides, 0), compose(*overrides))
        for name in ("critics", "critics_target"):
            assert plain(getattr(agent.algorithm, name).state_dict()) == plain(
                getattr(theirs.algorithm, name).state_dict()
            )
        assert torch.equal(agent.algorithm.log_temperature, theirs.algorithm.log_temperature)
        assert (agent.algorithm.critic_optimizer.state_dict()["steps"], len(agent.buffer)) == (0, rows)
    for serial, (ours, expected) in enumerate(
        zip(agent.buffer.stored_steps(0, 40), theirs.buffer.stored_steps(60, 100), strict=True)
    ):
        assert str(ours) == str((*expected[:5], expected[5] or serial >= 38, expected[6]))


def test_a_cloned_policy_starts_td3_and_its_target(here):
    source = rl_runner.train([*WALK, "algo=bc", f"demos.path={walk_demonstrations(here, False)}"])
    overrides = [*WALK, "algo=td3", "env.normalize_obs=dataset", f"init.from={source}"]
    summary = warm_start(agent := drive(overrides, 0), compose(*overrides))
    assert "Starting anew: critics." in summary
    assert plain(agent.algorithm.actor_target.state_dict()) == plain(rl_runner.load_policy(source).module.state_dict())


def test_the_source_is_part_of_the_experiment_but_not_needed_again(here, stop_at):
    source = rl_runner.train([*SAC, "out=source", "total_steps=40"])
    overrides = [*SAC, f"init.from={source}"]
    earlier = rl_runner.train(overrides)
    rl_runner.train([*SAC, "out=source", "total_steps=60"])
    unbroken = rl_runner.train([*overrides, "out=unbroken"])
    stop_at(overrides, lambda loop: loop.step == 1)
    shutil.rmtree(here / "source")
    resumed = rl_runner.train(overrides)
    assert resumed != earlier
    assert fingerprint(resumed) == fingerprint(unbroken)


def test_seed_in_the_path_pairs_two_sweeps(here):
    short = [*SAC, "total_steps=0"]
    sources = [rl_runner.train([*short, "out=source", f"seed={seed}"]) for seed in (0, 1)]
    paired = [
        rl_runner.train([*short, f"init.from={sources[0].parent}/seed_${{seed}}", f"seed={seed}"]) for seed in (0, 1)
    ]
    named = [rl_runner.train([*short, f"init.from={source}"]) for source in sources]
    assert paired[0].parent == paired[1].parent
    assert len({run.parent for run in (*paired, *named)}) == 3


def test_what_does_not_fit_is_refused(here):
    source = rl_runner.train([*SAC, "out=source", "total_steps=0"])
    for override, message in {
        "algo.hidden=[8,9]": r"of shape \(8, 8\) there and of shape \(9, 8\) here",
        "algo.critics=3": "absent there",
        "algo.activation=tanh": "weights are for algo.activation=relu",
        "env.normalize_obs=false": "env.normalize_obs=true",
        "env=Pendulum-v1": "this task has observations of shape",
        "init.from=nowhere": "no run at",
    }.items():
        with pytest.raises(rl_runner.BadInput, match=message):
            rl_runner.train([*SAC, f"init.from={source}", override])
    assert not (here / "outputs").exists()


def test_a_temperature_that_the_user_chose_is_kept(here):
    overrides = [*SAC, f"init.from={rl_runner.train([*SAC, 'total_steps=0'])}", "algo.temperature=0.25"]
    warm_start(agent := drive(overrides, 0), compose(*overrides))
    assert agent.algorithm.log_temperature.exp().item() == pytest.approx(0.25)


def test_ppo_goes_on_with_fewer_environments(here):
    source = rl_runner.train([*WALK, "algo=ppo", *PPO, "env.count=2", "total_steps=24"])
    assert logged(rl_runner.train([*WALK, "algo=ppo", *PPO, f"init.from={source}", "total_steps=40"]), "approx_kl")


@pytest.mark.second_tier
def test_a_policy_taken_over_acts_as_it_did_or_is_refused(here):
    task = [*WALK, "algo.activation=relu", "env.normalize_obs=dataset"]
    clone = rl_runner.train([*task, "algo=bc", "algo.lr=0.03", f"demos.path={walk_demonstrations(here, False)}"])
    ppo = [*task, "algo=ppo", *PPO, f"init.from={clone}", "total_steps=0"]
    with pytest.raises(rl_runner.BadInput, match=r"would act otherwise\. Set algo\.actor_output=tanh"):
        rl_runner.train(ppo)
    assert returns(rl_runner.train([*ppo, "algo.actor_output=tanh"]))[0] == returns(clone)[100]

    task = [*WALK, "algo.activation=relu", "env.normalize_obs=true"]
    source = rl_runner.train([*task, "algo=ppo", *PPO, "algo.lr=0.03"])
    td3 = [*task, "algo=td3", f"init.from={source}", "total_steps=0"]
    with pytest.raises(rl_runner.BadInput, match=r"Set algo\.actor_output=clip"):
        rl_runner.train(td3)
    assert returns(rl_runner.train([*td3, "algo.actor_output=clip"]))[0] == returns(source)[100]


@pytest.mark.parametrize(("given", "first"), [([], -1), (["algo.log_std=0"], 0), (["algo.log_std=-3"], -3)])
@pytest.mark.parametrize("actions", ["greedy", "sampled"])
def test_a_deviation_that_the_command_sets_is_obeyed(here, actions, given, first):
    ppo = [*WALK, "algo=ppo", *PPO, "total_steps=0", f"eval.actions={actions}"]
    run = rl_runner.train([*ppo, f"init.from={rl_runner.train([*ppo, 'algo.log_std=-1'])}", *given])
    assert fingerprint(run)["algorithm"][1]["log_std"][1] == plain(torch.tensor([float(first)]))


@pytest.mark.parametrize(("theirs", "ours"), [("greedy", "sampled"), ("sampled", "greedy")])
def test_ppo_goes_on_however_it_was_evaluated(here, theirs, ours):
    ppo = [*WALK, "algo=ppo", *PPO, "total_steps=0"]
    source = rl_runner.train([*ppo, "algo.log_std=-1", f"eval.actions={theirs}"])
    run = rl_runner.train([*ppo, f"init.from={source}", f"eval.actions={ours}", "seed=1"])
    before, after = (fingerprint(one)["algorithm"][1] for one in (source, run))
    assert after["log_std"] == before["log_std"]
    assert after["policy"][1]["net.layers.0.weight"] == before["policy"][1]["net.layers.0.weight"]


def test_a_clone_with_mixed_actions_starts_ppo(here):
    task = ["env=rigs:Rig", *TINY, "algo.activation=relu", "env.normalize_obs=dataset", "total_steps=0"]
    demos = record_demonstrations(here / "rig.npz", ["env=rigs:Rig"], lambda obs: Rig().expert(int(obs[0] > 0)), 4)
    clone = rl_runner.train([*task, "algo=bc", f"demos.path={demos}"])
    run = rl_runner.train([*task, "algo=ppo", *PPO, "algo.actor_output=tanh", f"init.from={clone}", "seed=1"])
    before, after = (fingerprint(one)["algorithm"][1]["policy"][1] for one in (clone, run))
    assert before.items() < after.items()


def test_a_rollout_enters_replay_with_the_actions_that_were_executed(here):
    task = [*WALK, "algo.activation=relu", "algo.actor_output=clip", "env.normalize_obs=true"]
    source = rl_runner.train([*task, "algo=ppo", *PPO, "algo.log_std=1", "total_steps=24"])
    td3 = [*task, "algo=td3", f"init.from={source}", "init.buffer=true"]
    warm_start(agent := drive(td3, 0), compose(*td3))
    assert max(abs(step[1].item()) for step in agent.buffer.stored_steps(0, 24)) == 1


def test_a_simulators_rollout_is_refused_as_replay(here):
    task = ["env=envs.simulators:Clocks", *TINY, "env.count=2", "env.normalize_obs=true", "algo.activation=relu"]
    source = rl_runner.train([*task, "algo=ppo", *PPO, "total_steps=24"])
    with pytest.raises(rl_runner.BadInput, match=r"only reset a lane\. Drop init\.buffer"):
        rl_runner.train([*task, "algo=td3", "algo.actor_output=clip", f"init.from={source}", "init.buffer=true"])


def test_a_run_is_not_set_aside_for_a_start_whose_source_is_gone(here):
    task = [*WALK, "algo=sac", "total_steps=0"]
    source = rl_runner.train([*task, "out=source"])
    run = rl_runner.train([*task, f"init.from={source}"])
    shutil.rmtree(source / "checkpoint")
    with pytest.raises(rl_runner.BadInput, match="no longer holds"):
        rl_runner.train(["--config-dir", str(run), "resume=false"])
    assert [path.name for path in run.parent.glob("seed_*")] == ["seed_0"] and returns(run)


def test_paired_seeds_that_get_less_than_the_others_are_another_experiment(here):
    task = [*WALK, "algo=sac", "total_steps=0"]
    sources = [rl_runner.train([*task, "out=source", f"seed={seed}"]) for seed in range(3)]
    shutil.rmtree(sources[2] / "checkpoint")
    paired = f"init.from={sources[0].parent}/seed_${{seed}}"
    first, second, third = (rl_runner.train([*task, paired, f"seed={seed}"]).parent for seed in range(3))
    assert first == second != third
