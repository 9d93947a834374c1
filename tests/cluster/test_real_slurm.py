"""Against SLURM's own daemons, which run only in namespaces of their own: a network of loopback alone, and PIDs.

They take six minutes, and need root and Debian 13's slurm-wlm (Debian 12's needs a cgroup plugin).
"""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from cluster.helpers import FATED, evaluations, record, run_folder, started
from support import wait_for

pytestmark = pytest.mark.skipif(not os.environ.get("RLRUN_TEST_SLURM"), reason="set RLRUN_TEST_SLURM=1")

SWEEP = ["-m", "hydra/launcher=submitit_slurm", *FATED, "total_steps=600", "algo.train_every=10", "eval.every=100"]


class Cluster:
    def __init__(self, first_process, folder, project):
        self.prefix = ["nsenter", f"--target={first_process}", "--net", "--pid", "--mount", "--uts", f"--wd={project}"]
        self.env, self.project = {"SLURM_CONF": str(folder / "slurm.conf")}, project

    def run(self, *command):
        return subprocess.check_output([*self.prefix, *command], env=os.environ | self.env, text=True).strip()

    def sweep(self, *args):
        return started(*SWEEP, *args, cwd=self.project, env=self.env, prefix=self.prefix)

    @contextmanager
    def held_sweep(self, *args, status=0):
        """The job `held` crawls from step 100 until the block ends. `calm` has the numbers that it must end with."""
        (self.project / "hold").touch()
        with self.sweep("env.kwargs.fate=held,calm", *args) as sweep:
            wait_for(lambda: self.has_logged("1", "step 600/600") or sweep.poll() is not None)
            wait_for(lambda: (self.project / "under-way").exists() or sweep.poll() is not None)
            assert sweep.poll() is None, sweep.communicate()[0]
            yield sweep
            (self.project / "hold").unlink()
            self.printed, _ = sweep.communicate(timeout=300)
        assert sweep.returncode == status, self.printed

    def has_logged(self, job, text):
        return any(text in log.read_text() for log in self.project.glob(f"outputs/.launcher/*/job_{job}.log"))

    def ends_unbroken(self):
        held, calm = (run_folder(self.project, name) for name in ("held", "calm"))
        return record(held)["status"] == "finished" and record(held)["exact"] and evaluations(held) == evaluations(calm)


@pytest.fixture
def slurm(project, tmp_path):
    if os.geteuid() or not all(map(shutil.which, ("unshare", "nsenter", "ip", "slurmd", "slurmctld"))):
        pytest.skip("needs root, unshare, nsenter, ip and slurm-wlm")
    if int(re.search(r"\d+", subprocess.check_output(["slurmd", "-V"], text=True))[0]) < 24:
        pytest.skip("this slurmd cannot run without a cgroup plugin; that of Debian 13 can")
    (folder := tmp_path / "slurm").mkdir()
    namespaces = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    command = [*namespaces, "sh", Path(__file__).with_name("one_node_slurm.sh"), folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "up\n", [log.read_text() for log in folder.glob("*.log")]
        yield Cluster(psutil.Process(holder.pid).children()[0].pid, folder, project)


def test_a_sweep_larger_than_an_array_starts_each_job_once_on_its_own_gpu(slurm):
    with slurm.sweep("env.kwargs.fate=gpu", "seed=0,1,2", "device=auto", "hydra.launcher.gpus_per_task=1") as sweep:
        printed, _ = sweep.communicate(timeout=300)
    assert sweep.returncode == 0, printed
    assert printed.count("Running in process") == 3
    assert set(re.findall(r"Its GPUs are \[(.*)\]", printed)) == {"0", "1"}
    assert not list(slurm.project.glob("outputs/.launcher/*/*_1_log.out"))  # the log of a second task


def test_a_job_out_of_time_is_requeued_and_ends_like_an_unbroken_one(slurm):
    with slurm.held_sweep("hydra.launcher.timeout_min=2", "hydra.launcher.signal_delay_s=50", "resume=false"):
        wait_for(lambda: slurm.has_logged("0", "out of time"))
    assert slurm.printed.count("held/seed_0] Running in process") == 2
    assert "held/seed_0] Resuming from step" in slurm.printed and slurm.ends_unbroken()


def test_a_suspended_job_is_waited_for(slurm):
    with slurm.held_sweep() as sweep:
        slurm.run("scontrol", "suspend", "1_0")
        time.sleep(65)  # rlrun asks twice in this time
        assert slurm.run("squeue", "-h", "-o", "%T") == "SUSPENDED" and sweep.poll() is None
        slurm.run("scontrol", "resume", "1_0")
    assert slurm.ends_unbroken()


PREEMPT = ["sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true"]


@pytest.mark.parametrize(("command", "state"), [(["scancel", "1_0"], "CANCELLED"), (PREEMPT, "PREEMPTED")])
def test_a_job_that_slurm_ends_is_reported_and_a_repeat_finishes_it(slurm, command, state):
    with slurm.held_sweep(status=1) as sweep:
        wait_for(lambda: slurm.run("squeue", "-h", "-o", "%i") == "1_0")
        slurm.run(*command)
        sweep.wait(200)
    assert f"held/seed_0 failed. SLURM job 1_0 ended as {state}" in slurm.printed
    with slurm.sweep("env.kwargs.fate=held,calm") as sweep:
        printed, _ = sweep.communicate(timeout=300)
    assert "held/seed_0] Resuming from step" in printed and slurm.ends_unbroken()


def test_a_job_that_slurm_preempts_and_requeues_ends_like_an_unbroken_one(slurm):
    with slurm.held_sweep("hydra.launcher.partition=requeueing"):
        wait_for(lambda: slurm.run("squeue", "-h", "-o", "%i") == "1_0")
        slurm.run(*PREEMPT)
        wait_for(lambda: slurm.run("squeue", "-h", "-o", "%T", "--partition=requeueing") == "PENDING")
    assert "held/seed_0] Resuming from step" in slurm.printed and slurm.ends_unbroken()


def test_ctrl_c_saves_the_running_job_and_empties_the_queue(slurm):
    (slurm.project / "hold").touch()
    with slurm.sweep("env.kwargs.fate=held", "seed=0,1", "-j", "1") as sweep:
        wait_for((slurm.project / "under-way").exists)
        os.kill(psutil.Process(sweep.pid).children()[0].pid, signal.SIGINT)
        printed, _ = sweep.communicate(timeout=100)
    assert sweep.returncode == 130, printed
    waiting, saved = sorted(record(run)["step"] for run in slurm.project.glob("outputs/*/*/seed_*"))
    assert waiting == 0 and saved >= 100
    wait_for(lambda: not slurm.run("squeue", "-h"), seconds=30)
