"""A variant is a subclass: it has its parent's numbers, checks and tuned settings, and rules of its own."""

import json
import re
import shutil
import sys

import pytest
import torch
from grid import ON_POLICY, overrides_for
from parts import TINY, WALK, column, fingerprint, random_batch, returns, setup_for
from support import REPO

import rl_runner
from rl_runner import BadInput, RunFailed
from rl_runner.config.compose import Composer
from rl_runner.config.declarations import declaration
from rl_runner.config.registry import KINDS, PARTS, part_class

PUBLIC = {(part, name): target.rpartition(":")[2] for part in PARTS for name, target in PARTS[part].items()}
del PUBLIC["buffer", "rollout"]


@pytest.fixture
def write(here):
    """Writes the user's files. Each `mine.py` is imported afresh."""

    def write(files):
        for name, text in files.items():
            (here / name).parent.mkdir(parents=True, exist_ok=True)
            (here / name).write_text(text)
        sys.modules.pop("mine", None)
        sys.path_importer_cache.clear()
        shutil.rmtree(here / "__pycache__", ignore_errors=True)

    (here / "conf").mkdir()
    sys.path.insert(0, str(here))
    yield write
    sys.path.remove(str(here))
    sys.modules.pop("mine", None)


def subclass(parent, body="pass"):
    return f"import torch\nimport rl_runner\nfrom rl_runner import rules\nclass Mine(rl_runner.{parent}):\n    {body}\n"


def train(*overrides):
    return rl_runner.train(["--config-dir", "conf", *overrides])


def record(run):
    return json.loads((run / "run.json").read_text())


@pytest.mark.parametrize(("part", "name"), PUBLIC, ids="{}".format)
@pytest.mark.sampled
def test_an_empty_subclass_gives_its_parents_numbers(here, write, part, name):
    write({"mine.py": subclass(PUBLIC[part, name]), f"conf/{part}/mine.yaml": f"defaults: [{name}]\nclass: mine:Mine"})
    cell = {"algo": "td3", "buffer": "uniform", "reward": "env"} | ({} if part == "network" else {part: name})
    cell["buffer"] = "rollout" if name in ON_POLICY else cell["buffer"]
    overrides = overrides_for(here, *cell.values())
    if name == "drq_v2":
        overrides += ["env=pixel_toys:Spot", "network.convolutions=[[2,3,2]]"]
    child = train(*overrides, f"{part}=mine")
    assert fingerprint(child) == fingerprint(train(*overrides, f"{part}={name}"))
    assert record(child)["recorded"]


@pytest.mark.parametrize(("part", "name"), PUBLIC, ids="{}".format)
def test_a_built_in_declares_nothing_that_its_outline_lacks(part, name, monkeypatch):
    def declared(found):
        tables = {name: getattr(found, name, None) for name in ("needs_goals", "changes_reward", "takes_branches")}
        for owner in found.__mro__:
            rules = {key: rule.expected for key, rule in vars(owner).get("option_rules", {}).items()}
            hooks = {name for name, value in vars(owner).items() if isinstance(value, classmethod) and name[0] != "_"}
            tables[owner.__name__] = rules, hooks, vars(owner).get("added_options")
        return tables

    packages = [f"rl_runner.{kind.package}." for kind in KINDS.values()]
    for module in [module for module in sys.modules if module.startswith(("rl_runner.parts.base", *packages))]:
        monkeypatch.delitem(sys.modules, module)
    outlined = declaration(part, name)
    monkeypatch.undo()
    assert outlined is not part_class(part, name) and declared(outlined) == declared(part_class(part, name))


