"""An edit that can change the numbers never passes as the same experiment unasked."""

import importlib
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from parts import TINY, returns

import rl_runner
from rl_runner import BadInput
from rl_runner.cli import resume
from rl_runner.jobs import worker
from rl_runner.jobs.launchers.local import Processes
from rl_runner.runs.folder import RunFolder, find_runs

TASK = '''
import pathlib, gymnasium, numpy as np
from edits_helper import PAY
class Task(gymnasium.Env):
    """Pays once."""
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))
    def __init__(self, model=None, log=None):
        if log:
            with open(log, "a") as file:
                file.write("made\\n")
    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}
    def step(self, action):
        return np.zeros(1, np.float32), PAY, True, False, {}
'''
RUN = [*TINY, "env=edits_task:Task", "total_steps=30", "eval.episodes=1"]
REFUSAL = r"(?s)edits_helper has changed since seed_0.*resume=false.*name=.*--accept-edits"


def write(name, text):
    """And forget the modules, as a new process would have."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    for module in ("edits_task", "edits_helper"):
        sys.modules.pop(module, None)
    importlib.invalidate_caches()


@pytest.fixture(autouse=True)
def project(here, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write("edits_task.py", TASK)
    write("edits_helper.py", "PAY = 1")


@pytest.fixture
def in_process(monkeypatch):
    """A sweep's jobs run here in turn, and `in_process[n]()` is called after the nth."""
    after = {}

    class Quiet:
        say = advance = staticmethod(lambda *_: None)

    def run(self, jobs, watch=set):
        for count, job in enumerate(jobs, 1):
            job.outcome = worker._execute(worker.Ticket(job, Path(), Path()), Quiet(), self.stop)
            after.pop(count, bool)()

    monkeypatch.setattr(Processes, "run", run)
    return after


def edit():
    write("edits_helper.py", "PAY = 2")


def contents():
    return {file: file.read_bytes() for file in Path("outputs").rglob("*") if file.is_file()}


def test_skipping_extending_and_adding_seeds_are_refused_and_prose_is_not(capsys):
    run = rl_runner.train(RUN)
    write("edits_task.py", "'''A task.'''\n# A remark.\n" + TASK.replace("Pays once.", "Pays."))
    assert rl_runner.train(RUN) == run and "warning" not in capsys.readouterr().out
    edit()
    before = contents()
    for more in ([], ["total_steps=60"], ["seed=1"], ["--dry-run"], ["seed=1", "resume=false"]):
        with pytest.raises(BadInput, match=REFUSAL):
            rl_runner.train([*RUN, *more])
    assert contents() == before
    assert returns(rl_runner.train([*RUN, "name=new"]))[30] == 2
    assert returns(rl_runner.train([*RUN, "resume=false"]))[30] == 2


def test_a_constant_that_the_script_sets_is_an_edit_and_no_sweep_trains_without_it(capsys):
    reads = "self.PAY = PAY\n        if PAY == 0 or log:"  # which assign nothing to it
    write("edits_task.py", TASK.replace("from edits_helper import PAY", "PAY = 1").replace("if log:", reads))
    assert returns(rl_runner.train(RUN))[30] == 1
    sys.modules["edits_task"].PAY = 5
    with pytest.raises(BadInput, match="the value of a constant in edits_task has changed since seed_0"):
        rl_runner.train(RUN)
    assert returns(rl_runner.train([*RUN, "name=five"]))[30] == 5
    assert rl_runner.load_results().env.nunique() == 2
    with pytest.raises((BadInput, rl_runner.RunFailed)):
        rl_runner.train([*RUN, "-m", "name=swept"])
    assert "reaches no sweep" in "".join(capsys.readouterr()) and not list(Path().glob("outputs/*/swept/*/eval.csv"))


def test_a_count_that_the_task_keeps_in_a_module_is_no_edit():
    counts = "self.t, edits_helper.MADE = 0, edits_helper.MADE + 1\n        if log:"
    write("edits_helper.py", "PAY = 1\nMADE = 0")
    write("edits_task.py", "import edits_helper" + TASK.replace("if log:", counts))
    runs = [rl_runner.train([*RUN, f"seed={seed}"]) for seed in (0, 1)]
    assert runs[0].parent == runs[1].parent and sys.modules["edits_helper"].MADE > 2


