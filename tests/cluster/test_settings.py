import subprocess
import sys
from importlib.util import find_spec

import pytest
import yaml
from support import rlrun

import rl_runner
from rl_runner.errors import BadInput

RAY, SLURM, OPTUNA = "hydra/launcher=ray", "hydra/launcher=submitit_slurm", "hydra/sweeper=optuna"
LR = "algo.lr=interval(0.001,0.01)"
FILES = {
    "on_ray": "defaults: [override /hydra/launcher: ray]\nhydra: {launcher: {ray: {remote: {num_cpus: 3}}}}",
    "grid": "hydra: {sweeper: {params: {seed: '1,2', algo.lr: '0.1,0.2'}}}",
    "run_dir": "hydra: {run: {dir: elsewhere}}",
    "typo": "defaults: [override /hydra/launcher: submitit_slurm]\nhydra: {launcher: {partiton: long}}",
    "logging": "defaults: [override /hydra/job_logging: none]",
    "plain": "seed: 3",
}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    if not all(map(find_spec, ("ray", "submitit", "optuna"))):
        pytest.skip("needs the ray, slurm and optuna extras")
    (tmp_path / "mine/experiment").mkdir(parents=True)
    for name, text in FILES.items():
        (tmp_path / f"mine/experiment/{name}.yaml").write_text(text)
    monkeypatch.chdir(tmp_path)

    def run(*args):
        try:
            rl_runner.train(["--config-dir", "mine", "env=Pendulum-v1", *args])
        finally:
            assert [path.name for path in tmp_path.iterdir()] == ["mine"]
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([RAY], "Add -m"),
        (["+experiment=on_ray"], "Add -m"),
        (["+experiment=grid"], "Add -m"),
        (["+experiment=run_dir"], r"hydra.run \(in .*run_dir.yaml\) would have no effect"),
        (["+experiment=logging"], "hydra/job_logging would have no effect"),
        (["-m", "hydra/sweeper/sampler=random"], "a sampler only with hydra/sweeper=optuna"),
        (["-m", SLURM, "hydra/launcher/partition=long"], "not a group"),
        (["-m", SLURM, "hydra.launcher=ray"], "hydra/launcher=NAME"),
        (["-m", OPTUNA, LR, "~hydra.sweeper.sampler.seed"], "has no seed"),
        (["-m", "+experiment=on_ray", "~hydra/launcher"], "needs a value"),
        (["-m", "hydra.sweep.dir=x"], "hydra.sweep.dir would have no effect"),
        (["-m", "hydra/launcher=joblib"], "Unknown hydra/launcher 'joblib'"),
        (["-m", "hydra/launcher=slurm"], "Options: basic, ray, submitit_local, submitit_slurm"),
        (["-m", "hydra/sweeper=ax"], "Unknown hydra/sweeper 'ax'. Options: basic, optuna.$"),
        (["-m", "hydra/launcher=ray,basic"], "one launcher"),
        (["-m", "hydra.launcher.partition=long"], "choose the launcher that has it"),
        (["-m", "+experiment=typo"], "Did you mean partition"),
        (["-m", "+experiment=on_ray,plain"], "differ in their launcher"),
        (["-m", SLURM, "hydra.launcher.timeout_min=long"], "whole number"),
        (["-m", SLURM, "hydra.launcher.timeout_min=2"], "no time to train"),
        (["-m", SLURM, "hydra.launcher.setup=ls", "--dry-run"], "setup must be a list of commands"),
        (["-m", SLURM, "hydra.launcher.additional_parameters=[a]", "--dry-run"], "must be `key: value` lines"),
        (["-m", RAY, "+hydra.launcher.ray.address=a", "--dry-run"], "two sections, init and remote"),
        (["-m", RAY, "hydra.launcher.ray.init=a", "--dry-run"], "ray.init must be `key: value` lines"),
        (["-m", OPTUNA, "seed=0,1"], "nothing to search"),
        (["-m", OPTUNA, LR, "hydra.sweeper.n_jobs=0"], "at least 1"),
        (["-m", OPTUNA, LR, "hydra.sweeper.sampler.seed=null"], "seed must be a whole number"),
        (["-m", OPTUNA, LR, "hydra/sweeper/sampler=grid"], "sampler"),
        (["-m", OPTUNA, LR, "hydra.sweeper.direction=minimize"], "must be maximize"),
        (["-m", OPTUNA, LR, "hydra.sweeper.prune=median"], "true or false"),
        (["-m", OPTUNA, LR, "hydra.sweeper.prune_keep_percent=0"], "at least 1"),
        (["-m", OPTUNA, LR, "name=same"], "cannot share name=same"),
        (["-m", OPTUNA, "total_steps=100,200"], "Cannot search total_steps"),
        (["-m", OPTUNA, "algo.lr=tag(log,interval(0,1))"], "Cannot search 'algo.lr"),
        (["-m", OPTUNA, "algo.lrr=0.1,0.2", "hydra.sweeper.n_trials=2"], "No trial is valid.*algo.lrr"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(command, args, message):
    with pytest.raises(BadInput, match=message):
        command(*args)


@pytest.mark.parametrize(("choice", "extra"), [(RAY, "ray"), (SLURM, "slurm"), (OPTUNA, "optuna")])
def test_a_missing_package_names_its_extra(command, monkeypatch, choice, extra):
    monkeypatch.setitem(sys.modules, "submitit" if extra == "slurm" else extra, None)
    with pytest.raises(BadInput, match=rf"pip install \"\.\[{extra}\]\""):
        command("-m", choice)


def test_a_file_sets_the_launcher_and_the_command_line_wins(command):
    shown = command("-m", "+experiment=on_ray", "hydra.launcher.ray.remote.max_retries=7", "--cfg")
    job, plugins = yaml.safe_load_all(shown)
    assert "hydra" not in job
    assert plugins["hydra"]["launcher"]["ray"]["remote"] == {"num_cpus": 3, "num_gpus": None, "max_retries": 7}


@pytest.mark.parametrize("opening", ["defaults: [submitit_slurm]", "_target_: SlurmLauncher"])
def test_a_launcher_file_of_the_users(command, tmp_path, opening):
    (file := tmp_path / "mine/hydra/launcher/lab.yaml").parent.mkdir(parents=True)
    file.write_text(f"{opening}\npartition: long\ncomment: on ${{.partition}}")
    *_, plugins = yaml.safe_load_all(command("-m", "hydra/launcher=lab", "--cfg"))
    assert [plugins["hydra"]["launcher"][key] for key in ("comment", "timeout_min")] == ["on long", 240]
    file.write_text("_target_: hydra_plugins.hydra_submitit_launcher.submitit_launcher.SlurmLauncher")
    with pytest.raises(BadInput, match=r"Remove that line.*defaults: \[NAME\]"):
        command("-m", "hydra/launcher=lab", "--cfg")


def test_a_hydra_application_that_trains_keeps_its_own_hydra(tmp_path):
    (tmp_path / "config.yaml").write_text("mine: 1")
    code = """
import hydra, os, rl_runner
for _ in range(2):
    with hydra.initialize_config_dir(os.getcwd(), version_base=None):
        rl_runner.train(["algo=sac", "--cfg"])
        assert hydra.compose("config") == {"mine": 1}
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).count("name: sac") == 2


def test_a_file_can_hold_a_grid(command):
    *jobs, _ = yaml.safe_load_all(command("-m", "+experiment=grid", "seed=5", "--cfg"))
    assert [(job["seed"], job["algo"]["lr"]) for job in jobs] == [(5, 0.1), (5, 0.2)]


def test_a_search_can_set_a_key_and_remove_it(command):
    job, *_ = yaml.safe_load_all(command("-m", OPTUNA, LR, "env.kwargs.x=1", "~env.kwargs.x", "--cfg"))
    assert job["env"]["kwargs"] == {}


def test_a_dry_run_for_a_cluster_ignores_the_memory_of_this_machine(command):
    huge = ["-m", "buffer.capacity=1e12", "total_steps=1e12", "--dry-run"]
    with pytest.raises(BadInput, match="this machine has"):
        command(*huge)
    assert "1 jobs" in command(*huge, SLURM)


@pytest.mark.parametrize("sampler", ["tpe", "random", "cmaes", "nsgaii"])
@pytest.mark.sampled
def test_the_sampler_seed_decides_the_trials(command, sampler):
    def rates(seed):
        args = [f"hydra/sweeper/sampler={sampler}", f"hydra.sweeper.sampler.seed={seed}", "--cfg"]
        *jobs, _ = yaml.safe_load_all(command("-m", OPTUNA, LR, *args))
        return [job["algo"]["lr"] for job in jobs]

    first = rates(0)
    assert len(set(first)) == 4
    assert first == rates(0) != rates(1)


def test_slurm_needs_sbatch(tmp_path):
    pytest.importorskip("submitit")
    printed = rlrun("-m", SLURM, "env=Pendulum-v1", cwd=tmp_path, status=2, env={"PATH": str(tmp_path)})
    assert "sbatch, which is not on the PATH" in printed
    assert not any(tmp_path.iterdir())


def test_a_plain_sweep_loads_no_plugin(tmp_path):
    code = "import rl_runner, sys; rl_runner.train(['-m', 'env=Pendulum-v1', '--dry-run']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "rl_runner.jobs.launchers" in modules
    assert not {"hydra_plugins", "ray", "submitit", "optuna"}.intersection(modules)