@pytest.mark.parametrize(
    ("parent", "arguments", "message"),
    [
        ("Adversarial", "reward=adversarial reward.class=mine:Mine", "learns from demonstrations"),
        ("Adversarial", "reward=adversarial reward.class=mine:Mine buffer=her demos.path=x", "relabels"),
        ("Adversarial", "reward=adversarial reward.class=mine:Mine algo=td7 demos.path=x", "assessment.enabled"),
        ("DQfD", "algo=dqfd algo.class=mine:Mine", "learns from demonstrations"),
        ("DQN", "algo=dqn algo.class=mine:Mine algo.exploration.start=2", "at most 1"),
        ("SAC", "algo=sac algo.class=mine:Mine algo.tau=2", "algo.tau must be"),
        ("HindsightBuffer", "buffer=her buffer.class=mine:Mine env=Pendulum-v1", "needs a goal task"),
        ("HindsightBuffer", "buffer=her buffer.class=mine:Mine buffer.strategy=past", "one of future"),
    ],
)
def test_an_empty_subclass_gets_its_parents_checks(write, parent, arguments, message):
    write({"mine.py": subclass(parent)})
    with pytest.raises(BadInput, match=message):
        train(*arguments.split(), "--dry-run")


def test_one_parts_rules_never_judge_anothers_keys(write):
    options = "class: mine:Mine\nstrategy: newest\nrelabel_ratio: -1"
    write({"mine.py": subclass("ReplayBuffer"), "conf/buffer/mine.yaml": options})
    assert train(*TINY, "env=Pendulum-v1", "buffer=mine", "total_steps=0").exists()


def test_a_parts_own_rules_and_checks(write):
    body = "option_rules = {'mix': rules.SHARE}\n    @classmethod\n    def config_problems(cls, config):"
    body += " return ['Not with n-step.'] * (config['buffer']['n_step'] > 1)"
    write({"mine.py": subclass("SAC", body), "conf/algo/mine.yaml": "defaults: [sac]\nclass: mine:Mine\nmix: 0.5"})
    for argument, message in [("algo.mix=2", "algo.mix must be a number from 0 to 1"), ("buffer.n_step=2", "Not with")]:
        with pytest.raises(BadInput, match=message):
            train("algo=mine", argument, "--dry-run")


def test_a_variant_gets_its_parents_tuned_settings_except_where_it_departs(here, write):
    variant = "defaults: [sac]\nclass: mine:Mine\n"
    files = {"mine": variant, "named": variant + "name: fancy\nbatch_size: 32", "of_dac": "defaults: [dac]\nname: x"}
    write({"mine.py": subclass("SAC"), **{f"conf/algo/{name}.yaml": text for name, text in files.items()}})

    def settings(*overrides):
        config = Composer([here / "conf"]).compose(["env=Pendulum-v1", "demos.path=x", *overrides]).config
        return config | {"algo": config["algo"] | {"class": None, "name": None}}

    assert settings("algo=sac")["algo"]["hidden"] == [64, 64]
    assert settings("algo=mine") == settings("algo=sac", "algo.class=mine:Mine") == settings("algo=sac")
    assert settings("algo=named") == settings("algo=sac", "algo.batch_size=32")
    assert settings("algo=of_dac") == settings("algo=dac") and settings("algo=dac")["algo"]["gamma"] == 0.99
    assert train("algo=mine", "env=Pendulum-v1", "--dry-run").parent.name == "mine"


@pytest.mark.parametrize(
    ("arguments", "unread"),
    [
        ("algo.lr=0.01 algo.tau=0.1 buffer.n_step=2", []),
        ("algo.lr=0.01 algo.actor_lr=0.1 algo.critic_lr=0.1", ["algo.lr"]),
        ("buffer.alpha=0.3 algo.exploration.end=0.01", ["buffer.alpha", "algo.exploration.end"]),
        ("algo.optimizer=rmsprop algo.betas=[0.5,0.5] algo.eps=0.1", ["algo.betas"]),
    ],
)
@pytest.mark.sampled
def test_an_option_that_no_part_reads_is_reported(here, capsys, arguments, unread):
    run = rl_runner.train([*WALK, *arguments.split()])
    assert re.findall(r"You set (\S+), but no part has read it", capsys.readouterr().out) == unread
    rl_runner.train([*WALK, *arguments.split(), "total_steps=110"])
    assert list(record(run)["unread_options"]) == unread


