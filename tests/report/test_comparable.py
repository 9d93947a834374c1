"""What changes the task, its scoring or the user's code is never pooled, scaled or ranked with the rest."""

import sys

import pytest

import rl_runner
from rl_runner.errors import BadInput

STICKY = {"env.atari": "sticky", "env.action_repeat": 4, "eval.epsilon": 0.001}
MINE = {"algo.class": "mine:Mine"}


def grouped(results, baselines=()):
    return [(s.env, s.experiment, [run.seed for run in s.runs]) for s in results.series(baselines)]


@pytest.mark.parametrize(
    ("key", "value", "label"),
    [
        ("env.atari", "100k", "env.atari=100k"),
        ("env.kwargs", {"repeat_action_probability": 0}, "repeat_action_probability=0"),
        ("env.max_episode_steps", 50, "env.max_episode_steps=50"),
        ("env.wrappers", ["SparseReward"], "env.wrappers=[SparseReward]"),
        ("env.action_repeat", 2, "env.action_repeat=2"),
        ("env.action_bounds", [-1, 1], "env.action_bounds=[-1,1]"),
        ("env.pixels", True, "env.pixels=true"),
        ("eval.epsilon", 0.05, "eval.epsilon=0.05"),
        ("eval.max_steps", 5, "eval.max_steps=5"),
    ],
)
def test_settings_that_make_another_task(results, key, value, label):
    for env in ("A-v0", "B-v0"):
        results.run("td3", [0, 1], env=env)
        results.run("sac", [0, 9, 99], env=env, settings={key: value})
    report = results.report()
    assert [row[:5] for row in report.tables[0].records[:2]] == [
        ("A-v0", "td3", 1, 100, 1),
        (f"A-v0 {label}", "sac", 1, 200, 99),
    ]
    assert report.across is None


def test_the_rule_of_success_makes_another_task_only_for_successes(results, command):
    for folder, rule in (("td3", "last"), ("sac", "any")):
        results.run(folder, [1], settings={"eval.success": rule}, success=[1])
    assert command().summary.env.nunique() == 1
    assert command("--metric", "success").summary.env.nunique() == 2


def test_a_protocol_is_named_without_what_it_brings_along(results, tmp_path):
    results.run("dqn", [1], env="ALE/Pong-v5", settings=STICKY)
    (tmp_path / "b.csv").write_text("experiment,env,seed,step,return_mean\ntheirs,ALE/Pong-v5,0,0,5\n")
    assert {series.panel for series in results.series([tmp_path / "b.csv"])} == {"ALE/Pong-v5"}
    results.run("der", [1], env="ALE/Pong-v5", settings=STICKY | {"env.atari": "100k", "eval.epsilon": 0.01})
    assert grouped(results, [tmp_path / "b.csv"]) == [
        ("ALE/Pong-v5", "theirs", [0]),
        ("ALE/Pong-v5 env.atari=100k", "der", [0]),
        ("ALE/Pong-v5 env.atari=sticky", "dqn", [0]),
    ]


@pytest.mark.parametrize("env", ["Hopper-v4", "Hopper-v1"])
def test_a_published_curve_is_not_on_a_task_with_rules_of_our_own(results, tmp_path, env):
    results.run("td3", [1], settings={"env.max_episode_steps": 50})
    (tmp_path / "b.csv").write_text(f"experiment,env,seed,step,return_mean\ntheirs,{env},0,0,5\n")
    assert [s.panel for s in results.series([tmp_path / "b.csv"])] == [env, "Hopper-v4 env.max_episode_steps=50"]


def test_training_wrappers_make_another_task_only_for_training_returns(results, command):
    for folder, wrappers in (("td3", []), ("sac", ["SparseReward"])):
        run = results.run(folder, [1, 2], settings={"env.train_wrappers": wrappers})
        run.train_file.write_text("step,name,value\n100,episode_return,1\n")
    assert command().summary.env.nunique() == 1
    assert command("--metric", "episode_return").summary.env.nunique() == 2


def test_so_published_curves_and_references_do_not_hold_for_them(results, command, here):
    run = results.run("sac", [1, 2], settings={"env.train_wrappers": ["SparseReward"]})
    run.train_file.write_text("step,name,value\n100,episode_return,1\n")
    (here / "monitor.csv").write_text('#{"t_start": 1, "env_id": "Hopper-v4"}\nr,l,t\n10,100,1\n')
    assert command("--metric", "episode_return", "--baseline", "monitor.csv").summary.env.nunique() == 2
    with pytest.raises(BadInput, match=r"no reference.*env\.train_wrappers"):
        command("--metric", "episode_return", "--normalize", "d4rl")


def test_a_reference_holds_for_one_set_of_rules(results, command, here):
    results.run("td3", [50])
    results.run("sac", [5], settings={"env.max_episode_steps": 50})
    (here / "mine.csv").write_text("env,random,expert\nHopper,0,100\n")
    for source, chosen in (("mine.csv", "*"), ("d4rl", "sac")):
        with pytest.raises(BadInput, match=r"no reference for Hopper-v4 env\.max_episode_steps=50"):
            command("--normalize", source, "--experiment", chosen)
    (here / "mine.csv").write_text("env,random,expert\nHopper,0,100\nHopper-v4 env.max_episode_steps=50,0,20\n")
    assert command("--normalize", "mine.csv").seeds.score.tolist() == [0.5, 0.25]


