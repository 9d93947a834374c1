"""Results folders, bare curves and baseline files, as people keep them."""

import shutil

import pytest

import rl_runner
from rl_runner.errors import BadInput
from rl_runner.runs.sources import read_sources

HEADER = "experiment,env,seed,step,return_mean\n"
CLEAN = HEADER + "café,A-v0,0,0,-2.5\ncafé,A-v0,0,5000,1234.5\n"
NOTED = HEADER.replace("\n", ",remark\n")
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read_baseline(tmp_path, content):
    path = tmp_path / "theirs.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_sources([], [path])


def test_load_results(results):
    results.run("td3", [1.5, 2.5], seed=3, success=[0, 0.5], status="failed")
    results.run("td3", None, seed=4)
    frame = rl_runner.load_results(str(results.root))
    assert frame.step.dtype == "int64" and len(frame) == 2
    assert frame.iloc[1].to_dict() == {
        **{"env": "Hopper-v4", "experiment": "td3", "seed": 3, "step": 100, "return_mean": 2.5},
        **{"return_std": 1.5, "length_mean": 200, "success_rate": 0.5, "wall_time": 10, "status": "failed"},
        "path": str(results.root / "Hopper-v4/td3/seed_3"),
    }


def test_set_aside_and_hidden_runs_are_not_results(results):
    old = results.run("td3", [100])
    old.curve_file.rename(old.path / "0.txt")
    old.path.rename(old.path.with_name("seed_0.replaced-1"))
    results.run(".claim", [200], algo="sac")
    results.run("td3", [1])
    assert rl_runner.load_results(results.root).return_mean.tolist() == [1]


@pytest.mark.parametrize("file", ["config.yaml", "run.json", "eval.csv"])
def test_a_damaged_run_is_named_and_the_rest_are_read(results, file):
    results.run("td3", [1], seed=0)
    (results.run("td3", [2], seed=1).path / file).write_text("{oops\n{\n")
    with pytest.warns(UserWarning, match=f"seed_1/{file}"):
        assert rl_runner.load_results(results.root).seed.tolist() == [0]


def test_evaluations_that_a_crash_filled_with_zeros_are_not_taken_for_none(results):
    run = results.run("td3", [1], status="interrupted")
    run.eval_file.write_bytes(bytes(99))
    with pytest.raises(BadInput, match="binary file"):
        run.evaluations()


def test_a_half_written_line_is_ignored(results):
    with results.run("td3", [1, 2], status="running").eval_file.open("a") as file:
        file.write("200,3")
    assert rl_runner.load_results(results.root).return_mean.tolist() == [1, 2]


def test_a_seed_counts_once(results, tmp_path):
    results.run("td3", [1])
    assert len(read_sources([results.root, results.root / "Hopper-v4"])[0]) == 1
    shutil.copytree(results.root, tmp_path / "copy")
    with pytest.warns(UserWarning, match="same experiment and seed"):
        assert len(rl_runner.load_results(tmp_path)) == 1


