import re
import shlex
from pathlib import Path

import pytest
from grid import ON_POLICY
from parts import compose, composer

from rl_runner import BadInput
from rl_runner.cli import init
from rl_runner.config.compatibility import check_combination
from rl_runner.config.compose import Composer, override_saved
from rl_runner.config.library import PACKAGED_CONF
from rl_runner.config.overrides import expand
from rl_runner.config.schema import RULES
from rl_runner.config.tree import flatten, merge, show
from rl_runner.config.yaml_files import dump, dump_saved
from rl_runner.preflight.check import Preflight


@pytest.fixture
def mine(tmp_path):
    """Composes with the user's files, given by name."""

    def compose_with(files, *overrides):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Composer([tmp_path]).compose(list(overrides))

    return compose_with


def test_defaults_and_followers():
    config = compose("algo.lr=1e-3", "algo.critic_lr=2e-3", "algo.warmup_steps=7")
    assert [config[part]["name"] for part in ("algo", "buffer", "reward", "device")] == [
        "td3",
        "uniform",
        "env",
        "auto",
    ]
    assert [config["algo"][key] for key in ("actor_lr", "critic_lr", "learning_starts")] == [1e-3, 2e-3, 7]


@pytest.mark.parametrize("text", ["1e6", "1_000_000", "1000000.0", "'1e6'"])
def test_steps_are_integers_however_written(text):
    assert repr(compose(f"total_steps={text}")["total_steps"]) == "1000000"


def test_kwargs_need_no_plus_and_can_be_removed():
    assert compose("env=BitFlip-v0", "env.kwargs.x=1", "+env.kwargs.y.z=a")["env"]["kwargs"] == {
        "n_bits": 15,
        "x": 1,
        "y": {"z": "a"},
    }
    assert compose("env=BitFlip-v0", "~env.kwargs.n_bits")["env"]["kwargs"] == {}
    assert compose("env.kwargs.t.a=1", "~env.kwargs.t", "env.kwargs.t={b:2}")["env"]["kwargs"] == {"t": {"b": 2}}


@pytest.mark.parametrize("override", ["check_goals=false", "count=4", "vector=copies", "parallel=true"])
def test_a_saved_policy_is_not_played_under_a_key_that_only_training_reads(override):
    with pytest.raises(BadInput, match=r"env\.\w+ would have no effect"):
        override_saved(compose(), [f"env.{override}"])


def test_a_saved_config_takes_interpolations_and_a_batchs_size():
    saved = compose("eval.at_once=batch", "env.kwargs.text='\\${seed}'")
    env = override_saved(saved, ["env.count=4", "env.kwargs.lanes=${env.count}"])["env"]
    assert (env["count"], env["kwargs"]) == (4, {"text": "${seed}", "lanes": 4})


def test_an_algorithm_picks_its_parts_and_the_users_choice_wins():
    assert compose("algo=dac", "demos.path=x")["reward"]["name"] == "adversarial"
    assert compose("algo=dac", "reward=env")["reward"] == {"class": "env", "name": "env"}
    assert compose("algo=td7")["buffer"]["prioritized"]
    assert not compose("buffer=uniform", "algo=td7")["buffer"]["prioritized"]


def test_sweeps_expand_with_text_kept_as_typed():
    jobs = expand(["seed=range(2)", "env=a/B-v0,m:C-v0", "algo.hidden=[1,2]", "name=x-${oc.select:a,b}", "out='p,q'"])
    assert [job[:2] for job in jobs] == [[f"seed={s}", f"env={e}"] for s in (0, 1) for e in ("a/B-v0", "m:C-v0")]
    assert jobs[0][2:] == ["algo.hidden=[1,2]", "name=x-${oc.select:a,b}", "out='p,q'"]


def test_precedence(mine):
    files = {
        "algo/td3.yaml": "tau: 0.1\ngamma: 0.1\ntarget_noise: 0.1\ntarget_noise_clip: 0.1",
        "tuned/t.yaml": "match: {algo: td3, env: Ant-*}\nalgo: {gamma: 0.2, target_noise: 0.2, target_noise_clip: 0.2}",
        "experiment/e.yaml": "# @package _global_\nalgo: {target_noise: 0.3, target_noise_clip: 0.3}",
    }
    result = mine(files, "env=Ant-v4", "algo.target_noise_clip=0.4", "+experiment=e")
    assert [result.config["algo"][key] for key in ("tau", "gamma", "target_noise", "target_noise_clip")] == [
        0.1,
        0.2,
        0.3,
        0.4,
    ]
    assert any(note.endswith("t.yaml sets algo.gamma=0.2 (was 0.1)") for note in result.notes)
    assert {key: entry["replaced"] for key, entry in result.tuned.items()} == {"algo.gamma": 0.1}
    assert mine(files, "env=Ant-v4", "tuned=none").config["algo"]["gamma"] == 0.1


