import os
import signal
from statistics import fmean

import psutil
import pytest
import yaml
from cluster.helpers import TINY, alive, evaluations, record, started
from support import REPO, rlrun, wait_for

import rl_runner
from rl_runner.config.compose import Composer

pytestmark = pytest.mark.second_tier

pytest.importorskip("optuna")

OPTUNA = ["-m", "hydra/sweeper=optuna", "env=fated:Fated", *TINY]


def saved_search(project):
    (file,) = project.glob("outputs/search-*.yaml")
    return yaml.safe_load(file.read_text())


def final_return(folder):
    return float(evaluations(folder)[-1].split(",")[1])


def test_the_example_finds_the_best_trial_and_a_repeat_runs_nothing(tmp_path):
    args = ["-m", "--config-dir", REPO / "examples/search", "+experiment=pendulum", *TINY, "hydra.sweeper.n_trials=2"]
    # One at a time, with the second proposal resting on the first one's score.
    args += ["hydra.sweeper.n_jobs=1", "hydra.sweeper.sampler.n_startup_trials=1"]
    printed = rlrun(*args, cwd=tmp_path)
    search = saved_search(tmp_path)
    scores = [final_return(tmp_path / trial["runs"][0]) for trial in search["trials"]]
    assert [trial["score"] for trial in search["trials"]] == scores and len(set(scores)) == 2
    assert search["complete"] and search["best"]["score"] == max(scores)
    assert f"with score {max(scores):.1f}: {' '.join(search['best']['overrides'])}" in printed

    assert rlrun(*args, cwd=tmp_path).count("has already run 200 steps") == 2
    assert saved_search(tmp_path) == search
    assert [path.name for path in tmp_path.iterdir()] == ["outputs"]


def test_failed_and_invalid_trials_do_not_end_a_search_on_a_launcher(project):
    pytest.importorskip("submitit")
    space = ["env.kwargs.fate=broken,calm", "algo.gamma=0.9,7", "hydra.sweeper.n_trials=10", "seed=0,1"]
    printed = rlrun(*OPTUNA, *space, "hydra/launcher=submitit_local", cwd=project, status=1)

    search = saved_search(project)
    errors = " ".join(trial["error"] or "" for trial in search["trials"])
    assert "the simulator broke" in errors and "algo.gamma" in errors
    assert search["complete"] and len(search["trials"]) == 10
    assert printed.count("Running in process") == 4  # equal trials share their runs
    best = search["best"]
    assert best["overrides"] == ["env.kwargs.fate=calm", "algo.gamma=0.9"] and len(best["runs"]) == 2
    assert best["score"] == fmean(final_return(project / run) for run in best["runs"])


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("env=Pendulum-v1,Hopper-v4", "cannot compare tasks"),
        ("+experiment=a,b", "cannot compare tasks"),
        ("+experiment=a,longer", "lengths.*differs from the first trial in total_steps"),
        ("hydra.sweeper.n_trials=20000", "limit is 10,000"),
    ],
)
def test_searches_that_are_refused(here, argument, message):
    (here / "experiment").mkdir()
    for name, env in (("a", "Pendulum-v1"), ("b", "MountainCarContinuous-v0")):
        (here / f"experiment/{name}.yaml").write_text(f"env: {{id: {env}}}")
    (here / "experiment/longer.yaml").write_text("env: {id: Pendulum-v1}\ntotal_steps: 123_456")
    command = ["-m", "hydra/sweeper=optuna", "hydra.sweeper.n_jobs=8", "algo.tau=interval(0.1,0.2)", "--dry-run"]
    with pytest.raises(rl_runner.BadInput, match=message):
        rl_runner.train([*command, "--config-dir", ".", argument])


def test_a_search_needs_evaluations(here, monkeypatch):
    compose = Composer.compose

    def without_evaluation(self, arguments):
        result = compose(self, arguments)
        result.config["eval"]["episodes"] = 0
        return result

    monkeypatch.setattr(Composer, "compose", without_evaluation)
    with pytest.raises(rl_runner.BadInput, match="episodes=0 makes none"):
        rl_runner.train(["-m", "hydra/sweeper=optuna", "algo.tau=0.1,0.2", "--dry-run"])


