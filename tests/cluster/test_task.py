import pytest
from hydra.core.utils import run_job

from rl_runner.jobs.cluster import task
from rl_runner.jobs.job import Job


@pytest.mark.parametrize("has_own_copy", [False, True])
def test_a_worker_without_the_shared_folder_fails_and_writes_nothing(tmp_path, monkeypatch, has_own_copy):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(task, "_VISIBLE_WITHIN_SECONDS", 0)
    job = Job({"total_steps": 1}, "outputs/env/td3/seed_0", "td3", "rlrun name=${unresolved}", {}, 0)
    if has_own_copy:
        job.run.path.mkdir(parents=True)
        job.run.config_file.touch()
    before = sorted(tmp_path.rglob("*"))
    ticket = task.Ticket(job, str(tmp_path), str(tmp_path / "outputs/.launcher/now/job_0.log"))

    config = task.TicketLoader().load_sweep_config(None, [ticket.encode()])
    returned = run_job(task.run_ticket, config, "hydra.sweep.dir", "hydra.sweep.subdir", task.ticket_context())

    assert returned.return_value.status == "failed"
    assert "shared file system" in returned.return_value.error
    assert sorted(tmp_path.rglob("*")) == before
