"""Jobs on SLURM, or on submitit's imitation of it, through hydra-submitit-launcher."""

from __future__ import annotations

import math
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar
from unittest.mock import patch

import psutil
import submitit
from hydra_plugins.hydra_submitit_launcher.submitit_launcher import BaseSubmititLauncher, LocalLauncher, SlurmLauncher
from submitit.core.utils import FailedJobError, UncompletedJobError

from rl_runner import machine
from rl_runner.config.tree import Config
from rl_runner.errors import BadInput
from rl_runner.jobs.cluster.remote import RemoteLauncher, Submission, outcome_of
from rl_runner.jobs.cluster.task import SHARED_FILES, Ticket, bare_config, run_ticket, ticket_context
from rl_runner.jobs.job import Job, Outcome
from rl_runner.jobs.pool import memory_need
from rl_runner.runs.heartbeat import is_beating

_ASK_SLURM_SECONDS = 60.0


class _OnSubmitit(RemoteLauncher):
    plugin: ClassVar[type[BaseSubmititLauncher]]
    requeue_signal = int(submitit.JobEnvironment._usr_sig())

    def parameters(self, jobs: list[Job]) -> Config:
        parameters = {key: value for key, value in self.options.items() if value is not None}
        wants_gpu = any(job.config["device"]["name"].startswith("cuda") for job in jobs)
        if wants_gpu and not parameters.keys() & {"gres", "gpus_per_task"}:
            parameters.setdefault("gpus_per_node", 1)
        return parameters

    def submit(self, tickets: list[Ticket]) -> list[Any]:
        folder = Path(tickets[0].log).parent
        launcher = self.plugin(submitit_folder=str(folder), **self.parameters([ticket.job for ticket in tickets]))
        launcher.setup(hydra_context=ticket_context(), task_function=run_ticket, config=bare_config())
        handles: list[Any] = []
        map_array = submitit.AutoExecutor.map_array

        def keep_handles(*arguments: Any) -> list[Any]:
            handles.extend(map_array(*arguments))
            return []  # leaves the plugin nothing to wait for

        # Children inherit the mask. On Ctrl-C, submitit's local controller would kill a job that is still saving.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGHUP})
        try:
            with patch.object(submitit.AutoExecutor, "map_array", keep_handles):
                launcher.launch([[ticket.encode()] for ticket in tickets], initial_job_idx=0)
        except (FailedJobError, RuntimeError, TypeError, ValueError) as error:
            raise BadInput(f"Cannot submit the jobs: {str(error).strip()}\nCheck hydra.launcher.") from error
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return handles

    def read_result(self, handle: Any) -> Outcome:
        try:
            return outcome_of(handle.results()[0])
        except (FailedJobError, UncompletedJobError):
            return Outcome("failed", f"Its worker gave no result. See {handle.paths.stderr}")


class OnSlurm(_OnSubmitit):
    plugin = SlurmLauncher
    poll_seconds = 1.0
    outlives_terminal = True  # a lost connection to the login node must not cost the places in the queue

    def __init__(self, options: Config, limit: int | None) -> None:
        super().__init__(options | ({"array_parallelism": limit} if limit else {}), None)
        self._asked = -math.inf
        if options["signal_delay_s"] >= 60 * options["timeout_min"]:
            raise BadInput(
                f"hydra.launcher.timeout_min={options['timeout_min']} leaves no time to train, as a job is stopped "
                f"signal_delay_s={options['signal_delay_s']} seconds early. Raise the one or lower the other."
            )
        if not isinstance(options["setup"] or [], list):
            raise BadInput("hydra.launcher.setup must be a list of commands, such as ['module load cuda'].")

    def connect(self) -> None:
        for program in ("sbatch", "srun"):
            if shutil.which(program) is None:
                raise BadInput(
                    f"hydra/launcher=submitit_slurm needs SLURM's {program}, which is not on the PATH. Run this on "
                    "the cluster's login node, or rehearse here with hydra/launcher=submitit_local."
                )

    def parameters(self, jobs: list[Job]) -> Config:
        parameters = super().parameters(jobs)
        if "cpus_per_gpu" not in parameters:
            parameters.setdefault("cpus_per_task", max(job.config["device"]["threads"] for job in jobs))
        if not parameters.keys() & {"mem_per_cpu", "mem_per_gpu"}:
            parameters.setdefault("mem_gb", math.ceil(1.25 * max(map(memory_need, jobs)) / 2**30) + 2)
        if parameters.get("mem_gb") == 0:  # to sbatch, 0 is the whole node
            del parameters["mem_gb"]
        return parameters

    def outcome(self, submission: Submission) -> Outcome | None:
        handle = submission.handle
        if handle.paths.result_pickle.exists():
            return self.read_result(handle)
        if submission.cancelled:
            saving = submission.has_started and is_beating(submission.ticket.job.run.heartbeat_file)
            return None if saving else Outcome("interrupted")
        # Left alone, submitit comes to ask only every ten minutes. One question covers all jobs.
        overdue = time.monotonic() - self._asked > _ASK_SLURM_SECONDS
        if overdue:
            self._asked = time.monotonic()
        if not handle.done(force_check=overdue):
            return None
        state = handle.state
        if state == "COMPLETED" or handle.paths.result_pickle.exists():
            return self.read_result(handle)  # waits a little for the file to show
        ended = f"SLURM job {handle.job_id} ended as {state}"
        if not handle.paths.stdout.exists() and not state.startswith("CANCELLED"):
            return Outcome("failed", f"{ended} and left no log in {handle.paths.folder}. {SHARED_FILES}")
        hint = " Raise hydra.launcher.mem_gb." if state.startswith("OUT_OF_ME") else ""
        return Outcome("failed", f"{ended}.{hint} See {handle.paths.stderr}")

    def cancel(self, submissions: list[Submission]) -> None:
        # One call: submitit's own makes one for each job.
        with suppress(OSError):
            subprocess.run(["scancel", *(submission.handle.job_id for submission in submissions)], check=False)

    def close(self) -> None:
        """SLURM's jobs have no process here."""


class OnLocalExecutor(_OnSubmitit):
    plugin = LocalLauncher

    def __init__(self, options: Config, limit: int | None) -> None:
        super().__init__(options, limit or machine.usable_cores())
        self._controllers: list[psutil.Process] = []

    def connect(self) -> None:
        """There is nothing to reach."""

    def submit(self, tickets: list[Ticket]) -> list[Any]:
        handles = super().submit(tickets)
        self._controllers += [psutil.Process(int(handle.job_id)) for handle in handles]
        return handles

    def outcome(self, submission: Submission) -> Outcome | None:
        handle = submission.handle
        if not handle.done():
            return None
        if handle.paths.result_pickle.exists():
            return self.read_result(handle)
        if submission.cancelled:
            return Outcome("interrupted")
        return Outcome("failed", f"Its process was killed (out of memory?). See {handle.paths.stderr}")

    def cancel(self, submissions: list[Submission]) -> None:
        """There is no queue."""

    def close(self) -> None:
        for controller in self._controllers:
            with suppress(psutil.Error):
                for process in [controller, *controller.children(recursive=True)]:
                    process.kill()
