import sys
from dataclasses import replace

import numpy as np
import pytest
from policies.policy_toys import ALL_TIES, Branching, MixingRows, Toy
from support import REPO, rlrun

from rl_runner import BadInput, RunFailed, load_policy
from rl_runner.cli import export, record
from rl_runner.policies.export import to_onnx

pytestmark = pytest.mark.second_tier

pytest.importorskip("onnxscript")
onnxruntime = pytest.importorskip("onnxruntime")


def feed(observations):
    if not isinstance(observations[0], dict):
        values = np.array(observations)
        return {"observation": values.astype(np.float32 if values.dtype.kind == "f" else np.int64)}
    return {
        "observation/arm/0": np.array([each["arm"][0] for each in observations], np.int64),
        "observation/arm/1": np.array([each["arm"][1] for each in observations], np.float32),
        "observation/dials": np.array([each["dials"] for each in observations], np.int64),
        "observation/grid": np.array([each["grid"] for each in observations], np.float32),
    }


def assert_agrees(path, policy):
    env = Toy(**policy.config["env"]["kwargs"])
    env.observation_space.seed(0)
    observations = [env.observation_space.sample() for _ in range(50)]
    if isinstance(observations[0], np.ndarray):
        observations[1] += [500, 0, 0]  # far enough for the normaliser to clip
    expected = np.array([policy(observation) for observation in observations])
    assert len(np.unique(expected, axis=0)) > 1, "a constant policy would prove nothing"
    # From bytes, so that no second file can be read.
    session = onnxruntime.InferenceSession(path.read_bytes())
    for batch in (1, 50):
        (actions,) = session.run(["action"], feed(observations[:batch]))
        assert (actions.dtype, actions.shape) == (env.action_space.dtype, expected[:batch].shape)
        np.testing.assert_allclose(actions, expected[:batch], atol=1e-4)


@pytest.mark.parametrize(
    ("algo", "obs", "act", "options"),
    [
        ("sac", "nested", "matrix", "env.normalize_obs=bounds algo.layer_norm=true"),
        ("ddpg", "discrete", "whole", "algo.actor_output=clip algo.activation=tanh"),
        ("td7", "box", "box", "env.normalize_obs=true algo.embedding=8"),
        ("quick", "box", "box", "algo.embedding=8 algo.assessment.enabled=false"),
        ("dac", "box", "box", "env.normalize_obs=true reward.hidden=[8]"),
        ("dqn", "nested", "discrete", "env.normalize_obs=true algo.dueling=true algo.noisy=true"),
        ("dqfd", "box", "discrete", "env.normalize_obs=true algo.pretrain_updates=2"),
    ],
)
def test_agrees_with_load_policy(train, tmp_path, algo, obs, act, options):
    task, options = [f"env.kwargs.obs={obs}", f"env.kwargs.act={act}"], options.split()
    if algo in ("dac", "dqfd"):
        expert = train("algo=td3" if algo == "dac" else "algo=dqn", *task)
        record.run([str(expert), "--out", str(tmp_path / "demos.npz")])
        options.append(f"demos.path={tmp_path / 'demos.npz'}")
    run = train(f"algo={algo}", *task, *options)
    export.run([str(run), "--out", str(tmp_path / "new" / "model.onnx")])
    policy = load_policy(run)
    assert policy.adapter.absorbing == (algo == "dac")
    assert_agrees(tmp_path / "new" / "model.onnx", policy)


@pytest.mark.parametrize("algo", ["crossq", "flashsac"])
def test_norms_export_from_a_process_that_has_not_trained(train, tmp_path, monkeypatch, algo):
    run = train(f"algo={algo}", "algo.actor_hidden=[8]")
    monkeypatch.setattr("rl_runner.speed.fused._verdicts", {})
    export.run([str(run), "--out", str(tmp_path / "model.onnx")])
    assert_agrees(tmp_path / "model.onnx", load_policy(run))


def test_command_writes_one_file_of_td3_without_noise(train, tmp_path):
    run = train("algo=td3", "env.normalize_obs=true", "eval.every=25", ALL_TIES)
    output = rlrun("export", run, "--policy", "best", cwd=tmp_path)
    assert output.splitlines()[1:] == [
        "  input observation: float32 [batch, 3]",
        "  output action: float32 [batch, 2]",
        "Wrote policy.onnx",
    ]
    assert [path.name for path in tmp_path.iterdir()] == ["policy.onnx"]
    assert str(REPO).encode() not in (tmp_path / "policy.onnx").read_bytes()
    assert_agrees(tmp_path / "policy.onnx", load_policy(run, "best"))


@pytest.mark.parametrize(("module", "message"), [(Branching, "cannot be exported"), (MixingRows, "does not act like")])
def test_a_policy_that_onnx_cannot_hold_is_refused(toy_run, module, message):
    with pytest.raises(RunFailed, match=message):
        to_onnx(replace(load_policy(toy_run), module=module()))


def test_bad_input_writes_nothing(toy_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadInput, match=r"ends in \.onnx"):
        export.run([str(toy_run), "--out", str(toy_run / "policy_last.pt")])
    with pytest.raises(BadInput, match="Choose another path"):
        export.run([str(toy_run), "--out", str(toy_run / "eval.csv" / "policy.onnx")])
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(BadInput, match=r"\[onnx\]"):
        export.run([str(toy_run)])
    assert not list(tmp_path.iterdir())
