"""Runs that released versions stored must go on loading and resuming. Never regenerate these folders; add new ones."""

import copy
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from parts import evaluations, returns
from support import rlrun

import rl_runner
from rl_runner.config.compose import Composer
from rl_runner.policies.evaluate import play, score
from rl_runner.policies.load import read_policy
from rl_runner.runs.checkpoint import Checkpoints
from rl_runner.runs.folder import RunFolder, find_runs
from rl_runner.training.agent import Agent

STORED = Path(__file__).with_name("stored")
RUNS = [run.path.relative_to(STORED) for run in find_runs(STORED)]


@pytest.fixture(params=RUNS, ids=str)
def original(request):
    return request.param


@pytest.fixture
def run(original, here):
    shutil.copytree(STORED / original.parts[0], here, dirs_exist_ok=True)
    return Path(*original.parts[1:])


def test_there_are_stored_runs():
    assert len(RUNS) >= 24


def test_its_results_and_policy_load(run):
    frame = rl_runner.load_results(run.parent)
    assert dict(zip(frame.step, frame.return_mean, strict=True)) == pytest.approx(returns(run))
    policy = rl_runner.load_policy(run)
    assert score(play(policy, policy.config), lambda: False)["return_mean"] == pytest.approx(returns(run)[60], rel=1e-3)


def tensors(state, path=""):
    if isinstance(state, torch.Tensor):
        yield path, state.numpy().tobytes()
    elif isinstance(state, dict | list | tuple):
        for key, item in state.items() if isinstance(state, dict) else enumerate(state):
            yield from tensors(item, f"{path}/{key}")


def reopened(run):
    config = RunFolder(run).read_config()
    if dataset := config["demos"]["path"]:
        config["demos"]["path"] = Path(dataset).name  # a launch would look for it; this builds the agent directly
    agent = Agent(config)
    stored = Checkpoints(run / "checkpoint").load(agent.buffer, pytest.fail)["agent"]
    before = copy.deepcopy(stored["parts"])
    agent.restore(stored)
    assert not agent.lost_an_episode
    return agent, before


def test_all_that_it_learned_is_in_its_next_checkpoint(run):
    agent, stored = reopened(run)
    kept = b"".join(content for _, content in tensors(agent.state_dict()["parts"]))
    learned = {name: stored[name] for name in ("algorithm", "reward", "normalizer", "buffer")}
    assert [path for path, content in tensors(learned) if content not in kept] == []
    assert agent.algorithm.updates == stored["algorithm"][1]["updates"][1] > 0


def test_lanes_that_took_turns_get_a_row_each(here):
    shutil.copytree(STORED / "format-1-lanes", here, dirs_exist_ok=True)
    agent, stored = reopened(Path("outputs/Pendulum-v1/td3/seed_0"))
    # 60 steps of 7 lanes, whose episodes last 5: the first four had taken their ninth step.
    assert agent.collector.lengths.tolist() == [4, 4, 4, 4, 3, 3, 3] == [len(rows) for rows in agent.reward.unscored]
    for lane, values in stored["collector"][1]["lanes"][1]["others"].items():
        assert agent.algorithm.noise.carried[lane] == values["1.noise.carried"][1].item() != 0
    for _ in range(2):
        agent.step()
    steps = agent.buffer.sample(2000)
    both = steps.length[:, 0] == 2
    assert both.any() and torch.equal(steps.next_obs[:2000][both], steps.obs[2000:][both])


def test_its_saved_config_finds_and_extends_it(run):
    before, count = evaluations(run), RunFolder(run).read_config()["env"]["count"]
    assert rl_runner.train(["--config-dir", run, "total_steps=90"]) == run
    assert evaluations(run)[:-1] == before and 90 <= max(returns(run)) < 90 + count
    assert "Resuming from step 60" in (run / "log.txt").read_text()


def test_the_command_that_made_it_still_finds_it(here):
    shutil.copytree(STORED / "format-1-lanes", here, dirs_exist_ok=True)
    run = Path("outputs/Pendulum-v1/td3/seed_0")
    assert rl_runner.train(shlex.split(RunFolder(run).read_record()["command"])[1:]) == run


@pytest.fixture(params=["format-1-more-parts/outputs/Pendulum-v1/ppo", "format-1-datasets/outputs/Dash-v0/iql"])
def variant(request, here, probed_here):
    """A stored run whose algorithm is a user's, with other `added_options` than the base class."""
    folder, *rest, algo = request.param.split("/")
    shutil.copytree(STORED / folder, here, dirs_exist_ok=True)
    (here / f"stored_{algo}.py").write_text(f"import rl_runner\nclass Mine(rl_runner.{algo.upper()}): ...")
    file = Path(*rest, algo, "seed_0/config.yaml")
    file.write_text(file.read_text().replace(f"class: {algo}", f"class: stored_{algo}:Mine"))
    return file.parent


def test_a_variants_run_is_extended_and_pooled_with_a_new_seed(variant):
    assert rl_runner.train(["--config-dir", variant, "seed=1"]) == variant.with_name("seed_1")
    with pytest.warns(UserWarning, match="different code"):
        frame = rl_runner.load_results(variant.parent)
    assert set(zip(frame.experiment, frame.seed, strict=True)) == {(variant.parent.name, 0), (variant.parent.name, 1)}
    assert rl_runner.train(["--config-dir", variant, "total_steps=90"]) == variant


def test_a_variants_policy_is_built_from_its_runs_config(variant):
    run = RunFolder(variant)
    assert read_policy(run.policy_file("last").read_bytes, variant, run.read_config()).step == 60  # as for init.from


def test_a_recording_loads():
    assert "2 episodes" in rlrun("demos", "format-1/dash.npz", "--env", "Dash-v0", cwd=STORED)


@pytest.mark.parametrize(("change", "stays"), [("env.parallel=true", True), ("env.max_episode_steps=7", False)])
def test_only_another_task_has_a_stored_runs_open_keys_settled_again(change, stays):
    composer = Composer([STORED / "format-1-more-parts/outputs/Pendulum-v1/ppo/seed_0"])
    assert composer.compose([change]).config["settled"] == stays