def test_tuned_settings_match_the_algorithms_name_and_the_final_id(mine):
    files = {"algo/fancy.yaml": "defaults: [td3]\ntau: 0.5", "env/swing.yaml": "id: pendulum-v1"}
    for task in ("env=swing", "env.id=Pendulum-v1"):
        result = mine(files, "algo=fancy", task)
        assert (result.config["algo"]["warmup_steps"], result.config["algo"]["tau"], result.parts) == (
            1000,
            0.5,
            ["fancy"],
        )


def test_tuned_settings_of_a_part_apply_only_with_it(mine):
    files = {"tuned/t.yaml": "match: {algo: td3, env: Hopper-v4}\nalgo: {tau: 0.5}\nreward: {rnd: {scale: 7}}"}
    assert mine(files, "reward=rnd").config["reward"]["scale"] == 7
    assert (mine(files).config["algo"]["tau"], "scale" in mine(files).config["reward"]) == (0.5, False)


@pytest.mark.parametrize("named", ["", "name: bold"])
def test_a_parts_own_tuned_settings_beat_those_of_the_part_that_it_extends(mine, named):
    files = {
        "reward/bold.yaml": f"defaults: [rnd]\nscale: 3\nclip: 2\n{named}",
        "tuned/t.yaml": "match: {algo: td3, env: Hopper-v4}\nreward: {bold: {scale: 9}, rnd: {scale: 7, lr: 0.5}}",
        "tuned/u.yaml": "match: {algo: td3, env: Hopper-v4}\nreward: {rnd: {clip: 5}}",
    }
    reward = mine(files, "reward=bold").config["reward"]
    assert (reward["scale"], reward["lr"], reward["clip"]) == (9, 0.5, 2)


@pytest.mark.parametrize("named", [False, True])
def test_each_file_of_a_lineage_comes_after_its_parents_tuned_settings_and_before_its_own(mine, named):
    files = {
        "algo/child.yaml": "defaults: [sac]\nhidden: [8]\ntau: 0.1\nlr: 0.1\n" + "name: child" * named,
        "algo/grandchild.yaml": "defaults: [child]\ntau: 0.3\n" + "name: grandchild" * named,
        "tuned/t.yaml": "match: {algo: child, env: '*'}\nalgo: {tau: 0.2, lr: 0.2}",
    }
    for name, tau in ("child", 0.2), ("grandchild", 0.3):
        algo = mine(files, f"algo={name}", "env=Pendulum-v1").config["algo"]
        assert [algo[key] for key in ("hidden", "warmup_steps", "tau", "critic_lr")] == [[8], 1000, tau, 0.2]


@pytest.mark.parametrize(
    ("content", "overrides"),
    [
        ("defaults: [sac]\nclass: sac", "env=Pendulum-v1"),
        ("defaults: [sac]\nname: sac", "env=Pendulum-v1"),
        ("defaults: [ddpg]", "env=Pendulum-v1 algo.class=td3"),
        ("defaults: [rainbow]\nclass: c51", "env=CartPole-v1"),
    ],
)
def test_a_variant_keeps_its_keys_under_a_shipped_name_or_class(mine, content, overrides):
    algo = mine({"algo/wide.yaml": f"{content}\nhidden: [9]"}, "algo=wide", *overrides.split()).config["algo"]
    assert (algo["hidden"], algo["batch_size"]) == ([9], 128)


HOPEFUL = """
import numpy, rl_runner
class Hopeful(rl_runner.SAC):
    default_options = {"hope": 0.25, "hidden": (numpy.int64(8),)}
class Bolder(Hopeful):
    default_options = {"tau": 0.5}
"""


