"""Jobs on SLURM, or on submitit's imitation of it."""

import math
import os
import re
import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import psutil
import submitit
from submitit.core.utils import FailedJobError, UncompletedJobError

from rl_runner.config.tree import Config
from rl_runner.errors import BadInput
from rl_runner.ground import machine
from rl_runner.ground.stop import StopRequest
from rl_runner.jobs.launchers.base import Launcher, Submission
from rl_runner.jobs.launchers.local import least_used_gpu, memory_need
from rl_runner.jobs.worker import SHARED_FILES, Ticket, run_on_node
from rl_runner.runs.job import Job, Outcome

# Any other state, such as SUSPENDED or one that a later SLURM adds, may still lead to a result.
_ENDED = ("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_ME", "PREEMPTED", "TIMEOUT")
_FORGOTTEN = "no longer known to SLURM"
_ASK_SECONDS = 30.0
_SETTLE_SECONDS = 10.0  # PREEMPTED and NODE_FAIL may turn into PENDING, and a result may show late
_GPU_OPTIONS = {"gres", "gpus", "gpus_per_node", "gpus_per_task"}


class _Requeueable(submitit.helpers.Checkpointable):
    def __call__(self, ticket: Ticket) -> Outcome | None:
        environment = submitit.JobEnvironment()
        if environment.global_rank:  # the user's options made srun start further tasks
            return None
        if ticket.job.config["device"]["name"] == "auto":
            os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")  # SLURM sets it when it grants a GPU
        number = signal.Signals[f"SIG{environment.USR_SIG}"]
        if outcome := run_on_node(ticket, number):
            return outcome
        try:
            cast(Any, signal.getsignal(number))(number, None)  # submitit's handler, which requeues and exits, or raises
        except Exception as error:
            return Outcome("failed", f"{error} It is saved: repeat the command, or raise hydra.launcher.timeout_min.")
        return Outcome("interrupted")


@contextmanager
def _submitting() -> Iterator[None]:
    if not hasattr(signal, "SIGUSR2"):
        raise BadInput("submitit does not run on Windows. Drop hydra/launcher, or use the cluster's login node.")
    # Children inherit the mask. On Ctrl-C, submitit's local controller would kill a job that is still saving.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGHUP})
    try:
        yield
    except (FailedJobError, RuntimeError, TypeError, ValueError) as error:
        raise BadInput(f"Cannot submit the jobs: {str(error).strip()}\nCheck hydra.launcher.") from error
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _result(handle: Any) -> Outcome:
    try:
        return handle.results()[0]
    except (FailedJobError, UncompletedJobError):
        return Outcome("failed", f"Its worker gave no result. See {handle.paths.stderr}")


def _wants_gpu(job: Job) -> bool:
    return bool(job.config["device"]["name"].startswith("cuda"))


def _output(*command: str) -> str | None:
    """None if the command fails. A user's default filters must not hide jobs."""
    variables = {key: value for key, value in os.environ.items() if not key.startswith(("SQUEUE_", "SCANCEL_"))}
    return machine.output_of(*command, seconds=120, env=variables)


