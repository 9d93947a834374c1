"""What a search decides and remembers. Training is replaced by curves that the tests write down."""

import re
import shutil
from pathlib import Path

import pytest
import yaml

import rl_runner
from rl_runner.jobs.launchers.local import Processes
from rl_runner.runs.evaluations import EVAL_COLUMNS
from rl_runner.runs.folder import RunFolder
from rl_runner.runs.job import Outcome
from rl_runner.runs.manifest import write_manifest
from rl_runner.runs.pruning import was_pruned

pytestmark = pytest.mark.second_tier

pytest.importorskip("optuna")

# Made by the first release, with Optuna 2.10, from RELEASED and n_trials=4. Never regenerate it.
STORED = Path(__file__).with_name("stored_search")
RELEASED = [
    *("-m", "hydra/sweeper=optuna", "env=Pendulum-v1", "tuned=none", "algo.hidden=[8]", "algo.batch_size=8"),
    *("algo.warmup_steps=40", "total_steps=100", "eval.episodes=1", "checkpoint.keep_buffer=false"),
    *("algo.lr=tag(log,interval(1e-4,1e-2))", "algo.gamma=0.9,0.99", "buffer.n_step=range(1,3)"),
    *("hydra.sweeper.n_jobs=2", "hydra.sweeper.sampler.n_startup_trials=2"),
]
SEARCH = ["-m", "hydra/sweeper=optuna", "env=Pendulum-v1", "total_steps=400", "algo.tau=interval(0.1,0.9)"]
SEARCH += ["eval.every=100"]


class Launches(list):
    """The jobs that were run. The nth gets `curves[n]`, a return for each 100 steps, or else its tau throughout."""

    curves = ()
    killed_at = None

    def run(self, jobs, watch):
        watch()
        for job in jobs:
            if len(self) == self.killed_at:
                raise SystemExit
            points = job.config["total_steps"] // 100 + 1
            curve = self.curves[len(self)] if self.curves else [job.config["algo"]["tau"]] * points
            rows = [",".join(EVAL_COLUMNS), *(f"{100 * n},{value},0,1,,0" for n, value in enumerate(curve))]
            job.run.eval_file.write_text("\n".join(rows) + "\n")
            job.run.write_record(job.run.read_record() | {"status": "finished", "step": job.config["total_steps"]})
            job.outcome = Outcome("finished")
            self.append(job)


@pytest.fixture
def launches(here, monkeypatch):
    launches = Launches()
    monkeypatch.setattr(Processes, "run", lambda self, jobs, watch=set: launches.run(jobs, watch))
    return launches


def search(*args, out="outputs", **options):
    rl_runner.train([*args, f"out={out}", *(f"hydra.sweeper.{key}={value}" for key, value in options.items())])
    (file,) = Path(out).glob("search-*.yaml")
    return yaml.safe_load(file.read_text())["trials"]


def results(trials):
    return [(trial["overrides"], trial["score"]) for trial in trials]


@pytest.mark.parametrize("listed", [4, 2, 0], ids=["ended", "continued and killed", "killed"])
def test_a_search_of_the_first_release_continues_and_trains_nothing_again(launches, listed):
    shutil.copytree(STORED, "outputs")
    (file,) = Path("outputs").glob("search-*.yaml")
    earlier = yaml.safe_load(file.read_text())["trials"]
    file.write_text(yaml.safe_dump({"trials": earlier[:listed]})) if listed else file.unlink()

    trials = search(*RELEASED, n_trials=6)

    assert results(trials[:listed]) == results(earlier[:listed])
    assert sorted(results(trials[:4])) == sorted(results(earlier))
    assert [job.path for job in launches] == [trial["runs"][0] for trial in trials[4:]] and len(launches) == 2


def test_runs_that_no_search_began_are_not_taken_for_trials(launches):
    rl_runner.train(["-m", "env=Pendulum-v1", "total_steps=400", "algo.tau=0.5"])
    assert results(search(*SEARCH, n_trials=2)) == results(search(*SEARCH, n_trials=2, out="elsewhere"))


@pytest.mark.parametrize("sampler", ["tpe", "random", "cmaes", "nsgaii"])
def test_a_search_that_is_killed_or_extended_ends_like_an_unbroken_one(launches, sampler):
    args = [*SEARCH, "algo.gamma=interval(0.5,0.9)", f"hydra/sweeper/sampler={sampler}", "hydra.sweeper.n_jobs=2"]
    args += ["hydra.sweeper.sampler.n_startup_trials=2"] * (sampler == "tpe")
    search(*args, n_trials=2)
    launches.killed_at = 3
    with pytest.raises(SystemExit):
        search(*args, n_trials=6)
    launches.killed_at = None
    trials = search(*args, n_trials=6)
    assert len(launches) == 6
    assert results(trials) == results(search(*args, n_trials=6, out="unbroken"))
    assert search(*args, n_trials=1) == trials  # asking for fewer loses none


def test_a_damaged_record_is_named_and_can_be_rebuilt(launches):
    trials = search(*SEARCH, n_trials=2)
    (file,) = Path("outputs").glob("search-*.yaml")
    file.write_text("trials: [1, 2]")
    with pytest.raises(rl_runner.BadInput, match=f"{file.name} is damaged"):
        search(*SEARCH, n_trials=2)
    file.unlink()
    assert sorted(results(search(*SEARCH, n_trials=2))) == sorted(results(trials)) and len(launches) == 2