def test_so_is_one_that_a_users_algorithm_accepts_and_ignores(here, write, capsys):
    shutil.copytree(REPO / "examples/own_parts", here, dirs_exist_ok=True)
    write({"conf/algo/soft_q.yaml": (here / "conf/algo/soft_q.yaml").read_text() + "actor_lr: ${.lr}\n"})
    train("algo=soft_q", "env=CartPole-v1", *TINY, "algo.actor_lr=0.1")
    assert re.findall(r"You set (\S+),", capsys.readouterr().out) == ["algo.actor_lr"]


def test_a_key_that_a_part_adds_later_restarts_nothing(write, capsys):
    options = "defaults: [td3]\nclass: mine:Mine\n"
    write({"mine.py": subclass("TD3"), "conf/algo/mine.yaml": options})
    run = train(*WALK, "algo=mine")
    write(
        {"mine.py": subclass("TD3", "added_options = {'flag': False}"), "conf/algo/mine.yaml": options + "flag: false"}
    )
    assert train(*WALK, "algo=mine", "--accept-edits") == run and "has already run" in capsys.readouterr().out
    assert train(*WALK, "algo=mine", "seed=1").parent == run.parent
    assert rl_runner.load_policy(run).config["algo"]["flag"] is False
    assert train(*WALK, "algo=mine", "algo.flag=true").parent != run.parent


def test_a_users_own_eps_does_not_become_the_optimisers(write):
    body = "own_options = ('eps',)"
    write({"mine.py": subclass("TD3", body), "conf/algo/mine.yaml": "defaults: [td3]\nclass: mine:Mine\neps: 0"})
    ours, theirs = (fingerprint(train(*WALK, f"algo={name}"))["algorithm"] for name in ("td3", "mine"))
    assert ours == theirs


def test_helpers_that_a_subclass_overrides_are_still_called(write):
    body = """def network(self, inputs, outputs, hidden=None): return super().network(inputs, outputs, [5])
    def optimizer(self, module, role=""): return super().optimizer(module, "actor")"""
    write({"mine.py": subclass("SAC", body)})
    run = train(*WALK, "algo=sac", "algo.class=mine:Mine", "total_steps=30")
    assert rl_runner.load_policy(run).module.net.layers[0].out_features == 5


def with_state(*lines):
    return subclass("TD3", "\n        ".join(["def __init__(self, setup):", "super().__init__(setup)", *lines]))


@pytest.mark.parametrize(
    ("after", "declared", "message"),
    [
        ("self.weight = torch.zeros(1)", "renamed_state = {'old': 'weight'}", "lacks weight and has old left over"),
        ("pass", "renamed_state = {'old': None}", "has old left over"),
        ("self.old, self.extra = torch.zeros(1), 0", "added_state = ('extra',)", "lacks extra"),
    ],
)
@pytest.mark.sampled
def test_a_checkpoint_that_does_not_fit_is_named_until_the_change_is_declared(write, after, declared, message):
    write({"mine.py": with_state("self.old = torch.ones(1)")})
    run = train(*WALK, "algo.class=mine:Mine", "total_steps=40")
    before = fingerprint(run)
    write({"mine.py": with_state(after)})
    with pytest.raises(RunFailed, match=f"the checkpoint of Mine {message}"):
        train(*WALK, "algo.class=mine:Mine", "--accept-edits")
    assert fingerprint(run) == before
    write({"mine.py": with_state(after) + f"    {declared}"})
    state = fingerprint(train(*WALK, "algo.class=mine:Mine", "--accept-edits"))["algorithm"][1]
    kept = [value for name, value in state.items() if name in ("old", "weight")]
    assert kept == [before["algorithm"][1]["old"]] * (after != "pass")


def test_an_attribute_first_set_in_mid_run_still_resumes(write):
    write({"mine.py": subclass("TD3", "def end_episode(self): self.ends = getattr(self, 'ends', 0) + 1")})
    train(*WALK, "algo.class=mine:Mine", "total_steps=40")
    resumed, unbroken = (train(*WALK, "algo.class=mine:Mine", f"out={out}") for out in ("outputs", "unbroken"))
    assert fingerprint(resumed) == fingerprint(unbroken)


