import shutil
import sys

import numpy as np
import pytest
import torch
from policies.policy_toys import ALL_TIES

from rl_runner import BadInput, load_policy
from rl_runner.cli import record

OBSERVATION = np.array([95.0, 101.0, 108.0])


def test_needs_neither_replay_nor_demonstrations_nor_environment(train, toy_run, tmp_path, monkeypatch):
    record.run([str(toy_run), "--out", str(tmp_path / "demos.npz")])
    run = train("algo=dac", "reward.hidden=[8]", "env.normalize_obs=true", f"demos.path={tmp_path / 'demos.npz'}")
    expected = load_policy(run)(OBSERVATION)
    (tmp_path / "demos.npz").unlink()
    shutil.rmtree(run / "checkpoint")
    monkeypatch.setitem(sys.modules, "policies.policy_toys", None)
    np.testing.assert_array_equal(load_policy(run)(OBSERVATION), expected)
    alone = shutil.copy(run / "policy_last.pt", tmp_path)
    shutil.rmtree(run)
    np.testing.assert_array_equal(load_policy(alone)(OBSERVATION), expected)


def test_a_policy_carries_the_normaliser_of_its_own_moment(train):
    settings = ("env.normalize_obs=true", "eval.every=10", ALL_TIES)
    run = train(*settings, "total_steps=45")
    best, last = load_policy(run, "best"), load_policy(run)
    assert (best.step, last.step) == (40, 45)
    then = load_policy(train(*settings, f"total_steps={best.step}"))
    np.testing.assert_array_equal(best.normalizer.shift, then.normalizer.shift)
    np.testing.assert_array_equal(best(OBSERVATION), then(OBSERVATION))
    assert (best.normalizer.shift != last.normalizer.shift).all()


def flip_a_weight(content, saved):
    weights = next(iter(saved["weights"].values())).numpy().tobytes()
    position = content.index(weights) + 3
    return content[:position] + bytes([content[position] ^ 0x80]) + content[position + 1 :]


@pytest.mark.parametrize(
    "damage",
    [lambda content, _: b"", lambda content, _: content[: len(content) // 2], lambda *_: b"text", flip_a_weight],
    ids=["empty", "cut off", "text", "one bit"],
)
def test_a_damaged_file_is_refused(toy_run, tmp_path, damage):
    source, path = toy_run / "policy_last.pt", tmp_path / "policy.pt"
    path.write_bytes(damage(source.read_bytes(), torch.load(source)))
    with pytest.raises(BadInput, match=r"policy\.pt is damaged"):
        load_policy(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"format": 99}, r"format 99.*Upgrade rlrun"),
        ({"format": 1}, "not a policy"),
        ({"format": "pt"}, "not a policy"),
    ],
)
def test_a_newer_or_foreign_file_is_refused(tmp_path, content, message):
    torch.save(content, tmp_path / "policy.pt")
    with pytest.raises(BadInput, match=message):
        load_policy(tmp_path / "policy.pt")
