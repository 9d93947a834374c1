"""A policy as one self-contained ONNX model, checked against the policy itself."""

import io
import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import numpy as np
import torch

from rl_runner.demos.recording import join_path
from rl_runner.envs.actions import Actions
from rl_runner.envs.spaces import Leaf
from rl_runner.errors import RunFailed, import_extra
from rl_runner.policies.policy import Policy
from rl_runner.policies.standalone import Standalone

_OPSET = 18
_CHECKED_ROWS = 64
_TOLERANCE = 1e-3  # of an action's half range: far above rounding, far below a wrong graph


def to_onnx(policy: Policy) -> bytes:
    # onnxruntime reports its use to Microsoft unless told otherwise before it loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    for package in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(package, "rlrun export", "onnx")
    rng = np.random.default_rng(0)
    inputs = {join_path("observation", *leaf.path): _examples(leaf, policy, rng) for leaf in policy.adapter.leaves}
    if (memory := policy.new_memory(_CHECKED_ROWS)).networks:
        inputs["memory"] = np.asarray(rng.uniform(-1, 1, memory.rows.shape), np.float32)
        inputs |= {"reward": rng.normal(size=_CHECKED_ROWS).astype(np.float32)} if memory.takes_reward else {}
    try:
        with _silence():
            model = _trace(policy, inputs, sampled=False)
            actions = _run(model, inputs)
            if policy.sampled:  # its draws cannot be compared, but all that leads up to them can
                _run(model := _trace(policy, inputs, sampled=True), inputs)
    except Exception as error:
        cause = error.__cause__ or error
        first_line = str(cause).strip().partition("\n")[0]
        raise RunFailed(
            f"The policy of {policy.config['algo']['class']} cannot be exported: {type(cause).__name__}: {first_line}\n"
            "Its forward() must use torch operations only, and not branch on a tensor's values."
        ) from error
    _check_agreement(policy, inputs, actions)
    return model


def describe_signature(model: bytes) -> list[str]:
    import onnx

    graph, lines = onnx.load_from_string(model).graph, []
    for role, values in (("input", graph.input), ("output", graph.output)):
        for value in values:
            tensor = value.type.tensor_type
            shape = ", ".join(dim.dim_param or str(dim.dim_value) for dim in tensor.shape.dim)
            lines.append(f"{role} {value.name}: {onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)} [{shape}]")
    return lines


def _examples(leaf: Leaf, policy: Policy, rng: np.random.Generator) -> np.ndarray:
    size = (_CHECKED_ROWS, *leaf.shape)
    if leaf.one_hot:
        choices = rng.integers(leaf.counts, size=(_CHECKED_ROWS, len(leaf.counts)))
        return (choices + np.array(leaf.low, np.int64)).reshape(size)
    if leaf.role:
        pixels = rng.uniform(max(leaf.low[0], -255), min(leaf.high[0], 255), size)
        pixels = pixels.round() if leaf.in_bytes or leaf.role == "mask" else pixels
        return pixels.astype(leaf.dtype if leaf.in_bytes else np.float32)
    rows = rng.standard_normal((_CHECKED_ROWS, leaf.size))
    if policy.normalizer is not None:
        rows = rows / policy.normalizer.scale[leaf.columns] + policy.normalizer.shift[leaf.columns]
    return rows.clip(leaf.low, leaf.high).astype(np.float32).reshape(size)


def _trace(policy: Policy, inputs: dict[str, np.ndarray], sampled: bool) -> bytes:
    batch = torch.export.Dim("batch", max=2**31)  # without a bound, torch 2.6 cannot export a slice
    outputs = [join_path("action", *place) for place in policy.adapter.actions.parts]
    program = torch.onnx.export(
        Standalone(policy, sampled).eval(),
        ([torch.from_numpy(rows) for rows in inputs.values()],),
        input_names=list(inputs),
        output_names=outputs + ["next_memory"] * ("memory" in inputs),
        dynamic_shapes=([{0: batch} for _ in inputs],),
        opset_version=_OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the user's machine
    env, actions = policy.config["env"], policy.adapter.actions
    low, high = (actions.nested(getattr(part, side) for part in actions.parts.values()) for side in ("low", "high"))
    facts = {"inputs": list(inputs), "action_low": low, "action_high": high, "sampled": sampled}
    for key, value in (facts | {key: env[key] for key in ("action_repeat", "frame_stack")}).items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    return bytes(model.SerializeToString())


def _run(model: bytes, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"]).run(None, inputs)


def _check_agreement(policy: Policy, inputs: dict[str, np.ndarray], actions: list[np.ndarray]) -> None:
    adapter = policy.adapter
    observations = np.zeros((_CHECKED_ROWS, adapter.obs_dim), np.float32)
    for leaf, rows in zip(adapter.leaves, inputs.values(), strict=False):
        observations[:, leaf.columns] = leaf.encode(rows)
    memory = policy.new_memory(_CHECKED_ROWS)
    memory.rows[:] = inputs.get("memory", 0)
    memory.note_rewards(inputs.get("reward"), slice(None))
    expected = adapter.env_parts(policy.inner_actions(observations, (), memory))
    states = slice(memory.previous, None)
    remembers = not memory.networks or np.allclose(actions[-1][:, states], memory.rows[:, states], atol=_TOLERANCE)
    if not (remembers and all(map(_agrees, adapter.actions.parts.values(), actions, expected))):
        raise RunFailed(
            f"The ONNX model does not act like the policy of {policy.config['algo']['class']}, so it was not written. "
            "The policy's forward() must be deterministic, finite, and treat each row of a batch on its own."
        )


def _agrees(part: Actions, found: np.ndarray, expected: np.ndarray) -> bool:
    tolerance = 0 if part.discrete else _TOLERANCE / 2 * np.subtract(part.high, part.low).reshape(part.shape)
    share = found.shape == expected.shape and np.isclose(found, expected, rtol=1e-6, atol=tolerance).mean()
    # Rounding may tip a near tie between two whole numbers.
    return bool(share >= (1 if expected.dtype.kind == "f" else 0.95))


@contextmanager
def _silence() -> Iterator[None]:
    """The exporter warns, logs and prints about its own internals."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)