@pytest.fixture
def examples(here, write):
    shutil.copytree(REPO / "examples/variants", here, dirs_exist_ok=True)


GATE = {
    "quantile_sac": ["algo.temperature=0.05", "algo.warmup_steps=200", "total_steps=700"],
    "categorical_dqn": ["env.kwargs.discrete=true", "algo.support=[-2,2]", "total_steps=200"],
}


@pytest.mark.parametrize("name", GATE)
@pytest.mark.second_tier
def test_the_examples_learn_by_priority_are_recorded_and_resume_exactly(here, examples, name):
    source = (here / f"{name}.py").read_text()
    assert len(source.splitlines()) < 80 and not re.search(r"rl_runner\.|\._[a-z]", source)
    overrides = [*TINY, "env=toys:Bandit", f"algo={name}", "buffer=prioritized", "algo.hidden=[32,32]"]
    overrides += ["algo.batch_size=32", "algo.lr=3e-3", "eval.episodes=10", "eval.every=100", *GATE[name]]
    unbroken = train(*overrides, "device.graphs=false", "out=unbroken")
    train(*overrides, f"total_steps={max(returns(unbroken)) - 100}")
    run = train(*overrides)
    assert list(returns(run).values())[-1] > -0.25
    assert record(run)["recorded"] and "not the sampling" not in (run / "log.txt").read_text()
    assert fingerprint(run) == fingerprint(unbroken)


def example(here, name, *overrides):
    setup = setup_for("algo=dqn" if "dqn" in name else "algo=sac", action_dim=2)
    setup.config.update(Composer([here / "conf"]).compose([*TINY, f"algo={name}", *overrides]).config)
    return part_class("algo", setup.config["algo"]["class"])(setup)


def test_the_quantile_examples_loss_worked_by_hand(here, examples):
    ours = example(here, "quantile_sac", "algo.critics=1", "algo.quantiles=2", "algo.dropped=0")
    metrics = ours.compute_critic_loss(
        torch.tensor([[0.0, 1.0]]), torch.tensor([[0.5, 3.0]]), random_batch(ours, rows=1)
    )
    assert metrics["critic_loss"] == (0.25 * 0.125 + 0.25 * 2.5 + 0.25 * 0.125 + 0.75 * 1.5) / 4


def test_the_categorical_examples_loss_worked_by_hand(here, examples):
    ours = example(here, "categorical_dqn", "algo.atoms=3", "algo.support=[0,2]")
    chances = torch.tensor([0.5, 0.25, 0.25])
    for parameter in ours.policy.parameters():
        parameter.data.zero_()
    ours.policy.q.net.layers[-1].bias.data[:] = chances.log().repeat(2)
    ours.q_target.follow()
    batch = random_batch(ours, rows=1)
    batch.reward, batch.discount = column(1), column(0.5)  # the atoms move to 1, 1.5 and 2
    assert ours.loss(batch)["loss"].item() == pytest.approx(-(torch.tensor([0, 0.625, 0.375]) @ chances.log()).item())


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("crossq", "target_value"),
        ("xqc", "compute_critic_loss"),
        ("discrete_sac", "update_actor"),
        ("quick", "make_critic"),
        ("drq_v2", "make_critics"),
        ("c51", "td_target"),
    ],
)
def test_a_step_that_the_parent_does_not_take_is_refused_unless_the_variant_takes_it(write, name, step):
    variant = subclass(PUBLIC["algo", name], f"def {step}(self, *inputs): return super().{step}(*inputs)")
    write({"mine.py": variant})
    with pytest.raises(BadInput, match=rf"Mine\.{step} would never be called"):
        Composer().compose([f"algo={name}", "algo.class=mine:Mine"])
    write({"mine.py": f"{variant}    def update(self, batch): return [self.{step}(x) for x in batch]"})
    Composer().compose([f"algo={name}", "algo.class=mine:Mine"])
