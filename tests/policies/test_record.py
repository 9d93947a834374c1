import re
import shlex

import numpy as np
import pytest
from parts import compose
from policies.policy_toys import Toy
from support import REPO, rlrun

from rl_runner import BadInput, load_policy
from rl_runner.cli import main, record
from rl_runner.demos.for_run import demonstrations_of
from rl_runner.ground.seeds import derive_seed
from rl_runner.policies.evaluate import play


def recorded(run, path, *args):
    record.run([str(run), "--out", str(path), *args])
    with np.load(path) as file:
        return dict(file)


def test_the_file_holds_exactly_what_the_environment_gave(toy_run, tmp_path):
    data = recorded(toy_run, tmp_path / "demos.npz", "--episodes", "2")
    policy, env, rows = load_policy(toy_run), Toy(), []
    for episode in range(2):
        observation = env.reset(seed=derive_seed(3, "recording", episode))[0].copy()
        for _ in range(5):
            action = policy(observation)
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append((observation, action, reward, following.copy(), terminated, truncated))
            observation = following.copy()
    keys = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
    for key, column in zip(keys, zip(*rows, strict=True), strict=True):
        np.testing.assert_array_equal(data[key], np.array(column), strict=True)
    evaluated = {step.observation[0] for step in play(policy, policy.config)}
    assert evaluated.isdisjoint(data["observations"][:, 0])


def test_an_action_that_the_environment_changes_is_stored_as_it_was_taken(toy_run, tmp_path):
    plain = recorded(toy_run, tmp_path / "plain.npz")
    changed = recorded(toy_run, tmp_path / "changed.npz", "env.wrappers=[policies.policy_toys:ZeroesItsAction]")
    np.testing.assert_array_equal(changed["actions"], plain["actions"])


def test_seed_and_overrides_take_effect_and_a_recording_is_replaced_aloud(toy_run, tmp_path, capsys):
    first = recorded(toy_run, tmp_path / "demos.npz")
    second = recorded(toy_run, tmp_path / "demos.npz", "--seed", "9", "env.max_episode_steps=2")
    assert "Replaced the earlier recording" in capsys.readouterr().out
    assert first["terminals"].sum() == 10
    assert second["timeouts"].tolist() == [False, True] * 10 and not second["terminals"].any()
    assert first["observations"][0, 0] != second["observations"][0, 0]


def test_other_files_are_never_replaced(toy_run, tmp_path):
    np.savez(tmp_path / "theirs.npz", observations=np.zeros(3))
    (tmp_path / "notes.txt").write_text("notes")
    for path in tmp_path.iterdir():
        before = path.read_bytes()
        with pytest.raises(BadInput, match="did not write it"):
            recorded(toy_run, path)
        assert path.read_bytes() == before
    with pytest.raises(BadInput, match="a folder"):
        recorded(toy_run, tmp_path)


@pytest.mark.second_tier
def test_the_walk_in_the_docs_teaches_the_imitator(tmp_path, monkeypatch, capsys):
    script = re.search(r"```sh\n(.*?)```", (REPO / "docs" / "imitation.md").read_text(), re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    for line in script.splitlines():
        args = shlex.split(line)[1:]
        if args[0] == "record":
            assert "success 100%" in rlrun(*args, cwd=tmp_path)
            continue
        if args[0].startswith("algo="):
            args.append("device=cpu")
        capsys.readouterr()
        monkeypatch.setattr("sys.argv", ["rlrun", *args])
        assert main.main() == 0
    output = capsys.readouterr().out
    assert "policy of dac" in output
    assert float(re.search(r"now: +return (\S+)", output)[1]) > -13


def test_steps_of_another_length_are_not_mixed_into_replay(train, toy_run, tmp_path):
    recorded(toy_run, path := tmp_path / "demos.npz", "env.action_repeat=2")
    with pytest.raises(BadInput, match=r"env\.action_repeat=2\. Set that"):
        train(f"demos.path={path}", "total_steps=0")
    train(f"demos.path={path}", "total_steps=0", "env.action_repeat=2")


def test_demonstrations_stop_at_lost_lives_where_the_agents_own_steps_do(train, tmp_path):
    pytest.importorskip("ale_py")
    game = ["algo=dqn", "env=ALE/Breakout-v5", "env.kwargs.obs_type=ram", "env.max_episode_steps=90", "total_steps=0"]
    game += ["buffer.capacity=200", "eval.episodes=0", "eval.epsilon=1"]
    run, path = train(*game, "env.atari=classic"), tmp_path / "demos.npz"
    data = recorded(run, path, "--episodes", "2")
    lost = data["next_observations"][:, -1, 57] < data["observations"][:, -1, 57]  # where Breakout counts lives
    assert lost.sum() >= 2 and not data["terminals"].any()

    def read(*more):
        config = compose(*game, f"demos.path={path}", *more)
        return demonstrations_of(config, load_policy(run).adapter, 90)

    demos = read("env.atari=classic")
    assert (demos.terminated == lost).all() and (demos.ended == lost | data["timeouts"]).all()
    assert len(demos.returns) == 2 and not read("env.atari=sticky").terminated.any()
    np.savez(path, **{key: array for key, array in data.items() if key != "lost_lives"})
    with pytest.raises(BadInput, match="where lives were lost"):
        read("env.atari=classic")
    game[1] = "env=ALE/Freeway-v5"  # which has no lives
    assert not read("env.atari=classic").terminated.any()