@pytest.mark.parametrize(
    ("overrides", "hope"),
    [
        ("algo=sac algo.class=hopeful:Bolder", 0.25),
        ("algo.hope=1 algo=sac algo.class=hopeful:Bolder", 1),
        ("algo=bare", 0.25),
        ("algo=set", 0.75),
        ("algo=extending", 0.75),
    ],
)
def test_a_class_brings_its_default_options_however_it_is_named(mine, tmp_path, monkeypatch, overrides, hope):
    monkeypatch.syspath_prepend(tmp_path)
    files = {
        "hopeful.py": HOPEFUL,
        "algo/bare.yaml": "defaults: [sac]\nclass: hopeful:Bolder",
        "algo/set.yaml": "defaults: [sac]\nclass: hopeful:Bolder\nhope: 0.75",
        "algo/extending.yaml": "defaults: [set]\nclass: hopeful:Bolder",
    }
    algo = mine(files, *overrides.split(), "env=Pendulum-v1").config["algo"]
    assert [algo[key] for key in ("hope", "hidden", "tau", "warmup_steps")] == [hope, [8], 0.5, 1000]


def test_a_stored_run_keeps_its_settings_when_its_class_has_other_defaults(mine, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    saved = compose("algo=sac")
    saved["algo"]["class"] = "hopeful:Bolder"
    assert mine({"hopeful.py": HOPEFUL, "config.yaml": dump(saved)}).config["algo"] == saved["algo"]


@pytest.mark.parametrize("algo", ["sac", "hopeful:Bolder"])
def test_a_stored_run_refuses_a_change_that_its_followers_would_miss(mine, tmp_path, monkeypatch, algo):
    monkeypatch.syspath_prepend(tmp_path)
    files = {"hopeful.py": HOPEFUL, "config.yaml": dump(merge(compose("algo=sac"), {"algo": {"class": algo}}))}
    with pytest.raises(BadInput, match="no longer follow") as refusal:
        mine(files, "algo.lr=0.5", "algo.critic_lr=0.25", "algo.warmup_steps=7")
    advice = shlex.split(str(refusal.value).partition("Add ")[2].partition(", or")[0])
    changed = mine(files, "algo.lr=0.5", "algo.critic_lr=0.25", "algo.warmup_steps=7", *advice).config["algo"]
    assert [changed[key] for key in ("actor_lr", "temperature_lr", "critic_lr", "learning_starts")] == [
        0.5,
        0.5,
        0.25,
        7,
    ]
    assert mine(files, "algo.lr=3e-4", "algo.gamma=0.5").config["algo"]["critic_lr"] == 1e-3


def test_another_seed_of_a_stored_run_does_not_start_from_the_first_seeds_source(mine):
    files = {"config.yaml": dump(compose("init.from=td3/seed_${seed}", "seed=3"))}
    with pytest.raises(BadInput, match=r"Add 'init.from=td3/seed_\${seed}'"):
        mine(files, "seed=1")
    assert mine(files, "seed=1", "init.from=td3/seed_${seed}").config["init"]["from"] == "td3/seed_1"
    unpaired = mine(files, "init.from=null").config
    assert mine({"config.yaml": dump(unpaired)}, "seed=1").config["init"]["from"] is None


def test_a_stored_run_refuses_a_group_without_sending_anyone_to_edit_it(mine):
    with pytest.raises(BadInput, match=r"is a run's config.*such as env\.id="):
        mine({"config.yaml": dump(compose("algo=sac"))}, "env=Ant-v4")


def test_what_a_users_tuned_file_sets_must_be_read_and_what_a_copy_sets_need_not(mine, tmp_path):
    init.run([str(tmp_path)])
    assert mine({}).watched == {}
    assert list(mine({"tuned/t.yaml": "match: {algo: td3, env: '*'}\nalgo: {tau: 0.5}"}).watched) == ["algo.tau"]


@pytest.mark.parametrize(("key", "value"), [("algo.target_noise", 0.3), ("env.kwargs.g", 15)])
def test_a_tuned_file_may_match_a_key_that_other_runs_lack(mine, key, value):
    files = {"tuned/t.yaml": f"match: {{algo: '*', env: '*', {key}: {value}}}\nalgo: {{gamma: 0.5}}"}
    assert [mine(files, one).config["algo"]["gamma"] for one in (f"{key}={value}", "algo=sac")] == [0.5, 0.99]


def test_a_shipped_tuned_file_is_matched_against_what_your_own_sets(mine):
    files = {"tuned/t.yaml": "match: {algo: c51, env: '*', algo.gamma: 0.99}\nalgo: {gamma: 0.999}"}
    task = ["algo=c51", "env=CartPole-v1"]
    assert mine(files, *task).config == compose(*task, "algo.gamma=0.999")
    assert mine(files, *task, "algo.gamma=0.99").config["algo"]["value_range"] == [0, 100]


@pytest.mark.parametrize(
    ("env", "change"),
    [
        ("CartPole-v1", "env.action_repeat=2"),
        ("CartPole-v1", "env.kwargs.sutton_barto_reward=true"),
        ("ALE/Pong-v5", "algo.reward_clip=null"),
        ("ALE/Pong-v5", "reward=rnd"),
        ("ALE/Pong-v5", "algo.reward_clip=5"),
        ("MinAtar/Breakout-v0", "algo.terminal_reward=-500"),
    ],
)
def test_a_shipped_range_of_values_is_not_kept_for_other_rewards(env, change):
    pytest.importorskip({"ALE": "ale_py", "Min": "minatar", "Car": "gymnasium"}[env[:3]])
    assert compose("algo=c51", f"env={env}")["algo"]["value_range"]
    assert compose("algo=c51", f"env={env}", change)["algo"]["value_range"] is None


def test_a_shipped_setting_that_belongs_to_another_goes_with_it():
    pytest.importorskip("minatar")
    task = ["algo=dqn", "env=MinAtar/Breakout-v0"]
    assert [compose(*task, *more)["algo"]["eps"] for more in ([], ["algo.optimizer=adam"])] == [0.01, 1e-8]


def test_a_maze_with_dense_rewards_gets_no_shift():
    pytest.importorskip("gymnasium_robotics")
    task = ["algo=rlpd", "env=AntMaze_UMaze-v5", "demos.path=maze.npz"]
    shifts = [compose(*task, f"env.kwargs.reward_type={kind}")["algo"]["reward_shift"] for kind in ("sparse", "dense")]
    assert shifts == [-1, 0]


@pytest.mark.parametrize("algo", ["dqn", "c51", "qr_dqn", "munchausen_dqn", "rainbow", "pqn"])
def test_under_the_100k_protocol_every_schedule_ends_within_the_run(algo):
    pytest.importorskip("ale_py")
    config = compose(f"algo={algo}", "env=ALE/Pong-v5", "env.atari=100k")
    assert config["algo"]["warmup_steps"] < config["algo"]["exploration"]["decay_steps"] <= 10_000
    assert not config["buffer"].get("prioritized") or config["buffer"]["beta_steps"] == config["total_steps"] == 100_000


@pytest.mark.second_tier
@pytest.mark.parametrize(("kind", "fields"), [("ram", ["observation"]), ("grayscale", [])])
def test_ppo_standardises_ataris_ram_and_not_its_frames(here, kind, fields):
    pytest.importorskip("ale_py")
    config = compose("algo=ppo", "env=ALE/Pong-v5", f"env.kwargs.obs_type={kind}", "env.count=1", "total_steps=0")
    Preflight().check(config)
    assert (config["env"]["standardize"], config["env"]["normalize_obs"]) == (fields, False)


def test_tuned_settings_never_defeat_a_users_learning_rate(mine):
    files = {"tuned/t.yaml": "match: {algo: td3, env: Hopper-v4}\nalgo: {lr: 0.5, actor_lr: 0.6}"}
    files |= {"experiment/e.yaml": "algo.lr: 1e-2", "algo/fancy.yaml": "defaults: [td3]\nlr: 1e-2"}
    assert mine(files).config["algo"]["actor_lr"] == 0.6
    for override in ("algo.lr=0.01", "experiment=e", "algo=fancy"):
        assert [mine(files, override).config["algo"][key] for key in ("actor_lr", "critic_lr")] == [0.01, 0.01]


def test_a_tuned_setting_yields_only_to_the_key_that_it_follows(mine):
    files = {"tuned/t.yaml": "match: {algo: td3, env: Hopper-v4}\nbuffer: {uniform: {demo_eps: 0.5}}"}
    assert [mine(files, f"{part}.eps=0.1").config["buffer"]["demo_eps"] for part in ("algo", "buffer")] == [0.5, 0.1]


@pytest.mark.parametrize(
    ("files", "overrides", "rates"),
    [
        ({}, "algo=sac", (3e-4, 1e-3, 1e-3)),
        ({}, "algo=sac env=toys:Walk-v0", (3e-4, 1e-3, 1e-3)),
        ({"algo/mine.yaml": "defaults: [sac]\nname: mine"}, "algo=mine", (3e-4, 1e-3, 1e-3)),
        ({}, "algo=sac_paper", (3e-4, 3e-4, 3e-4)),
        ({}, "algo=tqc", (3e-4, 3e-4, 3e-4)),
        ({}, "algo=sac algo.lr=3e-4", (3e-4, 3e-4, 3e-4)),
        ({"algo/sac.yaml": "lr: 1e-4"}, "algo=sac", (1e-4, 1e-4, 1e-4)),
        ({"algo/sac.yaml": "critic_lr: 5e-4"}, "algo=sac", (3e-4, 5e-4, 1e-3)),
        ({"tuned/t.yaml": "match: {algo: [sac], env: [Hopper-v4]}\nalgo: {lr: 1e-4}"}, "algo=sac", (1e-4, 1e-4, 1e-4)),
        (
            {"tuned/a.yaml": "match: {algo: sac, env: '*'}\nalgo: {lr: 1e-4, critic_lr: 1e-3}"},
            "algo=sac",
            (1e-4, 1e-3, 1e-4),
        ),
        (
            {"algo/sac.yaml": "lr: 1e-4", "tuned/a.yaml": "match: {algo: sac, env: '*'}\nalgo: {lr: 1e-3}"},
            "algo=sac env=Pendulum-v1",
            (1e-3, 1e-3, 1e-3),
        ),
    ],
)
@pytest.mark.parametrize("beside_a_copy", [False, True])
def test_sacs_faster_rates_apply_wherever_no_rate_was_chosen(mine, tmp_path, files, overrides, rates, beside_a_copy):
    if beside_a_copy:
        init.run([str(tmp_path)])
    algo = mine(files, *overrides.split()).config["algo"]
    assert (algo["actor_lr"], algo["critic_lr"], algo["temperature_lr"]) == rates


def test_a_copy_of_a_tuned_file_reaches_your_own_task_only_once_it_names_it(mine, tmp_path, monkeypatch):
    init.run([str(tmp_path)])
    monkeypatch.syspath_prepend(tmp_path)
    files = {"arcade.py": "import gymnasium\ngymnasium.register('MineNoFrameskip-v4', 'toys:Counter')"}
    assert mine(files, "env=arcade:MineNoFrameskip-v4").tuned == {}
    copy = (tmp_path / "tuned/pendulum.yaml").read_text().replace("Pendulum-v1", "'toys:Counter'")
    assert mine({"tuned/pendulum.yaml": copy}, "env=toys:Counter").config["algo"]["gamma"] == 0.98


def test_an_edit_that_a_preset_overrides_is_pointed_out(mine):
    notes = mine({"buffer/_common.yaml": "alpha: 0.9"}, "algo=td7").notes
    assert any("td7.yaml sets buffer.alpha=0.4 (was 0.9)" in note for note in notes)


def test_an_experiment_picks_groups_and_ids_without_files(mine):
    files = {
        "experiment/e.yml": "defaults:\n  - override /algo: SAC\n  - override /env: toys:toy/Walk-v0\n"
        "  - _self_\nname: 007"
    }
    config = mine(files, "+experiment=e").config
    assert (config["algo"]["name"], config["env"]["id"], config["name"]) == ("sac", "toys:toy/Walk-v0", "007")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_yaml_saved_on_windows(mine, encoding):
    text = "# @package _global_\r\n# café\r\ndefaults:\r\n  - td3\r\nalgo:\r\n  tau: 1e-2\r\nname: 1.10\r\n"
    config = mine({"algo/w.yaml": text.encode(encoding)}, "algo=w").config
    assert (config["algo"]["tau"], config["name"]) == (0.01, "1.10")


def test_no_break_spaces_count_as_spaces_except_inside_a_value(mine):
    text = "name:_a_b\nalgo:\n__tau:_0.01\n__hidden:\n__-_8\n".replace("_", "\xa0")
    config = mine({"experiment/e.yaml": text.encode()}, "+experiment=e").config
    assert (config["algo"]["tau"], config["algo"]["hidden"], config["name"]) == (0.01, [8], "a\xa0b")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("experiment/e.yaml", "algo:\n  lrr: 1", r"Unknown key algo.lrr in .*e.yaml. Did you mean algo.lr"),
        ("experiment/e.yaml", "algo:\n\tlr: 1", r"Broken YAML in .*e.yaml, line 2.*spaces, not tabs"),
        ("experiment/e.yaml", "```yaml\nseed: 1\n```", r"line 1.*Remove the ``` lines"),
        ("experiment/e.yaml", "seed: 1\nseed: 2", r"line 2: 'seed' is given twice"),
        ("experiment/e.yaml", "seed:1", r"space after each colon"),
        ("experiment/e.yaml", "algo: sac", r"override /algo: sac"),
        ("experiment/e.yaml", "algo: {gamma: 1.5}", r"algo.gamma must be a number from 0 to 1, but is 1.5 in .*e.yaml"),
        ("experiment/e.yaml", "name: ${nothing}", r"name: .*nothing"),
        ("algo/td3.yaml", "dueling: true", r"Unknown key algo.dueling .* not an option of the algo 'td3'"),
        ("algo/td3.yaml", "defaults: [td33]", r"Unknown algo 'td33'"),
        ("tuned/t.yaml", "algo: {tau: 1}", r"must say where it applies"),
        ("tuned/t.yaml", "match: {algo: [sac, tdd3], env: '*'}", r"t.yaml matches the algo 'tdd3'.* Write td3;"),
        ("tuned/t.yaml", "match: {algo: td3, env: [Hopper]}", r"matches the env 'hopper'.* Write Hopper-v4;"),
        ("tuned/t.yaml", "defaults: [other]\nmatch: {algo: td3, env: '*'}", r"t.yaml would have no effect"),
        ("algo/_common.yaml", "defaults: [override /buffer: her]", r"_common.yaml would have no effect"),
        ("tuned/t.yaml", "match: {algo: td3, env: '*', env.pixel: true}", r"t.yaml.*Did you mean env.pixels"),
        ("tuned/t.yaml", "match: {algo: td3, env: '*'}\nbuffer: {n_step: 3}", r"go under its name"),
    ],
)
def test_mistakes_in_files_name_the_file_and_the_cause(mine, name, content, message):
    with pytest.raises(BadInput, match=message):
        mine({"experiment/e.yaml": "", name: content}, "+experiment=e")