def test_pruning_compares_the_mean_curves_best_with_the_median_of_earlier_batches(launches):
    means = [
        [0, 10, 20, 30, 40],
        [0, 30, 40, 50, 60],  # so the medians are 0, 20, 30, 40, 50
        [-9, 21, 29, 99, 99],  # behind at step 0, which is too early, and at 200
        [0, 45, 0, 0, 1],  # its best keeps it ahead, until the last step, when there is nothing left to save
    ]
    launches.curves = [[value + offset for value in curve] for curve in means for offset in (-50, 50)]
    options = {"n_trials": 4, "n_jobs": 2, "prune_after_trials": 2}
    trials = search(*SEARCH, "seed=0,1", prune="true", **options)
    assert [(trial["score"], trial["pruned_at"]) for trial in trials] == [
        (40, None),
        (60, None),
        (None, 200),
        (1, None),
    ]
    assert search(*SEARCH, "seed=0,1", prune="true", **options) == trials

    # Without pruning the trial counts after all, and pruning then takes no score away.
    assert search(*SEARCH, "seed=0,1", **options)[2]["score"] == 99
    assert search(*SEARCH, "seed=0,1", prune="true", **options)[2]["score"] == 99


def pruned_levels(launches, later, keep, **options):
    """Four trials that stay at 10, 20, 30 and 40 come first. Gives those of the `later` levels that are pruned."""
    levels = [10, 20, 30, 40, *later]
    launches.curves = [[level] * 5 for level in levels]
    trials = search(*SEARCH, prune="true", prune_keep_percent=keep, n_trials=len(levels), **options)
    return [level for level, trial in zip(levels, trials, strict=True) if trial["pruned_at"] is not None]


@pytest.mark.parametrize(("keep", "pruned"), [(100, []), (75, [5, 15]), (25, [5, 15, 28])])
def test_the_percent_is_the_share_that_is_kept(launches, keep, pruned):
    assert pruned_levels(launches, [5, 15, 28, 35], keep) == pruned
    assert sum(was_pruned(job.run.path) for job in launches) == len(pruned)


@pytest.mark.parametrize(
    ("keep", "later", "pruned"), [(75, {}, [5, 15]), (25, {"prune_after_steps": 400}, [])], ids=["percent", "steps"]
)
def test_a_repeat_prunes_by_its_own_settings(launches, keep, later, pruned):
    assert pruned_levels(launches, [5, 15, 28, 35], 25) == [5, 15, 28]
    assert pruned_levels(launches, [5, 15, 28, 35], keep, **later) == pruned and len(launches) == 8


def test_a_verdict_does_not_outlive_the_curves_that_gave_it(launches):
    assert pruned_levels(launches, [5], 50) == [5]
    shutil.rmtree("outputs/Pendulum-v1")
    launches.clear()
    assert pruned_levels(launches, [99], 50) == []


def test_a_range_tagged_log_is_drawn_so(launches):
    args = [*SEARCH[:4], "algo.batch_size=tag(log,range(1,1000))"]
    sizes = sorted(int(trial["overrides"][0].partition("=")[2]) for trial in search(*args, n_trials=9, n_jobs=9))
    assert sizes[4] < 150


def test_a_search_that_was_pruned_by_the_inverse_percent_goes_on_so(launches, capsys):
    assert pruned_levels(launches, [5, 20, 30, 40], 75) == [5]  # as 25 did in format 2
    (file,) = Path("outputs").glob("search-*.yaml")
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"format": 2}))
    assert pruned_levels(launches, [5, 20, 30, 40, 25, 6, 25, 25], 25) == [5, 6]
    assert pruned_levels(launches, [5, 20, 30, 40, 25, 6, 25, 25, 26], 25) == [5, 6]
    assert "kept the best 75%" in capsys.readouterr().out


def test_trials_that_would_differ_in_their_task_unasked_are_refused(launches, here):
    (here / "experiment").mkdir()
    for name, repeat in (("a", 1), ("b", 2)):
        (here / f"experiment/{name}.yaml").write_text(f"env: {{action_repeat: {repeat}}}")
    args = [*SEARCH, "--config-dir", ".", "+experiment=a,b"]
    with pytest.raises(rl_runner.BadInput, match=r"cannot compare tasks.*env\.action_repeat"):
        search(*args, n_jobs=8, n_trials=8)
    assert not launches and len(search(*args, "env.action_repeat=2", n_trials=4)) == 4


def test_a_run_that_was_extended_since_is_scored_at_the_searchs_own_length(launches):
    launches.curves = [[1, 2, 3, 4, 5]]
    (trial,) = search(*SEARCH, n_trials=1)
    with Path(trial["runs"][0], "eval.csv").open("a") as file:
        file.write("500,99,0,1,,0\n")
    assert results(search(*SEARCH, n_trials=1)) == [(trial["overrides"], 5)]


def test_a_run_that_was_stopped_while_being_extended_is_not_scored_at_an_earlier_step(launches):
    launches.curves = [[1, 2, 3, 4, 5]]
    (trial,) = search(*SEARCH, n_trials=1)
    run = RunFolder(Path(trial["runs"][0]))
    run.eval_file.write_text("".join(run.eval_file.read_text().splitlines(keepends=True)[:-1]))  # off the schedule
    run.checkpoint_folder.mkdir()
    write_manifest(run.checkpoint_folder / "00000002.json", {"step": 450})
    run.write_config(run.read_config() | {"total_steps": 1000})
    run.write_record(run.read_record() | {"status": "interrupted", "step": 450})
    assert results(search(*SEARCH, n_trials=1)) == [(trial["overrides"], 5)]


def test_small_scores_can_be_told_apart(launches, capsys):
    launches.curves = [[0.012] * 5, [0.034] * 5]
    search(*SEARCH, n_trials=2)
    printed = capsys.readouterr().out
    assert printed.count("0.0120") == 3 and "Best trial: 1, with score 0.0340" in printed
    assert re.search(r"another seed: rlrun --config-dir \S+ total_steps=400 seed=1\n", printed)  # even once extended
