"""Runs an algorithm's update as CUDA graphs: one launch instead of hundreds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import fields, replace
from typing import Any, Protocol

import torch
from torch import Tensor

_EAGER_RUNS = 3  # before a capture, so that libraries have made their lazy allocations

Update = Callable[[Any], dict[str, Any]]


class Recorder(Protocol):
    def warm_up(self, work: Callable[[], Any]) -> Any: ...

    def capture(self, work: Callable[[], Any]) -> tuple[Callable[[], None], Any]:
        """Record `work` without running it. Returns the function that replays it, and its result's storage."""


class CudaRecorder:
    def __init__(self, generator: torch.Generator) -> None:
        self._generator = generator
        self._stream = torch.cuda.Stream()

    def warm_up(self, work: Callable[[], Any]) -> Any:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = work()
        torch.cuda.current_stream().wait_stream(self._stream)
        return result

    def capture(self, work: Callable[[], Any]) -> tuple[Callable[[], None], Any]:
        graph = torch.cuda.CUDAGraph()
        graph.register_generator_state(self._generator)
        with torch.cuda.graph(graph, stream=self._stream):
            result = work()
        return graph.replay, result


class GraphedUpdate:
    """Keeps a graph for each way through `update`, as told apart by `branches`."""

    def __init__(self, update: Update, branches: Callable[[], Hashable], recorder: Recorder) -> None:
        self._update, self._branches, self._recorder = update, branches, recorder
        self._batch: Any = None
        self._runs: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[Callable[[], None], dict[str, Any]]] = {}

    def __call__(self, batch: Any) -> dict[str, Any]:
        self._batch = _copy_into(self._batch, batch)
        key = self._branches()
        if key not in self._graphs:
            self._runs[key] += 1
            if self._runs[key] <= _EAGER_RUNS:
                return dict(self._recorder.warm_up(self._work))
            self._graphs[key] = self._recorder.capture(self._work)
        replay, metrics = self._graphs[key]
        replay()
        return {name: value.clone() if isinstance(value, Tensor) else value for name, value in metrics.items()}

    def _work(self) -> dict[str, Any]:
        metrics = self._update(self._batch)
        return {name: value.detach() if isinstance(value, Tensor) else value for name, value in metrics.items()}


def _copy_into(static: Any, batch: Any) -> Any:
    """A graph reads fixed addresses, so every batch is copied into the first one's tensors."""
    if isinstance(batch, Tensor):
        return batch.clone() if static is None else static.copy_(batch)
    if not hasattr(batch, "__dataclass_fields__"):
        return batch
    copies = {f.name: _copy_into(getattr(static, f.name, None), getattr(batch, f.name)) for f in fields(batch)}
    return replace(batch, **copies)