def test_an_untouched_copy_changes_nothing_and_init_keeps_edits(tmp_path):
    init.run([str(tmp_path)])
    for overrides in (["algo=dac", "demos.path=x"], ["algo=dqn", "env=CartPole-v1"], ["algo=td7", "env=Pendulum-v1"]):
        assert Composer([tmp_path]).compose(overrides).config == compose(*overrides)
    primary = tmp_path / "config.yaml"
    primary.write_text(primary.read_text().replace("seed: 0", "seed: 5").replace("algo: td3", "algo: ddpg"))
    init.run([str(tmp_path)])
    config = Composer([tmp_path]).compose([]).config
    assert (config["seed"], config["algo"]["name"]) == (5, "ddpg")
    assert Composer([tmp_path]).compose(["+experiment=example"]).config["algo"]["hidden"] == [64, 64]


def test_files_are_read_once_so_an_edit_cannot_split_a_sweep(tmp_path):
    (tmp_path / "config.yaml").write_text("seed: 1")
    frozen = Composer([tmp_path])
    frozen.compose([])
    (tmp_path / "config.yaml").write_text("seed: 2")
    assert frozen.compose(["algo=sac"]).config["seed"] == 1


AN_ID = {
    "*": "Hopper-v4",
    "ALE/*": "ALE/Pong-v5",
    "*NoFrameskip-v?": "PongNoFrameskip-v4",
    "MinAtar/*": "MinAtar/Breakout-v0",
}
AN_ID |= {
    f"dm_control/{domain}*": f"dm_control/{domain or 'walker-'}walk-v0" for domain in ("", "walker-", "humanoid-")
}
AN_ID |= {"*NoFrameskip-v4": "PongNoFrameskip-v4", "AdroitHand*Sparse-v?": "AdroitHandPenSparse-v1"}
AN_ID |= {"AntMaze_*[!e]-v?": "AntMaze_Medium-v5", "AntMaze_*[!s]e-v?": "AntMaze_UMaze-v5"}
AN_ID |= {"popgym-RepeatPrevious*": "popgym-RepeatPreviousEasy-v0", "*": "Hopper-v4"}
A_VALUE = {"env.wrappers": "[{class:Hide,entries:[1]}]"}


