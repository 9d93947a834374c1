import os
import signal

import pytest
from cluster.helpers import FATED, evaluations, record, run_folder, started
from support import rlrun, wait_for

pytest.importorskip("hydra_plugins.hydra_submitit_launcher")

LOCAL, SLURM = "hydra/launcher=submitit_local", "hydra/launcher=submitit_slurm"


def test_a_preempted_job_is_requeued_and_a_killed_one_stops_no_other(project):
    fates = "env.kwargs.fate=killed,preempted,calm"
    printed = rlrun("-m", LOCAL, *FATED, fates, "resume=false", cwd=project, status=1)

    assert "killed/seed_0 failed. Its process was killed" in printed
    calm, preempted = run_folder(project, "calm"), run_folder(project, "preempted")
    assert record(calm)["status"] == record(preempted)["status"] == "finished"
    assert evaluations(preempted) == evaluations(calm)
    # SIGTERM saves in place; the requeue signal brings a new process, which must not start over for resume=false.
    assert printed.count("preempted/seed_0] Resuming from step") == 2
    assert printed.count("preempted/seed_0] Running in process") == 2
    assert not list(project.rglob("*.replaced-*"))

    assert list(project.glob("outputs/.launcher/*/job_2.log"))
    assert {path.name for path in project.glob("[!_s]*")} == {"fated.py", "outputs"}
    assert not list(project.rglob(".hydra"))


@pytest.fixture
def slurm(tmp_path):
    """Stand-ins for SLURM's commands, which accept a job array and never run it."""
    folder = tmp_path / "bin"
    folder.mkdir()
    scripts = {
        "sbatch": f'cp "$1" {folder}/script; echo "Submitted batch job 7"',
        "sacct": f'touch {folder}/asked; printf "JobID|State|NodeList\\n7_0|$STATE|n1\\n7_1|$STATE|n1\\n"',
        "scancel": f'echo "$@" > {folder}/cancelled',
        "srun": "exit 1",
    }
    for name, text in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / name).chmod(0o755)
    return folder, {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


TWO_JOBS = ["-m", SLURM, *FATED, "env.kwargs.fate=calm", "seed=0,1"]


def test_slurm_gets_the_resources_and_a_job_without_a_log_points_to_the_file_system(project, slurm):
    folder, env = slurm
    options = ["device=cuda", "device.threads=3", "hydra.launcher.partition=long", "-j", "1"]
    printed = rlrun(*TWO_JOBS, *options, cwd=project, status=1, env=env | {"STATE": "FAILED"})
    assert "seed_1 failed. SLURM job 7_1 ended as FAILED and left no log" in printed
    assert "shared file system" in printed
    script = (folder / "script").read_text()
    for option in ("array=0-1%1", "partition=long", "cpus-per-task=3", "gpus-per-node=1", "mem=3GB", "signal=USR2@120"):
        assert f"#SBATCH --{option}\n" in script
    assert f"--output={project}/outputs/.launcher/" in script


@pytest.mark.parametrize(("number", "cancels"), [(signal.SIGINT, True), (signal.SIGHUP, False)])
def test_ctrl_c_cancels_slurm_jobs_and_a_lost_terminal_does_not(project, slurm, number, cancels):
    folder, env = slurm
    heeding = ["env", "--default-signal=HUP"]  # the tests may be running under nohup
    with started(*TWO_JOBS, cwd=project, env=env | {"STATE": "PENDING"}, prefix=heeding) as sweep:
        wait_for((folder / "asked").exists)
        sweep.send_signal(number)
        printed, _ = sweep.communicate(timeout=60)
    assert sweep.returncode == 128 + number, printed
    assert [file.read_text() for file in folder.glob("cancelled")] == ["7_0 7_1\n"] * cancels
    assert bool(list(project.glob("outputs/.launcher/*/keep-going"))) != cancels
