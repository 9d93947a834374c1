"""Ray tries a public address to learn its own, so here it only ever runs in a network that has nothing but loopback."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from cluster.helpers import FATED, alive, evaluations, kill_tree, record, run_folder, started
from support import wait_for

pytestmark = pytest.mark.second_tier

pytest.importorskip("ray")

RAY = ["-m", "hydra/launcher=ray", *FATED]
HEAD = "127.0.0.1:6399"
opt_in = pytest.mark.skipif(not os.environ.get("RLRUN_TEST_RAY_CLUSTER"), reason="set RLRUN_TEST_RAY_CLUSTER=1")


@pytest.fixture
def network():
    """The words that put a command into the test's own network, and its environment variables."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("a network namespace needs unshare, nsenter and ip")
    command = ["unshare", *user, "--net", "sh", "-c", "ip link set lo up && echo up && exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # Not pytest's folder: the paths of Ray's sockets must be short.
    with (
        subprocess.Popen(command, **pipes) as holder,
        tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as scratch,
    ):
        if holder.stdout.readline() != "up\n":
            pytest.skip("no network namespace can be made here")
        prefix = ["nsenter", f"--target={holder.pid}", "--net", *(["--user", "--preserve-credentials"] if user else [])]
        yield prefix, {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": scratch, "HOME": scratch, "RAY_ADDRESS": "local"}


def test_two_jobs_and_ctrl_c(project, network):
    prefix, env = network
    args = [*RAY, "env.kwargs.fate=calm,slow", "total_steps=1000", "algo.train_every=10", "eval.every=500"]
    with started(*args, "+hydra.launcher.ray.init.num_cpus=2", cwd=project, env=env, prefix=prefix) as sweep:
        lines = []
        for line in sweep.stdout:
            lines.append(line)
            if "calm/seed_0] finished" in line:
                break
        assert sweep.poll() is None, "".join(lines)
        wait_for((project / "under-way").exists)
        family = psutil.Process(sweep.pid).children(recursive=True)
        os.killpg(sweep.pid, signal.SIGINT)
        printed = "".join(lines) + sweep.communicate(timeout=60)[0]
    assert sweep.returncode == 130, printed
    calm, slow = (record(run_folder(project, name)) for name in ("calm", "slow"))
    assert (calm["status"], calm["step"]) == ("finished", 1000)
    assert slow["status"] == "interrupted" and slow["step"] >= 100
    assert len(list(project.glob("outputs/.launcher/*/job_*.log"))) == 2
    assert {path.name for path in project.glob("[!_]*")} == {"fated.py", "outputs", "under-way"}
    wait_for(lambda: not alive(family), seconds=1)


@opt_in
@pytest.mark.parametrize(("option", "seen"), [("null", ["0", "1"]), ("0", ["", ""])])
def test_device_auto_gets_a_gpu_of_its_own_or_sees_none(project, network, option, seen):
    prefix, env = network
    args = [*RAY, "env.kwargs.fate=gpu", "seed=0,1", "device=auto", f"hydra.launcher.ray.remote.num_gpus={option}"]
    node = "+hydra.launcher.ray.init={num_cpus:2,num_gpus:2}"  # Ray believes it
    with started(*args, node, cwd=project, env=env, prefix=prefix) as sweep:
        printed, _ = sweep.communicate(timeout=120)
    assert sorted(re.findall(r"Its GPUs are \[(.*)\]", printed)) == seen, printed


@pytest.fixture
def cluster(network, tmp_path):
    """A head, and a second node on which `private` is another folder."""
    prefix, env = network
    private = tmp_path / "private"
    private.mkdir()
    program = str(Path(sys.executable).with_name("ray"))
    # The token lands in the test's own HOME. Older releases of Ray have no such command and need none.
    subprocess.run([*prefix, program, "get-auth-token", "--generate"], env=os.environ | env, capture_output=True)
    ray = [program, "start", "--block", "--disable-usage-stats", "--num-cpus=1"]
    ray += ["--object-store-memory=100000000", "--node-ip-address=127.0.0.1"]
    head = [*ray, "--head", "--port=6399", "--include-dashboard=false"]
    second = shlex.join([*ray, f"--address={HEAD}", '--resources={"second": 9}'])
    hidden = ["unshare", "--mount", "sh", "-c", f"mount -t tmpfs none {private} && exec {second}"]
    nodes = []
    try:
        for number, command in enumerate((head, hidden)):
            log = tmp_path / f"node_{number}.log"
            with log.open("w") as file:
                variables = os.environ | env | {"PYTHONUNBUFFERED": "1"}
                nodes.append(subprocess.Popen([*prefix, *command], env=variables, cwd="/", stdout=file, stderr=file))
            wait_for(lambda log=log: "Ray runtime started" in log.read_text() or nodes[-1].poll() is not None)
            assert nodes[-1].poll() is None, log.read_text()
        yield private, nodes
    finally:
        for node in nodes:
            if node.poll() is None:
                kill_tree(node.pid)
            node.wait()


@opt_in
def test_two_nodes(project, network, cluster):
    (prefix, env), (private, nodes) = network, cluster

    def sweep(*args, status):
        with started(
            *RAY, f"hydra.launcher.ray.init.address={HEAD}", *args, cwd=project, env=env, prefix=prefix
        ) as run:
            printed, _ = run.communicate(timeout=300)
        assert run.returncode == status, printed
        return printed

    # The killed worker's job is resumed from its checkpoint, and the broken one stops no other.
    printed = sweep("env.kwargs.fate=killed,calm,broken", "checkpoint.every_seconds=0.01", "resume=false", status=1)
    assert "broken/seed_0 failed" in printed and "the simulator broke" in printed
    assert "killed/seed_0] Resuming from step" in printed
    assert evaluations(run_folder(project, "killed")) == evaluations(run_folder(project, "calm"))

    # With no retry left, the loss is that job's alone.
    (project / "sent-killed-130").unlink()
    on_second = "+hydra.launcher.ray.remote.resources={second:1}"
    no_retry = "hydra.launcher.ray.remote.max_retries=0"
    printed = sweep("env.kwargs.fate=killed,calm", "seed=1", on_second, no_retry, status=1)
    assert "killed/seed_1 failed. Ray reports WorkerCrashedError" in printed
    assert record(run_folder(project, "calm", seed=1))["status"] == "finished"

    printed = sweep("env.kwargs.fate=calm", f"out={private}", on_second, status=1)
    assert "does not see" in printed and "shared file system" in printed
    assert not list(Path(f"/proc/{nodes[1].pid}/root{private}").iterdir())
