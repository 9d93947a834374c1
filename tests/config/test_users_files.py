"""YAML and commands as people type them, Hydra's users among them."""

import pytest
import yaml

import rl_runner
from rl_runner import BadInput
from rl_runner.config.compose import Composer
from rl_runner.ground.files import read_text

TRAIN = ["-m", "env=Pendulum-v1", "--dry-run"]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(content)


def compose(folder, files, *overrides):
    write(folder, files)
    return Composer([folder]).compose(list(overrides)).config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text", ["é", "# ±\r\n\0\0", "name: aÉb", "name: “x” € Größe\n", "a\n" * 50_000 + "µ"], ids=len
)
def test_short_and_long_files_open_to_the_same_text(tmp_path, text, encoding):
    (tmp_path / "f").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "f") == text


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(16))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("total_steps: 250.000", "total_steps in .*e.yaml has 250.000, which could be 250 or 250_000"),
        ("env: {max_episode_steps: 1.000}", "could be 1 or 1_000"),
        ("algo: {hidden: [1.000, 64]}", "could be 1 or 1_000"),
        ("seed: 1\nalgo: {hidden: [2,048, 64]}", "line 2: 2,048 would be read as two numbers"),
        ("algo: {hidden: [1,536, 64]}", "1,536 would be"),
        ("env: {kwargs: {size: 10,000}}", "10,000 would be"),
        ("algo.tau: 0.1\nalgo: {tau: 0.2}", "line 2: 'algo.tau' is given twice"),
        ("algo: {exploration.end: 0, exploration: {end: 1}}", "'algo.exploration.end' is given twice"),
        ("name: " + "[" * 100_000, "more than 32 levels"),
        (".".join("a" * 200) + ": 1", "more than 32 levels"),
        ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40)), "more than 32 levels"),
        (BOMB, "limit of 10,000 values"),
        ("name: &a [*a]", "lies inside what it stands for"),
        ("out: ${now:%H}", r"\$\(date"),
    ],
    ids=lambda value: value[:20],
)
def test_ambiguous_or_outsized_yaml_is_refused(here, content, message):
    (here / "experiment").mkdir()
    (here / "experiment/e.yaml").write_text(content)
    with pytest.raises(BadInput, match=message):
        rl_runner.train(["--config-dir", ".", "+experiment=e", "--cfg"])


def test_what_only_resembles_those_mistakes_is_read(tmp_path):
    text = (
        "algo.gamma: 1.000\nalgo: {hidden: &h [64,128], actor_hidden: *h}\n"
        "env:\n  kwargs:\n    a: &a {g: 10.000, on: on, no: '1,024'}\n    b: {<<: *a, g: 2}\n    c:\n"
    )
    config = compose(tmp_path, {"experiment/e.yaml": text}, "+experiment=e")
    assert (config["algo"]["gamma"], config["algo"]["actor_hidden"]) == (1, [64, 128])
    shared = {"on": True, "no": "1,024"}
    assert config["env"]["kwargs"] == {"a": {"g": 10, **shared}, "b": {"g": 2, **shared}, "c": None}


def test_a_section_without_lines_sets_nothing(tmp_path):
    files = {
        "experiment/e.yaml": "eval.every: 7\neval:\nalgo:\n  # lr: 1\nenv:\n  kwargs:\n  wrappers:\nhydra:\n",
        "algo/td3.yaml": "exploration:\n  # start: 1\n",
        "tuned/t.yaml": "match: {algo: td3, env: '*'}\nbuffer:\n  uniform:\n",
    }
    assert compose(tmp_path, files, "+experiment=e") == Composer().compose(["eval.every=7"]).config


