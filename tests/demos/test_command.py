import numpy as np
import pytest
from parts import TINY
from support import rlrun

import rl_runner
from rl_runner.cli import demos
from rl_runner.errors import BadInput

# Lists every module that the process imports.
SHOW_IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}


def imported(output):
    return {line.split("|")[-1].strip() for line in output.splitlines() if line.startswith("import time:")}


def test_summary_for_an_environment(toy, tmp_path):
    obs, acs, rews = toy.episodes(4, 2, 4)
    arrays = {"obs": obs, "acs": acs, "rews": rews}
    toy.save({key: toy.ragged(episodes) for key, episodes in arrays.items()})
    flags = ["--env", "MountainCarContinuous-v0", "--episodes", 2, "--allow-pickle", "--ends", "terminated"]
    flags.append("--no-rescale-actions")
    output = rlrun("demos", "demos.bin", *flags, "env.max_episode_steps=4", cwd=tmp_path, env=SHOW_IMPORTS)
    assert [line for line in output.splitlines() if not line.startswith("import time:")] == [
        f"demonstrations: {toy.path}",
        "  layout: Baselines GAIL npz (obs, acs, rews)",
        "  2 episodes (the first of 3), 6 steps, mean return 13.5",
        "  1 terminated, 1 truncated",
        "  repair: 1 episode that may have been cut: read as terminated",
        "  repair: clipped 2 of 6 actions to the bounds (furthest out: 3)",
    ]
    assert "h5py" in imported(output) and "torch" not in imported(output)
    assert list(tmp_path.iterdir()) == [toy.path]


def test_summary_without_an_environment(toy, tmp_path):
    output = rlrun("demos", toy.save(toy.flat(5, 3)), cwd=tmp_path)
    assert "2 episodes, 8 steps, mean return 21.5" in output
    assert "observations of shape (2,) and actions of shape (1,)" in output


def test_help_imports_nothing_heavy(tmp_path):
    output = rlrun("demos", "--help", cwd=tmp_path, env=SHOW_IMPORTS)
    assert "--allow-pickle" in output
    assert "argparse" in imported(output) and "numpy" not in imported(output)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--env", "CartPole-v1"], "the environment has observations of shape (4,)"),
        (["--episodes", "0"], "at least 1"),
        (["--env", "CartPole-v1", "algo=sac"], "'algo=sac' is not a setting of the form env.key=value"),
        (["env.max_episode_steps=5"], "add --env ID"),
    ],
)
def test_bad_input(toy, tmp_path, args, cause):
    assert cause in rlrun("demos", toy.save(toy.flat(3)), *args, cwd=tmp_path, status=2)


def test_a_run_starts_only_once_the_scale_of_the_actions_is_known(toy, here, capsys):
    path = toy.save({"obs": np.ones((3, 3)), "actions": [-1, 0, 1.0], "rewards": np.ones(3), "timeouts": [0, 0, 1]})
    command = [*TINY, "env=Pendulum-v1", "total_steps=0", f"demos.path={path}"]
    with pytest.raises(BadInput, match=r"demos\.rescale_actions=true.*demos\.rescale_actions=false"):
        rl_runner.train(command)
    assert list(here.iterdir()) == [path]
    for rescale in (False, True):
        rl_runner.train([*command, f"demos.rescale_actions={rescale}"])
    capsys.readouterr()
    demos.run([str(path), "--env", "Pendulum-v1", "--rescale-actions"])
    assert "repair: rescaled the actions" in capsys.readouterr().out
