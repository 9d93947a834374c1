import os
import re
import signal

import pytest
from cluster.helpers import FATED, evaluations, record, run_folder, started
from support import rlrun, wait_for

import rl_runner

pytestmark = pytest.mark.second_tier

pytest.importorskip("submitit")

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


STAND_INS = {
    "sbatch": 'n=$(( $(ls $B | grep -c script) + 7 )); cp "$1" $B/script$n; echo "Submitted batch job $n"',
    # Each question takes the next line of `states`, and the last one stays.
    "state": "head -1 $B/states | tee -a $B/told; [ $(wc -l < $B/states) = 1 ] || sed -i 1d $B/states",
    "squeue": "[ -e $B/script7 ] || exit 0; s=$(state); [ $s = down ] && exit 1\n"
    "[ $s = gone ] || for id in 7 7_0 7_1; do echo $id $s; done",
    "sacct": "echo Slurm accounting storage is disabled >&2; exit 1",
    "scontrol": "echo MaxArraySize = ${ARRAY:-1001}",
    "scancel": 'echo "$@" > $B/cancelled',
    "srun": "exit 1",
}


@pytest.fixture
def slurm(project, tmp_path, monkeypatch):
    """Stand-ins for SLURM's commands, which accept jobs and never run them."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name, text in STAND_INS.items():
        (folder / name).write_text(f"#!/bin/sh\nB={folder}\n{text}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(project)
    for name in ("_ASK_SECONDS", "_SETTLE_SECONDS", "Slurm.poll_seconds"):
        monkeypatch.setattr(f"rl_runner.jobs.launchers.slurm.{name}", 0)
    return folder


ON_SLURM = ["-m", SLURM, "env=Pendulum-v1"]
TWO_JOBS = [*ON_SLURM, "seed=0,1"]


def failures(slurm, states, *options, jobs=2):
    (slurm / "states").write_text("".join(f"{state}\n" for state in states.split()))
    with pytest.raises(rl_runner.RunFailed) as raised:
        rl_runner.train([*ON_SLURM, f"seed=range({jobs})", *options])
    return str(raised.value)


def sbatch_options(script):
    return set(re.findall(r"#SBATCH --(.*)", script.read_text()))


def test_slurm_gets_the_resources_and_a_job_without_a_log_points_to_the_file_system(project, slurm):
    said = failures(slurm, "FAILED", "device=cuda", "device.threads=3", "hydra.launcher.partition=long", "-j", "1")
    assert "SLURM job 7_1 ended as FAILED and left no log" in said and "shared file system" in said
    wanted = "array=0-1%1 partition=long cpus-per-task=3 gpus-per-node=1 mem=3GB signal=USR2@120 ntasks=1 requeue"
    assert sbatch_options(slurm / "script7") >= set(wanted.split())
    assert f"--output={project}/outputs/.launcher/" in (slurm / "script7").read_text()


def test_the_users_own_options_replace_ours(slurm):
    failures(slurm, "FAILED", "device=cuda", "+hydra.launcher.additional_parameters={gpus:1,mem:9G,no-requeue:true}")
    options = sbatch_options(slurm / "script7")
    assert {"gpus=1", "mem=9G", "no-requeue"} <= options and not {"gpus-per-node=1", "requeue"} & options


@pytest.mark.parametrize(
    ("states", "ending"),
    [
        ("SUSPENDED SUSPENDED SUSPENDED RUNNING SPECIAL_EXIT SPECIAL_EXIT TIMEOUT", "ended as TIMEOUT"),
        ("RUNNING PREEMPTED PENDING NODE_FAIL PENDING down down down RUNNING PREEMPTED", "ended as PREEMPTED. Repeat"),
        ("RUNNING gone", "is no longer known to SLURM"),
    ],
)
def test_a_job_is_followed_without_accounting_until_it_has_ended_for_good(slurm, states, ending):
    assert failures(slurm, states).count(ending) == 2
    assert not (slurm / "cancelled").exists()


def test_sacct_answers_when_squeue_does_not_and_one_of_them_must(project, slurm):
    (slurm / "squeue").write_text("#!/bin/sh\nexit 1")
    with pytest.raises(rl_runner.BadInput, match="Neither squeue nor sacct"):
        rl_runner.train(TWO_JOBS)
    assert not (project / "outputs").exists()
    (slurm / "sacct").write_text("#!/bin/sh\nprintf 'JobID|State\\n7_[0-1]|CANCELLED by 0\\n'")
    assert failures(slurm, "unused").count("ended as CANCELLED by 0") == 2


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (4, [{"array=0-2%1"}, {"array=0-2%1"}, {"array=0-1%2"}]),
        (2, [{"array=0-2%1"}, {"array=0-2%1"}, {"array=0-1%1", "dependency=afterany:7"}]),
    ],
)
def test_a_sweep_beyond_the_largest_array_is_split_and_keeps_its_limit(slurm, monkeypatch, limit, expected):
    monkeypatch.setenv("ARRAY", "3")
    failures(slurm, "gone", "-j", str(limit), jobs=8)
    scripts = [sbatch_options(slurm / f"script{number}") for number in (7, 8, 9)]
    assert [{option for option in script if option.startswith(("array", "dep"))} for script in scripts] == expected


@pytest.mark.parametrize(("number", "cancels"), [(signal.SIGINT, True), (signal.SIGHUP, False)])
def test_ctrl_c_cancels_slurm_jobs_and_a_lost_terminal_does_not(project, slurm, number, cancels):
    (slurm / "states").write_text("PENDING\n")
    heeding = ["env", "--default-signal=HUP"]  # the tests may be running under nohup
    with started(*TWO_JOBS, cwd=project, env={"PATH": os.environ["PATH"]}, prefix=heeding) as sweep:
        wait_for((slurm / "told").exists)
        sweep.send_signal(number)
        printed, _ = sweep.communicate(timeout=60)
    assert sweep.returncode == 128 + number, printed
    assert [file.read_text() for file in slurm.glob("cancelled")] == ["7_0 7_1\n"] * cancels
    assert bool(list(project.glob("outputs/.launcher/*/*.keep-going"))) != cancels
