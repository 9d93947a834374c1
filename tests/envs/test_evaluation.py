import json
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from parts import TINY, WALK, compose, evaluations, fingerprint, logged, returns
from support import rlrun

import rl_runner
from rl_runner import BadInput
from rl_runner.cli import eval as eval_command
from rl_runner.config.eval_envs import evaluated_configs
from rl_runner.envs.player import Step
from rl_runner.ground.seeds import derive_seed
from rl_runner.policies.evaluate import play, score
from rl_runner.training.agent import Agent


def record(run):
    return json.loads((run / "run.json").read_text())


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ("Shared", "went on differently"),
        ("Shared env.kwargs.noise=0.001", "went on differently"),
        ("Disconnecting", "raised ConnectionError"),
    ],
)
def test_a_copy_that_would_disturb_training_is_refused(here, env, cause):
    with pytest.raises(BadInput, match=rf"(?s){cause}.*eval.on=process.*eval.on=training_env.*eval.episodes=0"):
        rl_runner.train([*TINY, *f"env=envs.awkward:{env}".split()])
    assert not list(here.iterdir())


def test_another_process_is_no_help_where_the_simulator_is_outside_both(here):
    with pytest.raises(BadInput, match=r"(?s)the line is closed.*Set eval.on=training_env"):
        rl_runner.train([*TINY, "env=envs.awkward:Served", "eval.on=process"])


@pytest.mark.second_tier
def test_a_simulator_that_starts_once_is_refused_with_a_fix_that_works(here):
    overrides = [*TINY, "env=envs.awkward:Once", "name=x", "total_steps=45"]
    assert "already started.\nSet eval.on=process" in rlrun(*overrides, cwd=here, status=2)
    rlrun(*overrides, "eval.on=process", cwd=here)
    run = here / "outputs/envs.awkward_Once/x/seed_0"
    assert {length for _, length in logged(run, "episode_length")} == {7}
    assert returns(run) == {0: 7, 40: 7, 45: 7}


@pytest.mark.parametrize("place", ["process", "training_env"])
@pytest.mark.second_tier
def test_the_place_of_evaluation_changes_no_number(here, place):
    overrides = [*WALK, "env.normalize_obs=true", "env.train_wrappers=[toys:PayDouble]", "total_steps=50"]
    assert fingerprint(rl_runner.train([*overrides, f"eval.on={place}"])) == fingerprint(rl_runner.train(overrides))


def test_policies_that_wait_for_the_episodes_end_survive_a_stop_and_an_extension(here, interrupt):
    overrides = [*TINY, "env=Pendulum-v1", "env.max_episode_steps=45", "eval.every=10"]
    waiting = [*overrides, "eval.on=training_env"]
    interrupt(lambda loop: len(loop.agent.evaluator.waiting) == 3 and loop.step % 10)
    with pytest.raises(SystemExit):
        rl_runner.train(waiting)
    assert list(returns(rl_runner.train([*waiting, "total_steps=73"]))) == [*range(0, 71, 10), 73]
    assert fingerprint(rl_runner.train(waiting)) == fingerprint(rl_runner.train(overrides))


def test_without_evaluations_the_last_policy_is_still_saved(here, capsys):
    overrides = [*TINY, "env=Pendulum-v1", "env.max_episode_steps=9"]
    run, evaluated = rl_runner.train([*overrides, "eval.episodes=0"]), rl_runner.train(overrides)
    assert (evaluations(run), record(run)["status"], rl_runner.load_policy(run).step) == ([], "finished", 100)
    assert (run / "train.csv").read_text() == (evaluated / "train.csv").read_text()
    eval_command.run([str(run)])
    assert "(10 episodes" in capsys.readouterr().out


@pytest.mark.parametrize(("most", "warnings"), [(6, 1), (7, 0)])
def test_an_episode_is_scored_in_part_only_when_asked(here, capsys, most, warnings):
    run = rl_runner.train([*TINY, "env=envs.awkward:Plain", f"eval.max_steps={most}", "eval.cut=scored"])
    assert capsys.readouterr().out.count("cut episodes short") == len(record(run)["warnings"]) == warnings
    eval_command.run([str(run)])
    assert capsys.readouterr().out.count("cut episodes short") == warnings


