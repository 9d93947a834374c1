"""`train` with dicts, and with classes and functions that no module holds."""

import json
import subprocess
import sys
from http import HTTPMethod, HTTPStatus
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import yaml
from parts import setup_for
from support import PROCESS_ENV, rlrun

import rl_runner
from rl_runner import BadInput
from rl_runner.cli import eval as evaluate
from rl_runner.cli import report
from rl_runner.config.definitions import _migrated
from rl_runner.config.fingerprint import fingerprint

SMALL = {"algo": {"hidden": (8,), "batch_size": 8, "warmup_steps": 10}, "total_steps": 20, "eval.episodes": 1}
SMALL |= {"device": "cpu"}
CELL = """
import gymnasium, numpy as np
MADE = []
class Pays(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))
    def __init__(self, reward=None):
        MADE.append(1)
        self.reward = REWARD if reward is None else reward
    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros(1, np.float32), {}
    def step(self, action):
        self.t += 1
        return np.zeros(1, np.float32), self.reward, self.t == 10, False, {}
"""
VARIANT = """
import rl_runner
class Scaled(rl_runner.SAC):
    default_options = {"scale": 2.0}
    def actor_value(self, obs, action):
        return self.options.scale * super().actor_value(obs, action)
"""


@pytest.fixture
def cell(here, monkeypatch):
    """Runs source as a notebook would, and gives its namespace."""
    main = type(sys)("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)

    def run(source):
        exec(source, vars(main))
        return main

    yield run
    gymnasium.registry.pop("Pays-v0", None)


def config_of(run):
    return yaml.safe_load((run / "config.yaml").read_text())


def test_a_dict_gives_the_same_run_as_its_arguments(cell):
    odd = {"name": "007", "out": Path("a b,c's"), "algo.lr": np.float32(0.5), "algo.betas": np.array([0.5, 0.25])}
    run = rl_runner.train(SMALL | odd | {"env.kwargs": {"g": 5}, "-j": 1, "--dry-run": False}, env="Pendulum-v1")
    assert run == Path("a b,c's/Pendulum-v1/007/seed_0")
    config = config_of(run)
    assert [config["algo"][key] for key in ("lr", "betas", "hidden")] == [0.5, [0.5, 0.25], [8]]
    assert config["env"]["kwargs"] == {"g": 5}


@pytest.mark.parametrize("value", ["1", "true", "a, b=[c]", 'it\'s "x" \\', "", "試", None, [{"a": "1", "b": 1e-5}]])
def test_values_arrive_as_given(capsys, value):
    rl_runner.train({"env.kwargs.x": value, "--cfg": True}, env="Pendulum-v1", algo=rl_runner.SAC)
    config = yaml.safe_load(capsys.readouterr().out)
    assert (config["env"]["kwargs"]["x"], config["algo"]["class"]) == (value, "sac")


@pytest.mark.parametrize("value", [{}, {0: 7.0, -1: {}}, {0.5: 2, True: 1}, {"0": 1}, {"arm.xml": 2}, [{3: "a"}]])
def test_so_do_a_dicts_keys(capsys, value):
    rl_runner.train({"env": {"id": "Pendulum-v1", "kwargs": {"x": value}}, "--cfg": True})
    assert repr(yaml.safe_load(capsys.readouterr().out)["env"]["kwargs"]["x"]) == repr(value)


def test_an_enums_members_are_keys_by_their_values(capsys):
    rl_runner.train({"env.kwargs.x": [{HTTPStatus.OK: 1, HTTPMethod.GET: 2}], "--cfg": True}, env="Pendulum-v1")
    assert yaml.safe_load(capsys.readouterr().out)["env"]["kwargs"]["x"] == [{200: 1, "GET": 2}]


def test_a_dotted_key_reaches_a_number(capsys):
    rl_runner.train(["env=Pendulum-v1", "env.kwargs.x={0:1,1:1}", "env.kwargs.x.0=7", "--cfg"])
    assert yaml.safe_load(capsys.readouterr().out)["env"]["kwargs"]["x"] == {0: 7, 1: 1}


def test_dicts_that_look_alike_are_different_tasks(cell):
    make = cell(f"{CELL}\nmake = lambda bonus={{0: 100}}: Pays(bonus.get(0, len(bonus)))").make
    for kwargs in ({}, {"bonus": {}}, {"bonus": {0: 7}}, {"bonus": {"0": 7}}):
        rl_runner.train(SMALL | {"env.kwargs": kwargs}, env=make)
    frame = rl_runner.load_results()
    assert sorted(frame.groupby("env").return_mean.agg(set), key=min) == [{0}, {10}, {70}, {1000}]


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"seed": [0, 1]}, {}, "pass sweep="),
        ({}, {"sweep": {"seed": 3}}, "needs a list"),
        ({}, {"sweep": {"env.kwargs.x": {0: [1, 2]}}}, "needs a list"),
        ({"env": "CartPole-v1"}, {"env": "Pendulum-v1"}, "env is given twice"),
        ({}, {"env": gymnasium.Env()}, "a class or a function"),
        ({"env.kwargs.shape": len}, {}, "env.kwargs.shape must be"),
        *(({"env.kwargs.x": [{key: 1}]}, {}, "keys that cannot be passed") for key in ("0", "a:1,b", (0, 1), None)),
        ({}, {"algo": dict}, "subclass of rl_runner.Algorithm"),
        ({"seed": 10**5000}, {}, "digits, which is the limit"),
        ({}, {"sweep": {"seed": range(10**12)}}, "limit"),
        ({"env.kwargs.sizes": range(10**30)}, {}, "more than 100,000 values"),
        ({"algo.lrr": 1}, {}, "Did you mean algo.lr"),
    ],
)
def test_bad_arguments(here, settings, arguments, message):
    with pytest.raises(BadInput, match=message):
        rl_runner.train(settings, **arguments)
    assert not any(here.iterdir())