def test_searching_the_tasks_own_settings_is_warned_of(here, capsys):
    rl_runner.train(["-m", "hydra/sweeper=optuna", "env=Pendulum-v1", "env.kwargs.g=5,10", "--dry-run"])
    assert "env.kwargs.g changes the task" in capsys.readouterr().err


def test_ctrl_c_saves_the_trial_ends_the_search_and_leaves_no_process(project):
    pytest.importorskip("submitit")
    space = ["algo.lr=interval(0.001,0.01)", "hydra.sweeper.n_jobs=2", "env.kwargs.fate=slow", "total_steps=100000"]
    with started(*OPTUNA, *space, "hydra/launcher=submitit_local", "-j", "1", cwd=project) as search:
        wait_for((project / "under-way").exists)
        family = psutil.Process(search.pid).children(recursive=True)
        os.killpg(search.pid, signal.SIGINT)
        printed, _ = search.communicate(timeout=60)
    assert search.returncode == 130, printed
    assert "Repeat the command to continue" in printed and "Traceback" not in printed
    assert family and not alive(family)
    waiting, saved = sorted(record(run)["step"] for run in project.glob("outputs/*/*/seed_0"))
    assert waiting == 0 and saved >= 100


def test_pruning_stops_a_running_job_and_a_repeat_leaves_it_stopped(project):
    args = [*OPTUNA, "env.kwargs.fate=hopeless,calm", "total_steps=2000", "algo.train_every=20", "eval.every=100"]
    args += [f"hydra.sweeper.{option}" for option in ("n_trials=2", "n_jobs=1", "prune=true", "prune_after_trials=1")]
    args += ["hydra.sweeper.prune_after_steps=100"]
    printed = rlrun(*args, cwd=project)
    calm, hopeless = saved_search(project)["trials"]
    assert (calm["pruned_at"], hopeless["pruned_at"], hopeless["score"]) == (None, 100, None), printed
    stopped = record(project / hopeless["runs"][0])
    assert stopped["status"] == "interrupted" and 100 <= stopped["step"] < 2000
    assert "Repeat the command" not in printed
    assert " pruned " in rlrun("status", cwd=project)
    assert "Nothing to resume" in rlrun("resume", "outputs", cwd=project)
    assert "Resuming" not in rlrun(*args, cwd=project)


def test_a_trial_that_was_extended_keeps_its_score(here):
    search = [*OPTUNA, "algo.lr=interval(0.001,0.01)", "hydra.sweeper.n_trials=1", "-j", "1", "env=Pendulum-v1"]
    search += ["env.max_episode_steps=5", "eval.every=40"]
    rl_runner.train([*search, "total_steps=70"])
    (file,), first = here.glob("outputs/search-*.yaml"), saved_search(here)
    for steps in (120, 70):
        rl_runner.train([*search, f"total_steps={steps}"])
    assert yaml.safe_load(file.read_text()) == first


def test_pruning_ignores_the_odd_evaluation_that_an_extension_has_yet_to_drop(here, monkeypatch):
    search = [*OPTUNA, "algo.lr=interval(0.001,0.01)", "hydra.sweeper.n_trials=1", "hydra.sweeper.prune=true"]
    search += ["env=toys:Counter", "env.max_episode_steps=5", "env.kwargs.bad=crash", "env.kwargs.bad_at=75"]
    search += ["eval.every=40", "-j", "1"]
    rl_runner.train([*search, "total_steps=70"])
    judged = []
    monkeypatch.setattr("rl_runner.jobs.search.study.Study.lags", lambda _, trial, step, score: judged.append(step))
    with pytest.raises(rl_runner.RunFailed):
        rl_runner.train([*search, "total_steps=120"])
    assert judged == [0, 40]