def test_resuming_is_refused_until_accepted_and_then_not_exact(stop_at):
    stop_at(RUN, 10)
    edit()
    for go_on in (lambda: rl_runner.train(RUN), lambda: resume.run(["outputs"])):
        with pytest.raises(BadInput, match=REFUSAL):
            go_on()
    record = RunFolder(rl_runner.train([*RUN, "--accept-edits"])).read_record()
    assert (record["status"], record["exact"]) == ("finished", False) and "edits_helper" in record["notes"][0]
    rl_runner.train(RUN)
    write("edits_helper.py", "PAY = 3")
    with pytest.raises(BadInput, match=REFUSAL):
        rl_runner.train(RUN)


def test_a_redone_seed_is_never_pooled_with_stale_ones(in_process):
    rl_runner.train([*RUN, "-m", "seed=0,1"])
    edit()
    with pytest.raises(BadInput, match=r"(?s)since seed_1 .*-m seed=0,1 resume=false"):
        rl_runner.train([*RUN, "resume=false"])
    in_process[1] = sys.exit
    with pytest.raises(SystemExit):
        rl_runner.train([*RUN, "-m", "seed=0,1", "resume=false"])
    assert [run.last_evaluation() and returns(run.path)[30] for run in find_runs(Path("outputs"))] == [2, None]


def test_a_job_that_starts_after_an_edit_is_refused(in_process):
    in_process[1] = edit
    with pytest.raises(BadInput, match="Since this command began, the module edits_helper has changed"):
        rl_runner.train([*RUN, "-m", "seed=0,1"])
    assert [run.status() for run in find_runs(Path("outputs"))] == ["finished", "pending"]


def test_a_waiting_job_does_not_take_over_a_folder_that_was_deleted_and_used_for_other_settings(in_process):
    def begin_anew():
        shutil.rmtree("outputs/edits_task_Task/x")
        rl_runner.train([*RUN, "name=x", "seed=1", "algo.gamma=0.5", "total_steps=1"])

    in_process[1] = begin_anew
    with pytest.raises(rl_runner.RunFailed, match=r"(?s)seed_1 holds.*algo\.gamma: 0\.5 there"):
        rl_runner.train([*RUN, "-m", "name=x", "seed=0,1"])
    assert RunFolder(Path("outputs/edits_task_Task/x/seed_1")).read_config()["algo"]["gamma"] == 0.5


def test_a_search_does_not_compare_trials_across_an_edit(in_process):
    pytest.importorskip("optuna")
    search = [*RUN, "-m", "hydra/sweeper=optuna", "algo.tau=interval(0.1,0.9)", "hydra.sweeper.n_jobs=1"]
    in_process[1] = edit
    for message in ("Since this process first read it", REFUSAL):
        with pytest.raises(BadInput, match=message):
            rl_runner.train([*search, "hydra.sweeper.n_trials=2"])
        assert len(find_runs(Path("outputs"))) == 1


def test_a_module_that_python_has_not_read_again_is_not_recorded_as_new():
    rl_runner.train(RUN)
    Path("edits_helper.py").write_text("PAY = 2")
    for module in ("edits_helper", "edits_task"):
        with pytest.raises(BadInput, match=r"importlib\.reload"):
            rl_runner.train([*RUN, "resume=false"])
        importlib.reload(sys.modules[module])
    assert returns(rl_runner.train([*RUN, "resume=false"]))[30] == 2