def test_the_printed_config_reads_back_under_an_ascii_locale(tmp_path):
    (tmp_path / "config.yaml").write_text("out: Straße", encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    config = yaml.safe_load(rlrun("--config-dir", ".", "name=試", "--cfg", cwd=tmp_path, env=ascii_only))
    assert (config["out"], config["name"]) == ("Straße", "試")


def test_a_class_defined_again_is_another_task_only_if_it_changed(cell):
    first = rl_runner.train(SMALL, env=cell(f"REWARD = 1\n{CELL}").Pays)
    used = rl_runner.train(SMALL | {"seed": 1}, env=cell("").Pays)  # MADE has grown
    same = rl_runner.train(SMALL | {"seed": 2}, env=cell(f"\n# moved\n{CELL}").Pays)
    assert first.parent == used.parent == same.parent
    rl_runner.train(SMALL | {"seed": 3}, env=cell("REWARD = -5").Pays)
    frame = rl_runner.load_results()
    assert sorted(frame.groupby("env").return_mean.agg(set), key=min) == [{-50}, {10}]


def test_parameters_in_another_order_are_an_edit(cell):
    rl_runner.train(SMALL, env=cell(f"{CELL}\ndef make(paid=1, owed=2): return Pays(paid - owed)").make)
    with pytest.raises(BadInput, match=r"the definition of inline:make_\w+ has changed"):
        rl_runner.train(SMALL, env=cell(f"{CELL}\ndef make(owed=1, paid=2): return Pays(paid - owed)").make)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="there the keyword is part of the name")