def test_a_style_may_join_two_tasks(results, command, here):
    results.run("td3", [1])
    results.run("sac", [2], settings={"env.wrappers": ["Mine"]})
    (here / "style.yaml").write_text('tasks: {"Hopper-v4 env.wrappers=[Mine]": Hopper-v4}')
    assert len(command("--style", "style.yaml").figures["curves"].axes) == 1


def test_seeds_from_before_a_default_changed_stay_apart_and_settled_keys_are_named_only_where_needed(results):
    results.run("ppo", [1], seed=0)
    results.run("ppo-a", [1], seed=1, settings={"eval.actions": "sampled"})
    assert results.labels() == ["ppo", "ppo eval.actions=sampled"]
    for stack, fields in ((2, []), (3, ["obs"])):
        results.run(f"ppo-{stack}", [1], env="Z-v0", settings={"env.frame_stack": stack, "env.standardize": fields})
    assert results.labels()[2:] == ["ppo env.frame_stack=2", "ppo env.frame_stack=3"]


@pytest.mark.parametrize(
    "key",
    [
        *("env.standardize", "env.own_startup", "env.mission", "env.channels", "env.vector", "env.action_mask"),
        *("env.actor_sees", "env.critic_sees", "eval.actions"),
    ],
)
def test_a_key_that_the_task_settles_is_left_out_of_a_label_that_does_not_need_it(results, key):
    for stack in (2, 3):
        results.run(f"ppo-{stack}", [1], settings={"env.frame_stack": stack, key: f"for {stack}"})
    assert results.labels() == ["ppo env.frame_stack=2", "ppo env.frame_stack=3"]


def test_what_each_task_settled_does_not_split_an_experiment(results):
    results.run("ppo", [1], env="A-v0", settings={"algo.log_std": 0.0, "eval.actions": "sampled"})
    results.run("ppo", [1], env="B-v0", settings={"algo.log_std": None, "env.own_startup": True, "demos.ends": "x"})
    assert results.labels() == ["ppo", "ppo"]


def test_a_limit_that_cut_no_episode_makes_no_other_task(results):
    for folder, limit in (("td3", 10_000), ("sac", 50_000)):
        results.run(folder, [1], settings={"eval.max_steps": limit, "eval.cut": "refused"})
    assert list(results.report().panels) == ["Hopper-v4"]


@pytest.mark.parametrize(
    "records",
    [
        [{"sources": {"the module mine": digest, "the module x": "x"}} for digest in "aab"],
        [{"code": {"algorithm": digest, "loop": "x"}} for digest in "aab"],
        [{"code": {"algorithm": "a"}, "earlier_code": earlier} for earlier in ([], [], [{"algorithm": "b"}])],
    ],
    ids=["sources", "older records", "older records, resumed"],
)
def test_an_edit_makes_another_experiment(results, records):
    for seed, record in enumerate(records):
        results.run("mine", [1], seed, settings=MINE, **record)
    results.run("mine", [1], env="Z-v0", settings=MINE, **records[0])
    labels = {(env, *seeds): label for env, label, seeds in grouped(results)}
    assert labels["Hopper-v4", 0, 1] == labels["Z-v0", 0] != labels["Hopper-v4", 2]
    assert all(label.startswith("mine code=") for label in labels.values())


def test_an_upgrade_between_older_records_is_no_edit(results):
    first, second = ({part: part + release for part in ("algorithm", "environment", "loop")} for release in "12")
    for seed, (code, earlier) in enumerate([(first, []), (second, []), (second, [first])]):
        results.run("mine", [1], seed, env="robots:Arm", settings=MINE, code=code, earlier_code=earlier)
    assert grouped(results) == [("robots:Arm", "mine", [0, 1, 2])]


@pytest.mark.parametrize("source", ["the module robots", "the module its_rewards", "the file arm.xml"])
def test_an_edit_to_the_environment_makes_another_task(results, source):
    for folder, seed, digest in (("td3", 0, "a"), ("td3", 1, "b"), ("sac", 0, "b")):
        settings = {"env.kwargs": {"model": "arm.xml"}}
        results.run(folder, [1], seed, env="robots:Arm", settings=settings, sources={source: digest})
    panels = [[(s.experiment, s.runs[0].seed) for s in panel] for panel in results.report().panels.values()]
    assert sorted(panels) == [[("sac", 0), ("td3", 1)], [("td3", 0)]]


def test_an_upgrade_a_written_file_and_a_waiting_seed_are_no_edits(results):
    for seed in (0, 1):
        sources = {f"the module rl_runner.nn (rlrun 0.{seed})": str(seed), "the file out.log": str(seed)}
        results.run("mine", [1], seed, settings=MINE, sources=sources, written=["the file out.log"] * seed)
    results.run("mine", None, 2, settings=MINE)
    assert grouped(results) == [("Hopper-v4", "mine", [0, 1, 2])]


def test_real_runs_before_and_after_an_edit(here):
    wrapper = "import gymnasium\nclass Scaled(gymnasium.RewardWrapper):\n    def reward(self, r):\n        return r * "
    command = ["env=Pendulum-v1", "total_steps=1", "eval.episodes=1", "env.train_wrappers=[edited_wrapper:Scaled]"]
    for seed, ending in enumerate(["2", "2  # twice", "3"]):
        (here / "edited_wrapper.py").write_text(wrapper + ending)
        sys.modules.pop("edited_wrapper", None)
        rl_runner.train([*command, f"seed={seed}", f"out=outputs/{seed}"])
    assert sorted(rl_runner.load_results().groupby("experiment").seed.unique().map(list)) == [[0, 1], [2]]
