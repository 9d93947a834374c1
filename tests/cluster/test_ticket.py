import pytest

from rl_runner.jobs import worker
from rl_runner.runs.job import Job


@pytest.mark.parametrize("has_own_copy", [False, True])
def test_a_worker_without_the_shared_folder_fails_and_writes_nothing(tmp_path, monkeypatch, has_own_copy):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(worker, "_VISIBLE_WITHIN_SECONDS", 0)
    job = Job({"total_steps": 1}, "outputs/env/td3/seed_0", "td3", "rlrun name=${unresolved}", {}, 0)
    if has_own_copy:
        job.run.path.mkdir(parents=True)
        job.run.config_file.touch()
    before = sorted(tmp_path.rglob("*"))

    outcome = worker.run_on_node(worker.Ticket(job, tmp_path, tmp_path / "outputs/.launcher/now/job_0.log"))

    assert outcome.status == "failed" and "shared file system" in outcome.error
    assert sorted(tmp_path.rglob("*")) == before
