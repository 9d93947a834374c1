"""`rlrun report` as a real process."""

import re

import pytest
from support import rlrun

IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}


def imported(output):
    return set(re.findall(r"^import time:.*\| +(\w+)", output, re.MULTILINE))


def test_default_report(results, tmp_path):
    for env in ("A-v0", "B-v0"):
        results.seeds("td3", [1, 2, 6], env=env)
        results.seeds("sac", [5], env=env)
    output = rlrun("report", cwd=tmp_path, env=IMPORTS)
    assert "matplotlib" in imported(output) and "torch" not in imported(output)
    assert re.search(r"A-v0 +td3 +3 +200 +3.00 ± 2.65", output)
    report = tmp_path / "report"
    header, sac, td3, *_ = (report / "summary.csv").read_text().splitlines()
    assert header == "env,experiment,seeds,step,mean,std,median,iqm,ci_low,ci_high,unlabelled_differences"
    assert sac == "A-v0,sac,1,200,5,,5,5,,,1"
    margin = 4.302653 * (7 / 3) ** 0.5
    assert [*map(float, td3.split(",")[2:])] == pytest.approx([3, 200, 3, 7**0.5, 2, 3, 3 - margin, 3 + margin, 1])
    for name in ("curves", "aggregate"):
        assert (report / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (report / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    page = (report / "index.html").read_text(encoding="utf-8")
    assert re.findall(r'src="(.{10})', page) == ["data:image"] * 2
    assert "rlrun env=B-v0 seed=2" in page and "<td>algo.warmup_steps</td>" in page

    first = {path.name: path.read_bytes() for path in report.iterdir()}
    rlrun("report", cwd=tmp_path)
    assert {path.name: path.read_bytes() for path in report.iterdir()} == first


@pytest.mark.parametrize("encoding", ["ascii", "ascii:surrogateescape"])  # the second is the C locale's
def test_options_together_on_an_ascii_terminal(results, tmp_path, encoding):
    results.run("td3", [1, 2, 3, 4], success=[0, 0.5, 1, 0], settings={"name": "é"})
    results.run("sac", [1], success=[1])
    results.run("td3", [1], env="Other-v0", success=[1], settings={"name": "é"})
    flags = "--metric success --step 2e2 --last 2 --reach 1 --x time --smooth 3 --env Hop* --experiment td3"
    rlrun("report", "--out", "a/b", "outputs", *flags.split(), cwd=tmp_path, env={"PYTHONIOENCODING": encoding})
    summary = (tmp_path / "a/b/summary.csv").read_text(encoding="utf-8")
    assert summary.splitlines()[1:] == ["Hopper-v4,é,1,200,0.75,,0.75,0.75,,"]
    assert "Hopper-v4,é,1,1,200,20\n" in (tmp_path / "a/b/reach.csv").read_text(encoding="utf-8")


def test_a_baseline_alone(tmp_path):
    (tmp_path / "b.csv").write_text("experiment;env;seed;step;return_mean\nx;A-v0;0;5;7,5\nx;A-v0;0;9;2\n")
    assert "optimistic" in rlrun("report", "--baseline", "b.csv", "--best", cwd=tmp_path)
    assert "A-v0,x,1,9,7.5," in (tmp_path / "report/summary.csv").read_text()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("nowhere", "no folder nowhere"),
        ("empty", "No runs in empty"),
        ("--baseline gone.csv", "Cannot read gone.csv"),
        ("--experiment td4", "Did you mean td3"),
        ("--best --last 3", "not allowed"),
        ("--smooth 0", "at least 1"),
        ("--reach nan", "expected a number"),
        ("", "has an evaluation yet"),
    ],
)
@pytest.mark.sampled
def test_bad_input_writes_nothing(results, tmp_path, args, message):
    results.run("td3", None)
    (tmp_path / "empty").mkdir()
    assert message in rlrun("report", *args.split(), cwd=tmp_path, status=2)
    assert not (tmp_path / "report").exists()


def test_status_reads_evaluations_without_pandas(results, tmp_path):
    results.run("td3", [1, 20.5])
    output = rlrun("status", cwd=tmp_path, env=IMPORTS)
    assert " 20.5" in output and "pandas" not in imported(output)


def test_help_loads_no_heavy_library(tmp_path):
    output = rlrun("report", "--help", cwd=tmp_path, env=IMPORTS)
    assert "--baseline" in output and "argparse" in imported(output)
    assert not imported(output) & {"pandas", "matplotlib", "numpy", "scipy"}
