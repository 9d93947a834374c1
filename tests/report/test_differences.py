"""What labels leave out reaches every output, and what run.json adds reaches the notes."""

import csv
import io
import warnings

import pytest

import rl_runner
from rl_runner.report import drawing, figures
from rl_runner.report.build import render
from rl_runner.report.formats import print_report

TUNED_LR = {f"algo.{key}": {"value": 0.5, "replaced": 3e-4} for key in ("lr", "actor_lr", "critic_lr")}
LIKE_TD3 = {"algo.warmup_steps": 25_000}


@pytest.mark.parametrize(
    ("other", "settings", "keys"),
    [
        ("td3-a", {"algo.lr": 0.1}, []),
        ("td3-a", {"algo.lr": 0.1, "name": "ours"}, ["algo.lr"]),
        ("td3-a", {"algo.actor_lr": 0.1, "eval.episodes": 3, "name": "ours"}, ["eval.episodes", "algo.actor_lr"]),
        ("td3-prioritized", {"buffer.name": "prioritized", "buffer.prioritized": True}, []),
        ("sac", {}, ["algo.warmup_steps"]),
        ("sac", LIKE_TD3 | {"total_steps": 5, "device.name": "cuda"}, []),
        ("sac", LIKE_TD3 | {"name": "ours"}, ["algo.name"]),
        ("sac-her", LIKE_TD3 | {"buffer.name": "her", "buffer.goals": 4}, []),
    ],
)
def test_which_differences_are_told(results, other, settings, keys):
    results.run("td3", [1])
    results.run(other, [1], settings=settings)
    assert [difference.key for difference in results.report().differences] == keys


def test_tuned_against_untuned_names_the_values(results):
    results.run("td3", [1], settings={"algo.lr": 0.5}, tuned=TUNED_LR)
    results.run("td3-a", [1], settings={"tuned": "none"})
    (note,) = results.report().notes
    assert note.endswith(": lr 0.5 (td3) against 0.0003 (td3 tuned=none).")


def test_a_label_gives_the_value_that_was_used_and_not_the_one_that_tuning_replaced(results):
    results.run("td3", [1], settings={"algo.lr": 0.5}, tuned=TUNED_LR)
    results.run("td3-a", [1], settings={"algo.lr": 0.1})
    assert results.labels() == ["lr=0.1", "lr=0.5"]
    results.run("td3", [1], env="Untuned-v0")
    assert set(results.labels()) == {"lr=0.1", "lr=0.5/0.0003"}


def test_every_output_tells(results, capsys, monkeypatch):
    for env in ("A-v0", "B-v0"):
        results.seeds("td3", [1, 2], env=env)
        results.seeds("td3-a", [3, 4], env=env, settings={"name": "ours", "algo.lr": 0.125})
    drawn = {}

    def save(figure, name, caption):
        drawn[name] = [text.get_text() for text in figure.texts]
        return drawing.Picture(name, caption, b"", b"")

    monkeypatch.setattr(figures, "save", save)
    report = results.report(reach=1)
    files = {name: content.decode() for name, content in render([report], "rlrun report").items()}
    print_report(report.tables, report.notes)
    compiled = "\n".join(line for line in files["summary.tex"].splitlines() if not line.startswith("%"))
    for text in (capsys.readouterr().out, files["summary.md"], compiled, files["index.html"]):
        assert "lr 0.125 (ours) against 0.0003 (td3)" in text and text.count("experiments differ in lr.") == 4
    assert drawn == {name: ["Beyond their labels, experiments differ in lr."] for name in ("curves", "aggregate")}
    for name in ("summary", "reach", "aggregate", "improvement"):
        header, *rows = csv.reader(io.StringIO(files[f"{name}.csv"]))
        assert header[-1] == "unlabelled_differences" and {row[len(header) - 1] for row in rows} == {"1"}
    assert "A-v0,ours,algo.lr,0.125\n" in files["differences.csv"]
    with pytest.warns(UserWarning, match="A-v0, B-v0: .*lr 0.125"):
        rl_runner.load_results(folder=results.root)


def test_seeds_from_before_a_part_added_an_option_stay_with_the_newer(results):
    mine, added = {"algo.class": "not_importable:Mine"}, {"algo.flag": False}
    results.run("mine", [1], seed=0, settings=mine)
    results.run("mine", [1], seed=1, settings=mine | added, added_options=added)
    results.run("mine-a", [1], settings=mine | {"algo.flag": True}, added_options=added)
    other = results.run("other", [1], settings={"algo.class": "not_importable:Other"})
    series = results.series()
    assert [(s.experiment, len(s.runs)) for s in series] == [("mine", 2), ("mine flag=true", 1), ("other", 1)]
    assert series[2].runs[0].config == other.read_config()


def test_later_keys_add_nothing_to_an_old_runs_label(results):
    results.run("td3", [1])
    results.run("td3-a", [1], settings={"algo.critics": 5})
    results.run("td3-residual", [1], settings={"network": {"name": "residual", "class": "residual"}})
    assert results.labels() == ["critics=5", "network=residual", "td3"]
    assert not results.report().differences


def test_unread_options_and_warnings_become_notes(results):
    early, unread = {"algo.warmup_steps": 50}, {"unread_options": {"algo.tau": ["algo.tau"]}, "step": 100}
    results.run("td3", [1, 2], seed=0, settings=early, recorded=False, warnings=["Episodes were cut."], **unread)
    results.run("td3", [1, 2], seed=1, settings=early, **unread)
    results.run("td3", [1, 2], seed=2, settings=early, recorded=True, status="interrupted", **unread)
    results.run("td3", [1], seed=3, settings=early, recorded=True, **(unread | {"step": 0}))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rl_runner.load_results(results.root)
    expected = [
        "Hopper-v4, td3: seed 0 never read algo.tau, so setting it had no effect.",
        "Hopper-v4, td3: seed 0 warned: Episodes were cut.",
    ]
    assert [str(warning.message) for warning in caught] == expected
    assert set(expected) < set(results.report().notes)
