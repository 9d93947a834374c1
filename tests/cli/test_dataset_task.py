"""A dataset's own environment is the default, and only the default."""

import json
from pathlib import Path

import pytest
import yaml

import rl_runner

SPEC = {"id": "Pendulum-v1", "entry_point": "gymnasium.envs.classic_control.pendulum:PendulumEnv", "kwargs": {"g": 3}}


@pytest.mark.parametrize(
    ("arguments", "file", "expected"),
    [
        (["demos.path=set"], "", ("Pendulum-v1", {"g": 3})),
        (["demos.path=set", "env.kwargs.g=4"], "", ("Pendulum-v1", {"g": 4})),
        ([], "demos: {path: set}\nenv: {kwargs: {g: 5}}", ("Pendulum-v1", {"g": 5})),
        (["demos.path=set", "env=Hopper-v4"], "", ("Hopper-v4", {})),
        (["demos.path=set"], "defaults: [override /env: Hopper-v4]", ("Hopper-v4", {})),
        (["demos.path=set"], "env: {id: Hopper-v4}", ("Hopper-v4", {})),
    ],
)
def test_it_applies_unless_the_user_has_chosen(here, capsys, arguments, file, expected):
    for name, text in {
        "set/data/metadata.json": json.dumps({"env_spec": json.dumps(SPEC)}),
        "c/experiment/e.yaml": file,
    }.items():
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(text)
    rl_runner.train(["--config-dir", "c", "+experiment=e", "algo=bc", *arguments, "--cfg"])
    env = yaml.safe_load(capsys.readouterr().out)["env"]
    assert (env["id"], env["kwargs"]) == expected