class Slurm(Launcher):
    poll_seconds = 1.0
    outlives_terminal = True  # a lost connection to the login node must not cost the places in the queue

    def __init__(self, options: Config, limit: int | None, stop: StopRequest) -> None:
        super().__init__(options | ({"array_parallelism": limit} if limit else {}), None, stop)
        if options["signal_delay_s"] >= 60 * options["timeout_min"]:
            raise BadInput(
                f"hydra.launcher.timeout_min={options['timeout_min']} leaves no time to train, as a job is stopped "
                f"signal_delay_s={options['signal_delay_s']} seconds early. Raise the one or lower the other."
            )
        additional = options["additional_parameters"] or {}
        self._additional = {str(key).replace("-", "_"): value for key, value in additional.items()}
        self._cluster = [f"--clusters={value}" for key, value in self._additional.items() if key.startswith("cluster")]
        self._states: dict[str, str] = {}
        self._ended_before: set[str] = set()
        self._next_question = math.inf

    def connect(self) -> None:
        for program in ("sbatch", "srun"):
            if shutil.which(program) is None:
                raise BadInput(
                    f"hydra/launcher=submitit_slurm needs SLURM's {program}, which is not on the PATH. Run this on "
                    "the cluster's login node, or rehearse here with hydra/launcher=submitit_local."
                )
        if not self._states and self._ask([]) is None:
            raise BadInput("Neither squeue nor sacct answers, so jobs could not be followed. Run squeue to see why.")

    def _sbatch_options(self, jobs: list[Job]) -> Config:
        chosen = {key: value for key, value in self.options.items() if value is not None}
        given = chosen.keys() | self._additional.keys()
        if any(map(_wants_gpu, jobs)) and not given & _GPU_OPTIONS:
            chosen["gpus_per_node"] = 1
        if not given & {"cpus_per_gpu", "cpus_per_task"}:
            chosen["cpus_per_task"] = max(job.config["device"]["threads"] for job in jobs)
        if not given & {"mem", "mem_gb", "mem_per_cpu", "mem_per_gpu"}:
            chosen["mem_gb"] = math.ceil(1.25 * max(map(memory_need, jobs)) / 2**30) + 2
        if gigabytes := chosen.pop("mem_gb", 0):  # to sbatch, 0 is the whole node
            chosen["mem"] = f"{gigabytes}GB"
        if "cpus_per_task" in chosen:  # the srun of SLURM 22.05 does not inherit it
            chosen["setup"] = ['export SRUN_CPUS_PER_TASK="$SLURM_CPUS_PER_TASK"', *chosen.get("setup", [])]
        chosen["job_name"], chosen["time"] = chosen.pop("name"), chosen.pop("timeout_min")
        requeue = {} if "no_requeue" in given else {"requeue": True}
        return chosen | {"additional_parameters": {"ntasks": 1, **requeue, **self._additional}}

    def submit(self, submissions: list[Submission]) -> None:
        """As several arrays if one may not hold them. They share the parallelism, or else follow each other."""
        parameters = self._sbatch_options([submission.ticket.job for submission in submissions])
        timeouts, parallel = parameters.pop("max_num_timeout"), parameters.pop("array_parallelism")
        settings = _output("scontrol", *self._cluster, "show", "config") or ""
        limits = re.findall(r"(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", settings)
        count = math.ceil(len(submissions) / max(1, min(map(int, limits), default=1001)))
        size, lanes = math.ceil(len(submissions) / count), min(count, parallel)
        arrays = [submissions[start : start + size] for start in range(0, len(submissions), size)]
        with _submitting():
            for number, array in enumerate(arrays):
                if number >= lanes:
                    before = arrays[number - lanes][0].handle.job_id.partition("_")[0]
                    parameters["additional_parameters"] |= {"dependency": f"afterany:{before}"}
                executor = submitit.SlurmExecutor(array[0].ticket.log.parent, timeouts)
                executor.update_parameters(**parameters, array_parallelism=(parallel + number % lanes) // lanes)
                handles = executor.map_array(_Requeueable(), [submission.ticket for submission in array])
                for submission, handle in zip(array, handles, strict=True):
                    submission.handle = handle
        self._next_question = time.monotonic()

    def _ask(self, ids: list[str]) -> dict[str, str] | None:
        """Their states. squeue needs no accounting, and sacct may answer when the controller does not."""
        mine = [*self._cluster, f"--user={os.getuid()}"]
        if (queue := _output("squeue", *mine, "--all", "--array", "--states=all", "-h", "-o", "%i %T")) is not None:
            states = dict(re.findall(r"(\S+) (\S+)", queue))
            return {job_id: states.get(job_id, _FORGOTTEN) for job_id in ids}
        arrays = {f"--jobs={','.join(sorted({job_id.partition('_')[0] for job_id in ids}))}"} if ids else ()
        if (accounts := _output("sacct", *mine, *arrays, "-o", "JobID,State", "--parsable2")) is not None:
            found = submitit.SlurmJob.watcher.read_info(accounts)
            return {job_id: found.get(job_id, {}).get("State", "UNKNOWN") for job_id in ids}
        return None

    def _has_ended(self, job_id: str) -> bool:
        return self._states.get(job_id, "").startswith((*_ENDED, _FORGOTTEN))

    def _refresh(self) -> None:
        """One question covers all jobs. While none is answered, they are waited for."""
        if time.monotonic() < self._next_question:
            return
        ids = [submission.handle.job_id for submission in self.active]
        if (states := self._ask(ids)) is not None:
            self._ended_before, self._states = set(filter(self._has_ended, ids)), states
        self._next_question = time.monotonic() + (_SETTLE_SECONDS if any(map(self._has_ended, ids)) else _ASK_SECONDS)

    def is_training(self, submission: Submission) -> bool:
        return super().is_training(submission) and self._states.get(submission.handle.job_id) != "SUSPENDED"

    def outcome(self, submission: Submission) -> Outcome | None:
        handle = submission.handle
        self._refresh()
        if handle.paths.result_pickle.exists():
            return _result(handle)
        if submission.withdrawn:
            return Outcome("interrupted")
        if not (handle.job_id in self._ended_before and self._has_ended(handle.job_id)):
            return None
        state, job = self._states[handle.job_id], submission.ticket.job
        if job.run.read_record().get("launch_id") == job.launch_id and job.action() == "skip":
            return Outcome("finished")  # though its result is not in sight
        ended = f"SLURM job {handle.job_id} " + (f"is {state}" if state == _FORGOTTEN else f"ended as {state}")
        if state.startswith(("CANCELLED", "PREEMPTED", "NODE_FAIL")):
            return Outcome("failed", f"{ended}. Repeat the command to go on.")
        if not handle.paths.stdout.exists():
            return Outcome("failed", f"{ended} and left no log in {handle.paths.folder}. {SHARED_FILES}")
        hint = " Raise hydra.launcher.mem_gb." if state.startswith("OUT_OF_ME") else ""
        return Outcome("failed", f"{ended}.{hint} See {handle.paths.stderr}")

    def withdraw(self, submissions: list[Submission]) -> None:
        _output("scancel", *self._cluster, *(submission.handle.job_id for submission in submissions))


class Rehearsal(Launcher):
    def __init__(self, options: Config, limit: int | None, stop: StopRequest) -> None:
        super().__init__(options, limit or machine.usable_cores(), stop)
        self._controllers: list[psutil.Process] = []

    def submit(self, submissions: list[Submission]) -> None:
        with _submitting():
            for submission in submissions:
                ticket, gpus = submission.ticket, self.options["gpus_per_node"]
                gpus = int(_wants_gpu(ticket.job)) if gpus is None else gpus
                if gpus == 1:  # submitit would give each job the first
                    ticket.gpu = least_used_gpu(ticket.job, machine.gpu_ids(), [s.ticket.gpu for s in self.active])
                executor = submitit.LocalExecutor(ticket.log.parent)
                executor.update_parameters(timeout_min=self.options["timeout_min"], gpus_per_node=gpus)
                submission.handle = executor.submit(_Requeueable(), ticket)
                self._controllers.append(psutil.Process(int(submission.handle.job_id)))

    def outcome(self, submission: Submission) -> Outcome | None:
        handle = submission.handle
        if not handle.done():
            return None
        if handle.paths.result_pickle.exists():
            return _result(handle)
        if self.stop.signal:
            return Outcome("interrupted")
        return Outcome("failed", f"Its process was killed (out of memory?). See {handle.paths.stderr}")

    def close(self) -> None:
        for controller in self._controllers:
            with suppress(psutil.Error):
                for process in [controller, *controller.children(recursive=True)]:
                    process.kill()