@pytest.mark.parametrize(("algo", "entry"), [("sac", "sac"), ("sac", "/algo: sac"), ("dac", "dac")])
def test_a_file_extends_the_packaged_one_of_its_own_name(tmp_path, algo, entry):
    overrides = [f"algo={algo}", "demos.path=x"]
    config = compose(tmp_path, {f"algo/{algo}.yaml": f"defaults:\n- {entry}\ntau: 0.5"}, *overrides)
    assert config == Composer().compose([*overrides, "algo.tau=0.5"]).config


@pytest.mark.parametrize("algo", ["lab/sac", "lab/wide", "lab/beside", "lab/by_path", "outside"])
def test_a_file_in_a_subfolder_has_the_same_parent_however_it_is_reached(tmp_path, algo):
    parents = {"lab/sac": "sac", "lab/wide": "tqc", "lab/beside": "wide", "lab/by_path": "lab/wide"}
    files = {f"algo/{name}.yaml": f"defaults: [{parent}]\ntau: 0.5" for name, parent in parents.items()}
    write(tmp_path, files | {"algo/outside.yaml": "defaults: [lab/beside]"})
    config = Composer([tmp_path]).compose([f"algo={algo}"]).config["algo"]
    assert (config["class"], config["tau"]) == ("sac" if algo == "lab/sac" else "tqc", 0.5)


def test_files_that_extend_each_other_are_refused(tmp_path):
    with pytest.raises(BadInput, match="in a circle"):
        compose(tmp_path, {"algo/a.yaml": "defaults: [b]", "algo/b.yaml": "defaults: [a]"}, "algo=a")