def test_an_episode_that_first_outlasts_the_limit_in_mid_run_saves_and_ends_it(here):
    task = [
        *TINY,
        "algo=dqn",
        "env=envs.pitfalls:Corridor",
        "eval.max_steps=90",
        "eval.cut=refused",
    ]  # random walks get through
    with pytest.raises(rl_runner.RunFailed, match=r"still going at eval\.max_steps=90.*eval\.cut=scored"):
        rl_runner.train(task)
    run = rl_runner.train([*task, "eval.cut=scored"])
    assert "Resuming" in (run / "log.txt").read_text() and returns(run)[0] == -90


def test_success_is_read_by_its_keys_convention(here):
    runs = (rl_runner.train([*TINY, *task, "total_steps=0"]) for task in (["env=toys:Walk-v0"], ["env=Dash-v0"]))
    assert [rl_runner.load_policy(run).config["eval"]["success"] for run in runs] == ["any", "last"]


@pytest.mark.parametrize(("rule", "rate"), [("last", 0), ("any", 1)])
def test_success_counts_at_the_last_step_or_at_any(here, rule, rate):
    run = rl_runner.train([*TINY, "env=envs.awkward:Brief", f"eval.success={rule}", "total_steps=7"])
    assert (evaluations(run)[0], logged(run, "episode_success")) == (f"0,7.0,0.0,7.0,{rate}.0", [(7, rate)])


def test_a_success_that_only_another_environment_reports_counts_at_any_step(here, probed_here):
    run = rl_runner.train([*TINY, "env=envs.awkward:Plain", "eval.envs.other=envs.awkward:Brief", "total_steps=1"])
    assert rl_runner.load_results(run)["other/success_rate"].tolist() == [1, 1]


@pytest.mark.parametrize(("own", "other"), [("Brief", "BriefGoal"), ("BriefGoal", "Brief")])
def test_environments_that_count_success_differently_need_a_choice(here, probed_here, own, other):
    command = [*TINY, f"env=envs.awkward:{own}", f"eval.envs.other=envs.awkward:{other}", "--dry-run"]
    with pytest.raises(BadInput, match=r"eval\.success=any or eval\.success=last"):
        rl_runner.train(command)
    rl_runner.train([*command, "eval.success=last"])


def test_a_policy_without_a_success_scores_0_in_a_table_where_its_task_reports_some(here, probed_here):
    task = ["env=envs.awkward:Lucky", f"env.kwargs.wins='{derive_seed(1, 'evaluation', 0)}'"]
    runs = [rl_runner.train([*TINY, *task, "eval.episodes=1", "total_steps=1", f"seed={seed}"]) for seed in (0, 1)]
    assert eval_command.run([*map(str, runs), "-m", f"{task[1]},nobody", "--out", "scores.json"]) == 0
    assert [row["success_rate"] for row in json.loads((here / "scores.json").read_text())] == [0, None, 1, None]


def test_only_another_id_is_evaluated_without_the_tasks_arguments():
    config = compose("env=Pendulum-v1", "env.kwargs.g=5", "eval.envs=[Pendulum-v1,MountainCarContinuous-v0]")
    arguments = {name: one["env"]["kwargs"] for name, one in evaluated_configs(config).items()}
    assert arguments == {"Pendulum-v1": {"g": 5}, "MountainCarContinuous-v0": {}}


def test_draws_from_spaces_repeat_whatever_the_evaluations(here):
    overrides = [*TINY, "env=envs.awkward:Sampling", "total_steps=50"]
    rare, frequent = (rl_runner.train([*overrides, f"eval.every={every}"]) for every in (50, 10))
    assert fingerprint(rare)["algorithm"] == fingerprint(frequent)["algorithm"]
    assert record(rare)["exact"] is True
    other_seed = rl_runner.train([*overrides, "eval.every=50", "seed=1"])
    rows = [next((run / "checkpoint").glob("*.bin")).read_bytes()[:8] for run in (rare, other_seed)]
    assert rows[0] != rows[1]


def test_an_environment_that_does_not_repeat_is_not_exact(here):
    run = rl_runner.train([*TINY, "env=envs.awkward:Unseeded", "total_steps=1"])
    assert record(run)["exact"] is False
    assert "does not repeat" in record(run)["warnings"][0]


class OwnGenerator(gymnasium.Wrapper):
    def __init__(self, env, reseeds, of_torch):
        super().__init__(env)
        self.make = (lambda seed: torch.Generator().manual_seed(seed)) if of_torch else np.random.default_rng
        self.rng, self.reseeds, self.of_torch = self.make(42), reseeds, of_torch

    def reset(self, *, seed=None, options=None):
        if self.reseeds > 0:
            self.rng, self.reseeds = self.make(seed), self.reseeds - 1
        drawn = torch.randint(1000, (), generator=self.rng) if self.of_torch else self.rng.integers(1000)
        return self.env.reset(seed=int(drawn))