def test_another_keyword_with_the_same_value_is_never_the_same_task(cell):
    def task(word):
        return cell(f"{CELL}def pays(paid=0, owed=0): return Pays(paid - owed)\nmake = lambda: pays({word}=1)").make

    with pytest.raises(BadInput, match="differ only in their parameters' names"):
        rl_runner.train(SMALL, sweep={"env": [task("paid"), task("owed")]})
    rl_runner.train(SMALL, env=task("paid"))
    with pytest.raises(BadInput, match=r"the definition of inline:lambda_\w+ has changed"):
        rl_runner.train(SMALL, env=task("owed"))
    rl_runner.train(SMALL | {"name": "owed"}, env=task("owed"))
    assert sorted(rl_runner.load_results().groupby("env").return_mean.agg(set), key=min) == [{-10}, {10}]


@pytest.mark.parametrize("env", ["__main__:Pays", "Pays-v0"])
@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_a_named_class_defined_again_is_an_edit(cell, env):
    for seed, reward in enumerate([1, 1, -5]):
        cell(f"REWARD = {reward}\n{CELL}\ngymnasium.register('Pays-v0', Pays)")
        if seed < 2:
            rl_runner.train(SMALL | {"seed": seed}, env=env)
    with pytest.raises(BadInput, match=f"{env} has changed since seed_0, seed_1"):
        rl_runner.train(SMALL | {"seed": 2}, env=env)
    rl_runner.train(SMALL | {"seed": 2, "--accept-edits": True}, env=env)
    with pytest.warns(UserWarning) as caught:
        rl_runner.load_results()
    assert any("environment: seeds 0, 1 against seed 2" in str(warning.message) for warning in caught)


def test_a_variant_has_its_parents_settings_and_its_own(cell):
    run = rl_runner.train(SMALL | {"algo.scale": 3}, env="Pendulum-v1", algo=cell(VARIANT).Scaled)
    algo, record = config_of(run)["algo"], json.loads((run / "run.json").read_text())
    assert (algo["name"], algo["scale"], algo["temperature"]) == ("Scaled", 3, 1)
    assert record["unread_options"] == {} and record["tuned"]


def test_an_environments_own_process_gets_the_definition(cell):
    run = rl_runner.train(SMALL | {"eval.on": "process"}, env=cell(f"{CELL}\nmake = lambda: Pays(4)").make)
    assert rl_runner.load_results(run).return_mean.tolist() == [40, 40]


def test_a_callback_object_may_keep_the_run(cell):
    main = cell(f"""REWARD = 1\n{CELL}\nimport rl_runner
class Keeps(rl_runner.Callback):
    def on_start(self, run):
        self.run = run
""")
    rl_runner.train(SMALL | {"total_steps": 20}, env=main.Pays, callbacks=[mine := main.Keeps()])
    assert mine.run.step == 20


def test_callbacks_as_objects_and_further_environments_as_functions(cell):
    main = cell(f"""REWARD = 1\n{CELL}\nimport rl_runner
class Enough(rl_runner.Callback):
    def __init__(self, episodes):
        self.episodes, self.returns = episodes, []
    def on_episode(self, run, values):
        self.returns.append(values["episode_return"])
        run.log(so_far=sum(self.returns))
        if len(self.returns) == self.episodes:
            run.stop("enough")
""")
    settings = SMALL | {"total_steps": 50, "eval.every": 10, "eval.envs.rich": cell("rich = lambda: Pays(7)").rich}
    mine = main.Enough(2)
    run = rl_runner.train(settings, env=main.Pays, callbacks=[mine])
    assert mine.returns == [10, 10] and "callbacks" in json.loads((run / "run.json").read_text())["code"]
    other = rl_runner.train(settings | {"seed": 1}, env=main.Pays, callbacks=[{"class": main.Enough, "episodes": 3}])
    assert rl_runner.load_results(other)["rich/return_mean"].tolist() == [70] * 4
    assert rl_runner.load_results(run, training=True).so_far.dropna().tolist() == [10, 20]
    assert report.run([str(run), "--metric", "so_far"]) == 0
    assert ",20,20,finished,enough," in Path("report/seeds.csv").read_text()
    assert evaluate.run([str(run), "env.max_episode_steps=3", "--out", "short.csv"]) == 0


