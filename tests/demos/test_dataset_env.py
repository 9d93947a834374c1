"""A Minari dataset's own environment."""

import json
import shlex

import gymnasium
import numpy as np
import pytest
import yaml
from gymnasium import spaces, wrappers
from parts import TINY, returns
from support import rlrun

import rl_runner
from rl_runner.cli import demos
from rl_runner.config.compose import compose_env
from rl_runner.demos.for_run import dataset_overrides
from rl_runner.errors import BadInput

minari = pytest.importorskip("minari")
# Minari asks for an author, a link and more.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ID = "data-v0"
SWING = np.float32([[0.5], [-0.25], [1]])


@pytest.fixture
def record(here, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(here))

    def record(env, actions=SWING, eval_env=None, **spaces):
        collector = minari.DataCollector(env, **spaces)
        for seed in range(2):
            collector.reset(seed=seed)
            for action in actions:
                collector.step(action)
        collector.create_dataset(ID, eval_env=eval_env)
        collector.close()
        return here / ID / "data" / "metadata.json"

    return record


def change_spec(path, **changes):
    metadata = json.loads(path.read_text())
    path.write_text(json.dumps(metadata | {"env_spec": json.dumps(json.loads(metadata["env_spec"]) | changes)}))


def test_it_is_used_where_none_is_chosen_and_else_each_departure_is_stated(record, capsys):
    env = gymnasium.make("Pendulum-v1", g=2.0, max_episode_steps=3, render_mode="rgb_array")
    record(wrappers.ClipReward(wrappers.RecordEpisodeStatistics(env), -1e-05, 0.0))
    own = dataset_overrides(ID)
    config = compose_env(own)
    assert [config[key] for key in ("id", "kwargs", "max_episode_steps")] == ["Pendulum-v1", {"g": 2.0}, 3]
    assert config["wrappers"] == [{"class": "ClipReward", "min_reward": -1e-05, "max_reward": 0.0}]
    demos.run([ID])
    assert f"recorded for: {shlex.join(own)}\n  2 episodes" in (said := capsys.readouterr().out)
    assert "0 terminated, 2 truncated" in said
    for index in (1, 2, 3):
        with pytest.raises(BadInput) as caught:
            rl_runner.train([*TINY, "algo=bc", f"demos.path={ID}", *own[:index], *own[index + 1 :]])
        assert f"add {shlex.quote(own[index])}\n" in str(caught.value)
    plain = ["env=Pendulum-v1", "env.kwargs.g=10", "env.max_episode_steps=null", "env.wrappers=[]"]
    demos.run([ID, *plain])
    assert returns(rl_runner.train([*TINY, "algo=bc", f"demos.path={ID}", *plain, "total_steps=0"]))[0] < -100
    run = rl_runner.train([*TINY, "algo=bc", f"demos.path={ID}", *own, "total_steps=0"])
    assert returns(run)[0] == pytest.approx(-3e-05, abs=1e-6)


def test_a_saved_run_is_not_asked_again(record, toy):
    record(gymnasium.make("Pendulum-v1", g=2.0))
    task = {
        "observations": spaces.Box(-8, 8, (3,)),
        "actions": spaces.Box(-2, 2),
        "env": compose_env(["env=Pendulum-v1"]),
    }
    assert toy.load(ID, **task).action.ravel().tolist() == [0.25, -0.125, 0.5] * 2
    with pytest.raises(BadInput, match=r"env\.kwargs\.g=2\.0"):
        toy.fresh(ID, **task)


@pytest.mark.second_tier
def test_a_stored_action_space_shows_the_scale_and_every_job_saves_it(record, here):
    record(gymnasium.make("Pendulum-v1"), action_space=spaces.Box(-1, 1))
    rlrun("-m", *TINY, "algo=bc", "env=Pendulum-v1", f"demos.path={ID}", "total_steps=0", "seed=0,1", cwd=here)
    saved = [yaml.safe_load(path.read_text())["demos"] for path in here.glob("outputs/*/*/seed_*/config.yaml")]
    assert [options["rescale_actions"] for options in saved] == [True, True]


def test_the_environment_for_evaluation_counts(record):
    record(gymnasium.make("Pendulum-v1", max_episode_steps=10**6), eval_env=gymnasium.make("Pendulum-v1", g=3))
    assert dataset_overrides(ID) == ["env=Pendulum-v1", "env.kwargs.g=3"]


def test_nothing_that_a_dataset_names_is_run(record, here, monkeypatch):
    (here / "theirs.py").write_text("open('ran', 'w').close()")
    monkeypatch.syspath_prepend(here)
    path = record(gymnasium.make("Pendulum-v1"))
    kwargs = {
        "a": "${oc.env:HOME}",
        "b": ["theirs.Thing"],
        "c.d": 1,
        "e": {"_target_": "x"},
        "f": "null",
        "g": [1, None],
    }
    wrapper = {"name": "ClipAction", "entry_point": "theirs:ClipAction", "kwargs": {}}
    change_spec(path, entry_point="theirs:Env", kwargs=kwargs, additional_wrappers=[wrapper])
    config = compose_env(dataset_overrides(ID))
    assert (config["kwargs"], config["wrappers"]) == ({"f": "null", "g": [1, None]}, [])
    change_spec(path, kwargs={})
    with pytest.raises(BadInput, match=r"env\.wrappers=.*theirs:ClipAction"):
        demos.run([ID])
    for name in ("theirs:Env-v0", "Theirs-v0"):
        change_spec(path, id=name)
        with pytest.raises(BadInput, match="choose an environment with env="):
            dataset_overrides(ID)
    assert not (here / "ran").exists()


def test_other_paths_name_no_environment(toy, record):
    assert [dataset_overrides(str(path)) for path in (toy.save(toy.flat(3)), "absent-v0", "x" * 300)] == [[]] * 3


@pytest.mark.parametrize("mission", [False, True])
def test_minigrid_datasets_train(record, mission):
    pytest.importorskip("minigrid")
    env = gymnasium.make("MiniGrid-Empty-5x5-v0")
    parts = {key: env.observation_space[key] for key in ("image", "direction")}
    if mission:
        parts["mission"] = spaces.Text(40, charset="abcdefghijklmnopqrstuvwxyz ")

    class Kept(minari.StepDataCallback):
        def __call__(self, env, obs, **step):
            return super().__call__(env, {key: obs[key] for key in parts}, **step)

    record(env, [2, 2, 1, 2, 2], observation_space=spaces.Dict(parts), step_data_callback=Kept)
    settings = ["algo.hidden=[32]", "algo.batch_size=16", "algo.lr=1e-2", "total_steps=60", "eval.episodes=1"]
    run = rl_runner.train(["algo=bc", *dataset_overrides(ID), f"demos.path={ID}", *settings])
    assert returns(run)[60] == pytest.approx(0.955)