def test_capitals_and_linked_folders_are_read(tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/algo").symlink_to(tmp_path / "shared")
    (tmp_path / "shared").mkdir()
    assert compose(tmp_path / "conf", {"algo/sac.YAML": "tau: 0.5"}, "algo=sac")["algo"]["tau"] == 0.5


@pytest.mark.parametrize(
    ("name", "right"),
    [
        *((name, "algo/sac") for name in ("algo/sac.yaml.txt", "algo/sac", "algos/sac.yaml", "algorithms/sac.yml")),
        ("envs/Hopper-v4.yaml", "env/hopper-v4"),
        ("config.yaml.txt", "config"),
        ("tuned/t.txt", "tuned/t"),
    ],
)
def test_a_misnamed_file_is_refused_with_its_right_name(tmp_path, name, right):
    with pytest.raises(BadInput, match=f"{name} is not read.* {tmp_path}/{right}.yaml"):
        compose(tmp_path, {name: "tau: 0.5"}, "algo=sac")


def test_other_unread_files_stop_nothing(here, capsys):
    names = ["algo/td3.yaml.bak", "algos/sac.yaml", "old/algo/td3.yaml", "README.txt", "tuned/README.txt"]
    compose(here, dict.fromkeys(names, "tau: 0.5"))
    rl_runner.train(["--config-dir", ".", "--cfg"])
    printed = capsys.readouterr()
    assert yaml.safe_load(printed.out)["algo"]["tau"] == 0.005
    assert printed.err == "warning: old/algo/td3.yaml is not read. To use it, rename it to algo/td3.yaml.\n"


@pytest.mark.parametrize(
    ("arguments", "algos"),
    [
        ("-c job", ["td3"]),
        ("--cfg=job --resolve", ["td3"]),
        ("--cfg all", ["td3"]),
        ("-m algo=glob(td*,exclude=td3_bc) -c", ["td3", "td7", "td7_small"]),
        ("-m algo=glob(td*,exclude=td3*) env=glob(Hopper*) -c", ["td7", "td7", "td7_small", "td7_small"]),
    ],
)
def test_hydras_habits_that_work(here, capsys, arguments, algos):
    rl_runner.train(arguments.split())
    assert [config["algo"]["name"] for config in yaml.safe_load_all(capsys.readouterr().out)] == algos


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--info", "--cfg prints"),
        ("--resolve", "goes with --cfg"),
        ("algo=glob(z*)", "matches nothing"),
        ("algo=[sac,td3]", "-m algo=A,B without brackets"),
        ("seed=glob(*)", "only on a group"),
        ("total_steps=100.000", "could be 100 or 100_000"),
        ("algo.hidden=[1,024]", "two numbers"),
        ("algo.hidden=" + "[" * 500, "more than 32 levels"),
        ("seed=shuffle(range(1000000000000))", "limit is 10,000"),
        ("seed=range(200) algo.batch_size=range(1,100)", "19,800 jobs"),
        ("seed=range(0,5,0)", "step of 0"),
        ("seed=0,1 algo.gamma=0.9,1.9", "2 of 4 jobs: seed=0 algo.gamma=1.9; seed=1 algo.gamma=1.9$"),
        ("algo=td3,dqn", "needs discrete actions.*\n.*1 of 2 jobs: algo=dqn$"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_of_a_sweep(here, arguments, message):
    with pytest.raises(BadInput, match=message):
        rl_runner.train([*TRAIN, *arguments.split()])
    assert not list(here.iterdir())


def test_a_config_without_a_network_says_which_line_to_add(tmp_path):
    files = {"config.yaml": "defaults: [env: Hopper-v4, buffer: uniform, reward: env, device: auto, algo: td3]"}
    assert compose(tmp_path, files) == Composer().compose([]).config
    with pytest.raises(BadInput, match=r"config.yaml has no network.*`- network: auto`"):
        compose(tmp_path, files, "network=residual")


LISTS = {
    "experiment/sac.yaml": "defaults: [override /algo: sac]\nseed: 1",
    "experiment/old/run.yaml": "defaults: [_self_, sac, override /algo: ddpg, optional /extra: absent]\nseed: 2",
    "extra/td3-Hopper-v4.yaml": "seed: 3",
    "paper.yaml": "defaults: [config, override algo: tqc]",
    "usual.yaml": "defaults: [config, experiment: sac]",
    "paired.yaml": "defaults:\n- optional extra: ${algo}-${env}\n- config",
}


@pytest.mark.parametrize(
    ("primary", "arguments", "expected"),
    [
        ("config", "experiment=old/run", ("ddpg", 1)),
        ("paper", "", ("tqc", 0)),
        ("paper", "experiment=sac", ("sac", 1)),
        ("paper", "experiment=sac algo=td7", ("td7", 1)),
        ("usual", "", ("sac", 1)),
        ("usual", "experiment=old/run", ("ddpg", 1)),
        ("usual", "experiment=null", ("td3", 0)),
        ("paired", "", ("td3", 3)),
        ("paired", "algo=sac", ("sac", 0)),
    ],
)
def test_the_strongest_choice_of_a_group_holds(tmp_path, primary, arguments, expected):
    write(tmp_path, LISTS)
    config = Composer([tmp_path], primary).compose([*arguments.split(), "tuned=none"]).config
    assert (config["algo"]["name"], config["seed"]) == expected


@pytest.mark.parametrize(
    ("name", "entry", "message"),
    [
        ("experiment/e", "/env@eval.envs.ant: Ant-v4", "cannot move a file's keys to eval.envs.ant"),
        ("experiment/e", "/algo: sac", "override algo: sac"),
        ("experiment/e", "[sac]", "Unsupported type in defaults"),
        ("env/Hopper-v4", "override /algo: sac", "Could not override 'algo'"),
    ],
)
def test_an_entry_of_defaults_that_cannot_be_obeyed(tmp_path, name, entry, message):
    with pytest.raises(BadInput, match=message):
        compose(tmp_path, {"experiment/e.yaml": "", f"{name}.yaml": f"defaults: [{entry}]"}, "experiment=e")


def test_a_list_of_experiments_applies_them_all(tmp_path):
    config = compose(tmp_path, {"experiment/a.yaml": "seed: 4", "experiment/b.yaml": "name: b"}, "+experiment=[a,b]")
    assert (config["seed"], config["name"]) == (4, "b")