@pytest.mark.second_tier
def test_every_rule_has_a_key_and_every_tuned_file_applies():
    library, keys, used = composer().library, set(), set()
    for group in ("algo", "buffer", "reward", "network"):
        for name in library.options(group):
            rest = ["algo=ppo"] if name in (*ON_POLICY, "rollout", "gru", "lstm") else ["demos.path=x"]
            keys |= flatten(compose(*rest, f"{group}={name}")).keys()
    assert keys == RULES.keys()
    for name in library.options("tuned"):
        match = library.layers(f"tuned/{name}")[0].values["match"]
        firsts = {key: values[0] if isinstance(values, list) else values for key, values in match.items()}
        further = [f"{key}={A_VALUE.get(key, show(value))}" for key, value in firsts.items() if "." in key]
        for algo, env in (
            (algo.replace("*", "dqn"), AN_ID.get(env, env)) for algo in match["algo"] for env in match["env"]
        ):
            result = composer().compose(
                [f"algo={algo}", f"env={env}", *further, *["demos.path=x"] * (algo not in ON_POLICY)]
            )
            used |= {Path(entry["file"]).stem for entry in result.tuned.values()}
    assert used == set(library.options("tuned"))


def test_every_option_is_described_where_it_is_declared():
    for file in [
        PACKAGED_CONF / "config.yaml",
        *PACKAGED_CONF.glob("*/_common.yaml"),
        *PACKAGED_CONF.glob("[abr]*/*.yaml"),
    ]:
        preset = "@package" in file.read_text()
        for line in file.read_text().splitlines():
            if re.match(r"\s*\w+: \S", line) and not preset and not re.match(r"class|actions", line):
                assert "# " in line, f"{file.name}: {line}"


