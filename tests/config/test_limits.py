"""Input past a limit in docs/configuration.md is refused before the work that it would cause."""

import re

import pytest
import yaml
from omegaconf import OmegaConf

import rl_runner
from rl_runner import BadInput
from rl_runner.config.compose import Composer
from rl_runner.config.interpolation import interpolated

HUGE = "1" * 5000
DOUBLINGS = {
    "text": lambda earlier: f"${{{earlier}}}${{{earlier}}}",
    "list": lambda earlier: [f"${{{earlier}}}"] * 2,
    "dict": lambda earlier: dict.fromkeys("lr", f"${{{earlier}}}"),
    "resolver": lambda earlier: f"${{oc.select:{earlier}}}" * 2,
}


def doubling(kind, section, steps, first="x"):
    return {"a0": first} | {f"a{n + 1}": DOUBLINGS[kind](f"{section}.a{n}") for n in range(steps)}


def refusal(overrides, **named):
    with pytest.raises(BadInput) as caught:
        rl_runner.train(overrides, **named)
    assert len(str(caught.value)) < 500
    return str(caught.value)


def in_a_file(folder, text):
    (folder / "experiment").mkdir()
    (folder / "experiment/e.yaml").write_text(text)
    return ["--config-dir", str(folder), "+experiment=e", "-m", "--cfg"]


@pytest.mark.parametrize(
    "arguments",
    [
        "seed=#",
        "algo.lr=#.5",
        "env.kwargs.x=[1,{a:-#}]",
        "-m seed=range(#)",
        "-m seed=1,#",
        "env=Hopper-v#",
        "-m hydra/sweeper=optuna hydra.sweeper.n_trials=#",
    ],
)
def test_a_long_number_on_the_command_line(here, arguments):
    assert "more than 300 digits" in refusal(arguments.replace("#", HUGE).split())


@pytest.mark.parametrize("number", [HUGE, "1e30"], ids=len)
def test_a_long_number_in_a_flag(here, number):
    assert "below 2^63" in refusal(["-m", "-j", number])


@pytest.mark.parametrize("number", [HUGE, f"{HUGE}.0", "0x" + "f" * 5000, "1_" * 5000, "1:" * 5000 + "1.0"], ids=len)
def test_a_long_number_in_a_file(here, number):
    message = refusal(in_a_file(here, f"name: a\nenv.kwargs.x: {number}"))
    assert "e.yaml, line 2: a number has more than the limit of 300 digits" in message


def test_digits_in_quotes_are_text_and_long_lists_of_numbers_are_read(here):
    grid = [[row, 0.5, -1e-3] * 40 for row in range(120)]
    overrides = [f"env.kwargs.bits='{HUGE}'", f"env.kwargs.grid={grid}", f"env.kwargs.row={grid[7]}"]
    config = Composer().compose([*overrides, "seed=${env.kwargs.row[0]}"]).config
    assert (config["env"]["kwargs"], config["seed"]) == ({"bits": HUGE, "grid": grid, "row": grid[7]}, 7)
    assert "more than 10,000 characters" in refusal([*overrides, "env.kwargs.again=${.grid}"])


def test_a_long_list_gets_its_own_keys_rule(here):
    assert re.match(r"algo.hidden must be .* but has 20,000 values", refusal({"algo.hidden": [0] * 20_000}))


def test_too_many_values(here):
    assert "more than 10,000 values" in refusal(["-m", "seed=" + ",".join(["7"] * 10_001)])
    assert "more than 100,000 values" in refusal([f"algo.hidden={[8] * 100_001}"])
    assert "limit of 100,000 values" in refusal(in_a_file(here, f"algo.hidden: {[8] * 100_001}"))


@pytest.mark.parametrize("kind", DOUBLINGS)
@pytest.mark.parametrize(("steps", "order"), [(14, 1), (14, -1), (60, -1), (600, 1)])
def test_doubling_interpolations_in_a_file(here, kind, steps, order):
    kwargs = dict(list(doubling(kind, "env.kwargs", steps).items())[::order])
    message = refusal(in_a_file(here, yaml.safe_dump({"env": {"kwargs": kwargs}}, sort_keys=False)))
    assert message.startswith("env.kwargs.a") and "which is the limit" in message


@pytest.mark.parametrize("section", ["env.kwargs", "hydra.launcher.additional_parameters"])
def test_doubling_interpolations_in_overrides(here, section):
    overrides = [f"{section}.{key}={value}" for key, value in doubling("text", section, 40).items()]
    assert "more than 10,000 characters" in refusal(["-m", *overrides, "--cfg"])


def test_each_interpolation_is_worked_out_once():
    calls = []
    OmegaConf.register_new_resolver("nothing", lambda: calls.append(1) or "", replace=True)
    assert interpolated({"k": doubling("text", "k", 12, first="${nothing:}")})["k"]["a12"] == ""
    assert calls == [1]


def test_interpolations_mean_what_they_mean_to_omegaconf():
    tree = {
        "chosen": "${table.${key}}",
        "copy": "${table}",
        "key": "b",
        "table": {"a": [1, "${..b}", {"c": "${key}"}], "b": 2.5, "text": r"\${key} is ${key}", 3: "${copy.b}"},
        "through": "${copy.a[2].c}/${oc.select:absent,${table.text}}",
        "values": "${oc.dict.values:table.a.2}",
        "decoded": "${oc.decode:'[1,${key}]'}",
        "unset": "???",
    }
    assert interpolated(tree) == OmegaConf.to_container(OmegaConf.create(tree), resolve=True)


@pytest.mark.parametrize(
    "tree", [{"a": "${b}", "b": "${a}"}, {"a": {"b": "${a}"}}, {"a": ["${b}"], "b": ["${a}"]}, {"a": "${" * 190}]
)
def test_an_interpolation_that_never_ends(tree):
    with pytest.raises(BadInput, match=r"^[ab][.:]"):
        interpolated(tree)


def test_defaults_lists_that_double(here):
    (here / "algo").mkdir()
    for step in range(30):
        earlier = f"a{step - 1}" if step else "td3"
        (here / f"algo/a{step}.yaml").write_text(f"defaults: [{earlier}, {earlier}]")
    assert "limit of 200 times" in refusal(["--config-dir", ".", "algo=a29"])