def test_what_cannot_be_copied_runs_alone_but_not_in_a_sweep(cell, capsys):
    main = cell(f"REWARD = 1\n{CELL}\nimport threading\nPays.lock = threading.Lock()")
    with pytest.raises(BadInput, match=r"cannot be copied to another process.*lock"):
        rl_runner.train(SMALL, env=main.Pays, sweep={"seed": [0, 1]})
    assert not Path("outputs").exists()
    assert (rl_runner.train(SMALL, env=main.Pays) / "eval.csv").exists()
    assert "Only this program" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("def f(): return 1", "def f(): return 1.0"),
        ("def f(x): return x + 1", "def f(x): return x - 1"),
        ("def f(x=1): pass", "def f(x=2): pass"),
        ("def f(x, y): return x - y", "def f(y, x): return x - y"),
        ("f = lambda: lambda x: x", "f = lambda: lambda *x: x"),
        ("def f(): return f.k\nf.k = 1", "f.k = 2"),
        ("g = lambda: 1\nf = lambda: [g() for _ in 'a']", "g = lambda: 2\nf = lambda: [g() for _ in 'a']"),
        ("f = (lambda r: lambda: r)(1)", "f = (lambda r: lambda: r)(2)"),
        ("from functools import partial\nf = partial(dict, r=1)", "f = partial(dict, r=2)"),
        ("import numpy\nA = numpy.zeros(5000)\nf = lambda: A", "A[2500] = 1"),
        ("import torch\nT = torch.zeros(2)\nf = lambda: T", "T[1] = 1"),
        ("class B: r = {'a', 'b'}\nclass f(B): pass", "B.r.add('c')"),
        ("class f:\n @property\n def r(self): return 1", "class f:\n @property\n def r(self): return 2"),
        ("import dataclasses\n@dataclasses.dataclass\nclass C: r: int\nc = C(1)\nf = lambda: c", "c.r = 2"),
    ],
)
def test_a_fingerprint_follows_what_the_code_does(cell, before, after):
    first = fingerprint(cell(before).f)
    assert fingerprint(cell(f"\n\nr = 'unrelated'\n{before}").f) == first
    assert fingerprint(cell(after).f) != first


@pytest.mark.second_tier
def test_a_scripts_definitions_reach_workers_and_later_commands(tmp_path):
    script = f"""REWARD = 2\n{CELL}{VARIANT}
gymnasium.register("Pays-v0", "__main__:Pays")
rl_runner.train({SMALL}, algo=Scaled, sweep={{"env": ["Pays-v0"]}})
"""
    (tmp_path / "script.py").write_text(script)
    for hash_seed, expected in (("1", "finished"), ("2", "has already run")):
        environment = PROCESS_ENV | {"PYTHONHASHSEED": hash_seed}
        done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0 and expected.encode() in done.stdout, done
        assert b"has changed" not in done.stdout
    (tmp_path / "script.py").unlink()
    (run,) = tmp_path.glob("outputs/Pays-v0/*/seed_0")
    (run / "run.json").write_text((run / "run.json").read_text().replace('"finished"', '"interrupted"'))
    assert "Resuming from step 20" in rlrun("resume", run, cwd=tmp_path)
    assert json.loads((run / "run.json").read_text())["earlier_code"] == []
    rlrun("eval", "outputs", "--out", "scores.json", cwd=tmp_path)
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert [row["return_mean"] for row in scores] == [20]


def test_a_stored_class_that_knows_network_as_mlp_still_builds_its_networks():
    class Calls(rl_runner.SAC):
        def make_critic(self):
            return self.mlp(self.obs_dim + self.action_dim, 1, [3])

    class Overrides(rl_runner.SAC):
        def mlp(self, inputs, outputs, hidden=None):
            return super().mlp(inputs, outputs, [5])

    for kind, width in ((Calls, 3), (Overrides, 5)):
        assert len(next(_migrated(kind)(setup_for("algo=sac")).critics.parameters())) == width