def test_only_a_stored_run_keeps_a_shift_that_its_reward_never_reads():
    overrides = ["algo=dac", "demos.path=expert.npz", "algo.reward_shift=1"]
    with pytest.raises(BadInput, match="reward_shift edits"):
        compose(*overrides)
    check_combination(merge(compose(*overrides[:2]), {"settled": True, "algo": {"reward_shift": 1.0}}))


@pytest.mark.parametrize("match", ["algo: [td7, td3b, tdd3*], env: '*'", "algo: td3, env: [Hopper-v5, 'Hopper-v[23]']"])
def test_a_tuned_file_for_a_similar_name_is_left_alone(mine, match):
    assert mine({"tuned/t.yaml": f"match: {{{match}}}\nalgo: {{tau: 0.5}}"}).config["algo"]["tau"] == 0.005


def test_a_key_that_was_edited_in_a_saved_config_is_watched_if_none_follows_it(mine):
    saved = Composer().compose(["algo.hidden=[8]"]).config
    assert mine({"config.yaml": dump(saved)}).watched == {}
    saved["algo"]["lr"] = 0.5
    assert mine({"config.yaml": dump(saved)}).watched == {"algo.lr": ["algo.lr"]}


def test_an_empty_file_of_an_algorithm_is_explained(mine):
    with pytest.raises(BadInput, match=r"names no class.*defaults: \[td3\]"):
        mine({"algo/new.yaml": ""}, "algo=new")