@pytest.mark.parametrize(
    "text",
    [
        "0 -2.5\n5000 1234.5\n",
        "\ufeffstep\treturn\r\n0\t-2,5\r\n\r\n5000\t1234,5",
        "# mine\n0,-2.5\n5000,1234.5\n",
        "5.0e+03   1.2345e+03\n0.0e+00   -2.5e+00\n",
    ],
)
def test_bare_curves(tmp_path, monkeypatch, text):
    folder = tmp_path / "A-v0" / "old"
    folder.mkdir(parents=True)
    (folder / "7.txt").write_bytes(text.encode())
    monkeypatch.chdir(folder)
    frame = rl_runner.load_results(".")
    assert frame.iloc[:, :5].values.tolist() == [
        ["A-v0", "old", 7, 0, -2.5],
        ["A-v0", "old", 7, 5000, 1234.5],
    ]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN + CLEAN,
        CLEAN.replace("café,", '"café" , ').replace("return_mean", '"Return\nmean"'),
        CLEAN.replace("café,A-v0,0,5000", "cafe\u0301,A-v0,0,5000"),
        CLEAN.replace(",0,-2", ",0.000,-2").replace("5000", "5000.000"),
        CLEAN.replace(HEADER, NOTED).replace("-2.5", '-2.5,"two, short\nlines"'),
        GERMAN.encode("cp1252"),
        "sep=;\r\n" + GERMAN.replace("5000", "5.000").replace("1234", "1.234"),
        CLEAN.replace("5000", '"5,000"').replace("1234.5", '"1,234.5"').replace("-2", "\u22122"),
        "Results, 2024\n\n" + CLEAN.replace(HEADER, "Experiment, ENV ,Seed,Step,Return Mean,\n,,,,\n"),
        ",return_mean,step,seed,env,experiment\n0,1234.5,5e3,0.0,A-v0,café\n1,-2.5,0,0,A-v0,café\n",
    ],
)
def test_baselines_as_spreadsheets_save_them(tmp_path, content):
    (run,), notes = read_baseline(tmp_path, content)
    assert (run.name, run.env, run.seed, notes) == ("café", "A-v0", 0, [])
    assert (run.steps.tolist(), run.columns["return_mean"].tolist()) == ([0, 5000], [-2.5, 1234.5])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no returns"),
        (b"PK\x03\x04", "Save it as CSV"),
        (CLEAN.replace("seed", "run"), "no column seed.*--baseline-columns"),
        (CLEAN.replace("1234.5", "high"), "line 3: return_mean is 'high'"),
        (CLEAN.replace("5000", "0.5"), "line 3: step is '0.5'"),
        (CLEAN.replace("1234.5", "1234,5"), "line 3: 6 cells"),
        (CLEAN.replace("café,A-v0,0,5000", '"a,b",A-v0,5000'), "line 3: 4 cells"),
        (NOTED + 'a,A-v0,0,0,1,"two\nlines"\n\na,A-v0,0,5,x,\n', "line 5: return_mean is 'x'"),
        (CLEAN.replace("mean", "mean,wall_time,Wall time"), "more than one column wall_time"),
        (CLEAN.replace("café", "\uff43afé", 1), "line 3: experiment is 'café', but"),
        (CLEAN.replace("5000", "0"), "line 3: step 0 .* another return on line 2"),
        (CLEAN.replace("café", "Café", 1), "line 3: experiment is 'café', but 'Café' on line 2"),
        (CLEAN.replace("A-v0,0,5000", "A-v0.,0,5000"), r"line 3: env is 'A-v0\.', but 'A-v0' on line 2"),
        (CLEAN.replace("café", "", 1), "line 2: experiment is empty"),
        (HEADER.replace(",", ";") + "a;A-v0;0;0;1.234\n", "could be 1.234 or 1234"),
        (HEADER + "a,A-v0,0,20.000,7\n", "step '20.000' could be 20 or 20000"),
        (HEADER + "a,A-v0,0,0,1\na,A-v0,0,20.000,7.5\n", "line 3: step '20.000' could be"),
        (HEADER.replace(",", ";") + "a;A-v0;0;20,000;7,5\n", "step '20,000' could be"),
        (NOTED + 'a,A-v0,0,0,1,"oh\na,A-v0,1,0,2,\n', "line 2: .*unclosed quote"),
        (NOTED + 'a,A-v0,0,0,1,"oh\na,A-v0,1,0,2,ah"\na,A-v0,2,0,3,\n', "line 2: .*unclosed quote"),
        (HEADER + 'a,A-v0,0,0,"1,234"\n', "could be 1234 or 1.234"),
    ],
)
def test_bad_baselines_name_the_cause(tmp_path, content, message):
    with pytest.raises(BadInput, match=message):
        read_baseline(tmp_path, content)


def test_names_that_differ_in_case_stay_apart_if_each_has_its_own_score_at_a_step(tmp_path):
    runs, _ = read_baseline(tmp_path, HEADER + "sac,A-v0,0,0,1\nSAC,A-v0,0,0,2\n")
    assert {run.name: run.columns["return_mean"].tolist() for run in runs} == {"sac": [1], "SAC": [2]}


def test_a_baseline_row_without_a_return_is_named(tmp_path):
    (run,), (note,) = read_baseline(tmp_path, CLEAN.replace("-2.5", "n/a"))
    assert run.steps.tolist() == [5000] and "line 2" in note