REUSED = f"""REWARD = 1\n{CELL}\nimport rl_runner
class Counts(rl_runner.Callback):
    def __init__(self):
        self.episodes = 0
    def on_episode(self, run, values):
        self.episodes += run.step > 0
class Stops(Counts):
    def on_episode(self, run, values):
        self.episodes += 1
        if self.episodes == 1:
            run.stop()
def stop_at_first(episodes, run):
    if episodes == 1:
        run.stop()
class Delegates(Counts):
    def on_episode(self, trained, values):
        self.episodes += 1
        stop_at_first(self.episodes, trained)
class Tallies(Counts):
    def on_episode(self, run, values):
        self.episodes = max(self.episodes, 0) + 1
        run.stop()
class Compares(Counts):
    def on_episode(self, run, values):
        before, self.episodes = self.episodes, self.episodes + 1
        if not before:
            run.stop()
class PassesOn(Counts):
    def on_episode(self, run, values):
        self.episodes += 1
        run.algorithm.options.episodes = self.episodes
        run.stop()
class Resets(Stops):
    def on_start(self, run):
        self.episodes = 0
class Collects(rl_runner.Callback):
    def __init__(self):
        self.episodes = []
    def on_episode(self, run, values):
        self.episodes.append(values["episode_return"])
        run.stop()
"""


@pytest.mark.parametrize("kind", ["Stops", "Delegates", "Compares", "PassesOn"])
def test_what_a_run_left_in_a_callback_object_steers_no_other(cell, kind):
    main = cell(REUSED)
    given = {"env": main.Pays, "callbacks": [mine := getattr(main, kind)()]}
    run = rl_runner.train(SMALL, **given)
    assert rl_runner.train(SMALL, **given) == run
    for other, sweep in (({"seed": 1}, None), ({"resume": False}, None), ({}, {"seed": [0, 1]})):
        with pytest.raises(BadInput, match=rf"{kind}\.episodes holds what an earlier run left"):
            rl_runner.train(SMALL | other, sweep=sweep, **given)
    assert mine.episodes == 1 and list(run.parent.glob("seed_*")) == [run]
    second = rl_runner.train(SMALL | {"seed": 1}, env=main.Pays, callbacks=[type(mine)()])
    assert second.parent == run.parent and rl_runner.load_results(second).step.max() == 10


def test_a_used_callback_object_still_resumes_its_own_run(cell, interrupt):
    main = cell(REUSED)
    given = {"env": main.Pays, "callbacks": [mine := main.Stops()]}
    mine.episodes = -1
    interrupt(lambda loop: loop.step >= 15)
    with pytest.raises(SystemExit):
        rl_runner.train(SMALL | {"total_steps": 50}, **given)
    assert rl_runner.load_results(rl_runner.train(SMALL | {"total_steps": 50}, **given)).step.max() == 20


@pytest.mark.parametrize(
    ("kind", "held", "end"), [("Counts", 4, 20), ("Resets", 1, 10), ("Tallies", 2, 10), ("Collects", [10, 10], 10)]
)
def test_a_callback_object_whose_past_cannot_matter_serves_every_seed(cell, kind, held, end):
    main = cell(REUSED)
    mine = getattr(main, kind)()
    first, second = (rl_runner.train(SMALL | {"seed": seed}, env=main.Pays, callbacks=[mine]) for seed in (0, 1))
    assert (first.parent, mine.episodes, rl_runner.load_results(second).step.max()) == (second.parent, held, end)


def test_a_flag_of_0_is_not_dropped(here):
    with pytest.raises(BadInput, match="at least 1"):
        rl_runner.train(SMALL | {"-j": 0})


def test_hidden_may_be_a_classs_own_option(cell):
    own = cell("import rl_runner\nclass Own(rl_runner.TD3):\n    own_options = ('hidden',)").Own
    assert config_of(rl_runner.train(SMALL, env="Pendulum-v1", algo=own))["algo"]["critic_hidden"] == [8]