@pytest.mark.parametrize("files", [{}, {"run.json": '{"format": 1}'}], ids=["a copy", "in place"])
def test_an_edit_to_a_saved_config_is_refused_until_its_followers_have_values(mine, files):
    saved = dump_saved(compose("algo.lr=0.25", "algo.critic_lr=0.5"))
    assert mine(files | {"config.yaml": saved.replace(" gamma: 0.99", " gamma: 0.5")}).config["algo"]["gamma"] == 0.5
    edited = saved.replace(" lr: 0.25", " lr: 0.5")
    with pytest.raises(BadInput, match=r"no longer follow.*algo\.actor_lr=\${\.lr}"):
        mine({"config.yaml": edited})
    assert mine({}, "algo.actor_lr=${.lr}", "algo.critic_lr=0.5").config["algo"]["actor_lr"] == 0.5
    algo = mine({"config.yaml": edited.replace(" actor_lr: 0.25", " actor_lr: 0.75")}, "algo.critic_lr=1").config[
        "algo"
    ]
    assert [algo[key] for key in ("lr", "actor_lr", "critic_lr")] == [0.5, 0.75, 1]
    with pytest.raises(BadInput, match="learning_starts"):
        mine({"config.yaml": saved.replace(" warmup_steps: ", " warmup_steps: 1")})