def with_own_generator(reseeds, of_torch):
    wrapper = f"{{class:'{__name__}:OwnGenerator',reseeds:{reseeds},of_torch:{of_torch}}}"
    return [*TINY, "env=Pendulum-v1", f"env.wrappers=[{wrapper}]", "total_steps=1"]


@pytest.mark.parametrize("of_torch", [False, True])
def test_a_generator_that_reset_leaves_alone_gets_each_episodes_seed(here, of_torch):
    runs = [rl_runner.train([*with_own_generator(0, of_torch), "total_steps=0", f"seed={seed}"]) for seed in (0, 1)]
    assert not record(runs[0])["warnings"]
    assert first_draws(rl_runner.load_policy(runs[0]).config) != first_draws(rl_runner.load_policy(runs[1]).config)


def first_draws(config):
    envs = Agent(config).envs
    envs.begin()
    return envs.obs[:, 0].tolist()


class Sampler:
    def __init__(self):
        self.rng = np.random.default_rng(42)


class WithSampler(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.sampler = Sampler()

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=int(self.sampler.rng.integers(1000)))


def test_so_does_one_inside_a_helper_in_each_copy_but_not_in_stored_runs(here, probed_here):
    task = [*TINY, "env=Pendulum-v1", f"env.wrappers=['{__name__}:WithSampler']", "env.count=2", "total_steps=0"]
    config = rl_runner.load_policy(rl_runner.train([*task, "eval.episodes=1"])).config
    assert len(set(first_draws(config))) == 2
    assert len(set(first_draws(config | {"env": config["env"] | {"own_startup": False}}))) == 1


class Crowd(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.people = [SimpleNamespace(rng=np.random.default_rng())]

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=int(self.people[0].rng.integers(10**6)))


def test_another_seed_of_evaluation_reaches_the_generators_of_a_list_of_helpers(here, probed_here):
    task = [*TINY, "env=Pendulum-v1", f"env.wrappers=['{__name__}:Crowd']", "total_steps=0", "eval.episodes=1"]
    policy = rl_runner.load_policy(rl_runner.train(task))
    for own_startup in (True, False):
        config = policy.config | {"env": policy.config["env"] | {"own_startup": own_startup}}
        assert len({score(play(policy, config | {"seed": seed}))["return_mean"] for seed in (1, 2)}) == 2


class Maze(gymnasium.Env):
    """Shows a draw for each episode, and pays the one that its first reset made."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self):
        self.rng, self.layout = np.random.default_rng(0), None

    def reset(self, *, seed=None, options=None):
        self.layout = self.layout or self.rng.random()
        return self.rng.random(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, "f"), self.layout, False, True, {}


def mazes(num_envs):
    return gymnasium.vector.SyncVectorEnv([Maze] * num_envs)


@pytest.mark.parametrize("maker", ["Maze", "mazes"])
def test_what_such_a_generator_gives_only_the_first_reset_stays_as_it_was(here, maker):
    run = rl_runner.train([*TINY, f"env={__name__}:{maker}", "env.count=2", "total_steps=8"])
    paid = [*returns(run).values(), *(value for _, value in logged(run, "episode_return"))]
    assert paid == pytest.approx([np.random.default_rng(0).random()] * len(paid), rel=1e-5)
    assert len(set(first_draws(rl_runner.load_policy(run).config))) == 2


@pytest.mark.parametrize("reseeds", [1, 1000])
def test_one_that_is_made_from_the_first_seed_or_from_each_needs_none(here, reseeds):
    assert not record(run := rl_runner.train([*with_own_generator(reseeds, False), "env.count=2"]))["warnings"]
    assert rl_runner.load_policy(run).config["env"]["own_startup"] is False


def test_the_columns_describe_the_episodes():
    def episodes():
        for number, rewards in enumerate([[1, 1], [2, 2, 2, 2]]):
            yield Step(None, None, None, episode=number)
            for left, reward in reversed(list(enumerate(rewards))):
                yield Step(None, None, None, 0, reward, not left, success=number, episode=number)

    assert score(episodes()) == {"return_mean": 5, "return_std": 3, "length_mean": 3, "success_rate": 0.5}