def test_nor_is_one_that_was_edited_between_its_import_and_the_first_run(here, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.syspath_prepend(here)
    os.utime(importlib.import_module("edits_helper").__cached__, (0, 0))  # long ago
    Path("edits_helper.py").write_text("PAY = 20")
    with pytest.raises(BadInput, match=r"importlib\.reload"):
        rl_runner.train(RUN)
    for module in ("edits_helper", "edits_task"):
        importlib.reload(sys.modules[module])
    assert returns(rl_runner.train(RUN))[30] == 20


@pytest.mark.parametrize("name", ["pay.json", "pay.txt", "pay.parquet", "pay.pt", "pay.h5"])
def test_a_file_that_the_source_names_counts(name):
    write(name, "1")
    write("edits_helper.py", f"import pathlib\nPAY = int(pathlib.Path('{name}').read_text())")
    rl_runner.train(RUN)
    write(name, "2")
    with pytest.raises(BadInput, match=f"{name} has changed"):
        rl_runner.train(RUN)


def test_so_does_a_module_that_it_imports_by_name():
    by_name = "import importlib; PAY = importlib.import_module('edits_helper').PAY"
    write("edits_task.py", TASK.replace("from edits_helper import PAY", by_name))
    rl_runner.train(RUN)
    write("edits_helper.py", "PAY = 2")
    with pytest.raises(BadInput, match=REFUSAL):
        rl_runner.train(RUN)


def test_so_does_a_file_that_a_notebook_names():
    def make():
        return importlib.import_module("edits_task").Task(model="./bot.xml")

    write("bot.xml", "<a g='9.81'/>")
    rl_runner.train(TINY, env=make)
    write("bot.xml", "<a g='60'/>")
    with pytest.raises(BadInput, match=r"bot\.xml has changed"):
        rl_runner.train(TINY, env=make)


def test_a_crash_before_any_result_can_be_fixed_and_tried_again():
    crashing = "import rl_runner\nclass Crash(rl_runner.SAC):\n    def update(self, batch): return 1 / 0\n"
    write("edits_task.py", TASK + crashing)
    with pytest.raises(rl_runner.RunFailed):
        rl_runner.train([*RUN, "algo=sac", "algo.class=edits_task:Crash"])
    write("edits_task.py", TASK + crashing.replace("1 / 0", "super().update(batch)"))
    assert returns(rl_runner.train([*RUN, "algo=sac", "algo.class=edits_task:Crash"]))[30] == 1


MODEL = {
    "bot/bot.xml": '<mujoco><compiler meshdir="meshes"/><include file="leg.xml"/></mujoco>',
    "bot/leg.xml": '<mujoco><option gravity="0 0 -9.81"/><mesh file="foot.stl"/></mujoco>',
    "bot/meshes/foot.stl": "solid 9.81",
    "bot/settings.yaml": "mass: 9.81\nmodel: leg.xml\n",
}


@pytest.mark.parametrize(
    ("override", "changed"),
    [
        ("env.kwargs.model=./bot/bot.xml", "bot/leg.xml"),
        ("env.kwargs.model=[bot/bot.xml]", "bot/meshes/foot.stl"),
        ("env.kwargs.model=bot", "bot/settings.yaml"),
        ("eval.envs.other.kwargs.model=bot/settings.yaml", "bot/leg.xml"),
    ],
)
@pytest.mark.sampled
def test_a_named_file_counts_with_what_it_includes(override, changed):
    for name, text in MODEL.items():
        write(name, text)
    rl_runner.train([*RUN, override])
    write("bot/leg.xml", MODEL["bot/leg.xml"].replace("><", ">\n  <!-- a remark -->\n  <"))
    write("bot/settings.yaml", f"# a remark\n{MODEL['bot/settings.yaml']}")
    rl_runner.train([*RUN, override])
    write(changed, MODEL[changed].replace("9.81", "60"))
    with pytest.raises(BadInput, match=r"the file \S*bot\S* has changed since seed_0"):
        rl_runner.train([*RUN, override, "seed=1"])


def test_a_file_that_changes_during_a_run_makes_it_inexact():
    write("bot.txt", "9.81")
    editor = "import os, rl_runner\nclass Editor(rl_runner.Callback):\n"
    editor += "    def on_start(self, run): os.truncate('bot.txt', 1)\n"  # unseen, as another program would be
    write("edits_task.py", TASK + editor)
    record = RunFolder(
        rl_runner.train([*RUN, "env.kwargs.model=bot.txt", "callbacks=[edits_task:Editor]"])
    ).read_record()
    assert not record["exact"] and record["notes"] == ["the file bot.txt has changed during the run"]


def test_files_that_the_run_writes_are_no_inputs():
    callback = "import rl_runner\nclass Log(rl_runner.Callback):\n    def __init__(self, to): self.to = to\n"
    callback += "    def on_start(self, run): pathlib.Path(self.to).write_text(str(run.config['seed']))\n"
    write("edits_task.py", TASK + callback)
    write("seeds.txt", "")
    for seed in (0, 1, 2, 0):
        logs = ["env.kwargs.log=made.txt", "callbacks=[{class:edits_task:Log,to:seeds.txt}]"]
        assert RunFolder(rl_runner.train([*RUN, *logs, f"seed={seed}"])).read_record()["exact"]


def test_nor_are_those_that_compiled_code_saves():
    callback = "import rl_runner, torch\nclass Save(rl_runner.Callback):\n"
    callback += "    def on_end(self, run, status): torch.save(run.config['seed'], 'last.pt')\n"
    write("edits_task.py", TASK + callback)
    for seed in (0, 1, 2, 0):
        assert RunFolder(rl_runner.train([*RUN, "callbacks=[edits_task:Save]", f"seed={seed}"])).read_record()["exact"]


def test_a_model_counts_although_the_run_writes_beside_it():
    write("bot/bot.xml", "<a g='9.81'/>")
    write("bot/scratch.xml", "<a/>")
    run = [*RUN, "env.kwargs.model=bot", "env.kwargs.log=bot/made.txt"]
    rl_runner.train(run)
    Path("bot/scratch.xml").unlink()
    assert RunFolder(rl_runner.train([*run, "seed=1"])).read_record()["exact"]
    write("bot/bot.xml", "<a g='60'/>")
    with pytest.raises(BadInput, match=r"bot\.xml in the file bot has changed since seed_0, seed_1"):
        rl_runner.train([*run, "seed=2"])


@pytest.mark.parametrize("upgraded", [False, True])
def test_an_edit_to_rlruns_own_algorithm_counts_and_an_upgrade_does_not(upgraded, capsys):
    run = RunFolder(rl_runner.train(RUN))
    record = run.read_record()
    (name,) = (name for name in record["sources"] if "rl_runner.algorithms.td3 (rlrun" in name)
    del record["sources"][name]
    record["sources"][name.replace("(rlrun ", "(rlrun 0") if upgraded else name] = "other"
    run.write_record(record | {"code": record["code"] | {"algorithm": "other"}})
    if upgraded:
        assert returns(rl_runner.train([*RUN, "total_steps=40"]))[40] == 1
        assert "warning: The source of the algorithm has changed" in capsys.readouterr().out
    else:
        with pytest.raises(BadInput, match=r"rl_runner\.algorithms\.td3 has changed"):
            rl_runner.train(RUN)


@pytest.mark.parametrize("name", [[], ["name=my run"]])
def test_a_command_whose_default_has_changed_says_how_to_continue(name, capsys):
    earlier = RunFolder(rl_runner.train([*RUN, *name]))
    config = earlier.read_config()
    config["algo"]["gamma"] = 0.5  # as if that had been the default
    earlier.write_config(config)
    before, again = contents(), [*name, *RUN, "total_steps=60"]
    if name:
        with pytest.raises(BadInput) as refusal:
            rl_runner.train(again)
        message = str(refusal.value)
    else:
        assert rl_runner.train(again).parent != earlier.path.parent
        message = capsys.readouterr().out
    assert before.items() <= contents().items() and "algo.gamma: 0.5 there, 0.99 here" in message
    assert rl_runner.train(shlex.split(message.partition(": rlrun ")[2].splitlines()[0])) == earlier.path
    assert earlier.read_config()["algo"]["gamma"] == 0.5 and "from step 30" in earlier.log_file.read_text()
    assert earlier.read_record()["step"] == 60
