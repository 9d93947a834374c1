"""One run, through the command line as a real process."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from parts import TINY, WALK, fingerprint, returns
from support import PROCESS_ENV, RLRUN, rlrun, wait_for

import rl_runner
from rl_runner.cli.main import main


@pytest.mark.parametrize("args", [["--help"], ["algo=td4"], ["algo.lr=-1"], ["list"], ["status"]], ids=" ".join)
def test_help_and_config_errors_do_not_wait_for_heavy_imports(tmp_path, args):
    done = subprocess.run([sys.executable, "-X", "importtime", *RLRUN[1:], *args], cwd=tmp_path, capture_output=True)
    imported = set(re.findall(r"\| +(\S+)$", done.stderr.decode(), re.MULTILINE))
    assert "rl_runner.cli.main" in imported
    assert not imported & {"torch", "pandas", "mujoco", "matplotlib"}


def test_help_and_list_name_what_there_is(tmp_path):
    assert "rlrun algo=td3 env=Hopper-v4" in rlrun("--help", cwd=tmp_path)
    assert {"td7", "dqfd", "her", "rnd", "cuda", "Hopper-v4,"} <= set(rlrun("list", cwd=tmp_path).split())


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["repotr"], "report"),
        (["algo=td4"], "td3"),
        (["--multi-run"], "--multi-run"),
        (["resume", "x"], "not a folder"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(tmp_path, args, message):
    assert message in rlrun(*args, cwd=tmp_path, status=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval run --policy best --policy last", "--policy takes one value"),
        ("record run --out a.npz --out b.npz", "--out takes one value"),
        ("--config-name a --config-name config", "--config-name takes one value"),
        ("eval run -m env.kwargs.g=5,6 env.kwargs.g=12", "env.kwargs.g is given twice"),
        ("demos file --env Pendulum-v1 env=Hopper-v4", "env.id is given twice"),
    ],
)
def test_no_argument_is_dropped_for_a_later_one(here, monkeypatch, capsys, command, message):
    monkeypatch.setattr(sys, "argv", ["rlrun", *command.split()])
    assert main() == 2
    assert message in capsys.readouterr().err


def test_a_run_prints_plain_lines_and_leaves_only_its_results(tmp_path):
    output = rlrun("algo=TD3", "env=halfcheetah-v4", "total_steps=1e2", "eval.episodes=1", "name=007", cwd=tmp_path)
    assert "ends within the warm-up" in output
    assert re.search(r"^step 100/100  return -?\d+\.\d", output, re.MULTILINE)
    assert output.splitlines()[-1] == "Results are in outputs/HalfCheetah-v4/007/seed_0"
    assert "out of date" not in output and "\x1b" not in output
    assert [path.name for path in tmp_path.iterdir()] == ["outputs"]
    assert re.fullmatch(r"0 -?\d+\.\d\n100 -?\d+\.\d\n", (tmp_path / "outputs/HalfCheetah-v4/007/0.txt").read_text())


def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    env = {**PROCESS_ENV, "TERM": "xterm", "COLUMNS": "150"}
    process = subprocess.Popen([*RLRUN, *WALK], cwd=tmp_path, env=env, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert process.wait() == 0
    assert re.search(r"━.*step 100/100  return \S+  success \S+  [\d,]+ steps/s  0:00:00 left", shown.decode())


def test_a_failed_run_exits_with_1_and_status_says_why(tmp_path):
    broken = ["env=toys:Counter", "env.max_episode_steps=5", "env.kwargs.bad=reward", "env.kwargs.bad_at=50"]
    assert "At step 50, the environment's reward is infinite" in rlrun(*broken, *TINY, cwd=tmp_path, status=1)
    assert re.search(r"failed +50 +100 +50% +5\.00 +At step 50", rlrun("status", cwd=tmp_path))


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda sent: sent.name)
@pytest.mark.sampled
def test_a_signalled_run_resumes_to_the_same_numbers(here, start, sent):
    killed, run = sent == signal.SIGKILL, here / "outputs/toys_Walk-v0/mine/seed_0"
    overrides = [*WALK, "name=mine", f"checkpoint.every_seconds={0.05 if killed else 1000}"]
    process = start(*overrides, "total_steps=1e6")
    wait_for(lambda: (run / "eval.csv").exists() and len(returns(run)) > 2)
    process.send_signal(signal.SIGSTOP)
    if killed:
        assert " running " in rlrun("status", cwd=here)
        assert f"already running in process {process.pid}" in rlrun(*overrides, "total_steps=1e6", cwd=here, status=2)
    process.send_signal(sent)
    process.send_signal(signal.SIGCONT)
    output = process.communicate()[0]
    assert process.returncode == (-sent if killed else 128 + sent)
    assert " interrupted " in rlrun("status", cwd=here)
    if not killed:
        assert "Stopped and saved" in output
        assert json.loads((run / "run.json").read_text())["step"] >= 80

    overrides += [f"total_steps={max(returns(run)) + 80}", "checkpoint.every_seconds=1000"]
    assert fingerprint(rl_runner.train(overrides)) == fingerprint(rl_runner.train([*overrides, "out=unbroken"]))
    assert "Resuming from step" in (run / "log.txt").read_text()


@pytest.mark.second_tier
def test_resume_uses_the_saved_config_whatever_the_yaml_says_now(here, interrupt):
    rlrun("init", "conf", cwd=here)
    overrides, file = ["--config-dir", "conf", *WALK], here / "conf/algo/td3.yaml"
    file.write_text(file.read_text().replace("gamma: 0.99", "gamma: 0.5 "))
    unbroken = rl_runner.train([*overrides, "out=unbroken"])
    assert "gamma: 0.5\n" in (unbroken / "config.yaml").read_text()
    interrupt(lambda loop: loop.step > 50)
    with pytest.raises(SystemExit):
        rl_runner.train(overrides)
    file.write_text("broken: [")
    (here / "outputs").rename("moved")
    rlrun("resume", "moved", cwd=here)
    assert fingerprint(here / "moved" / unbroken.relative_to("unbroken")) == fingerprint(unbroken)
    assert "Nothing to resume" in rlrun("resume", "moved", cwd=here)
