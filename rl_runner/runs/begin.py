"""What is written for a job before it trains."""

from collections.abc import Callable

from rl_runner.config import definitions
from rl_runner.config.declarations import added_options
from rl_runner.config.tree import Config
from rl_runner.ground.files import write_atomically
from rl_runner.runs.claim import claim
from rl_runner.runs.job import Job
from rl_runner.runs.lock import RunLock
from rl_runner.runs.seal import folder_seal, keep_key, key_file, policy_seal
from rl_runner.runs.trust import needs_seal


def seal_jobs(jobs: list[Job], say: Callable[[str], None]) -> None:
    """Before they are claimed or sent anywhere."""
    with_code = [job for job in jobs if job.definitions or needs_seal(job.config)]
    if with_code and not keep_key():
        say(f"note: Cannot write {key_file()}, so later commands may ask for --trust to open these runs.")
    for job in with_code:
        job.seal, job.policy_seal = folder_seal(job.config, job.module_folder, job.definitions), policy_seal(job.config)


def claim_folder(job: Job) -> None:
    """From here on `rlrun status` and `rlrun resume` know the job, even if it never gets to start."""
    origin: Config = {"command": job.command, "tuned": job.tuned, "module_folder": job.module_folder, "seal": job.seal}
    origin |= {"unread_options": job.watched, "added_options": added_options(job.config)}
    record = {"status": "interrupted", "step": 0, **origin}
    job.path = str(claim(job.run, job.config, job.label, record).path)
    if job.definitions and not job.run.has_started():
        write_atomically(job.run.path / definitions.FILE_NAME, job.definitions)
        job.run.write_config(job.config)
        job.run.write_record(record)  # an earlier claim's seal is of its own definitions


def start_over(job: Job, say: Callable[[str], None]) -> None:
    with RunLock(job.run) as lock:
        if job.action() != "restart":  # the process that had the run has saved it meanwhile
            return
        cause = "warning: There is no checkpoint to go on from, so this run starts over. " * job.config["resume"]
        say(f"{cause}The earlier run is now in {lock.set_aside()}")
    claim_folder(job)
