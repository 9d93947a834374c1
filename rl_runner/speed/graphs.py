"""CUDA graphs, which replay an update in one launch instead of hundreds."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

_side_stream: torch.cuda.Stream | None = None  # set while work is warmed up or captured

Captured = tuple[Callable[[], None], Any]  # the function that replays, and its result's storage


class Recorder:
    """How a device runs and captures work. On the CPU the tape itself is replayed."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def warm_up(self, work: Callable[[], Any]) -> Any:
        return work()

    def capture(self, work: Callable[[], Any], generators: list[torch.Generator]) -> Captured | None:
        """Changes no tensor and draws nothing."""
        return None


class CudaRecorder(Recorder):
    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._stream, self._side_stream = torch.cuda.Stream(device), torch.cuda.Stream(device)
        warnings.filterwarnings("ignore", "The AccumulateGrad node's stream")  # twins run on two by design

    def warm_up(self, work: Callable[[], Any]) -> Any:
        self._stream.wait_stream(usual := torch.cuda.current_stream(self.device))
        with self._recording():
            result = work()
        usual.wait_stream(self._stream)
        return result

    def capture(self, work: Callable[[], Any], generators: list[torch.Generator]) -> Captured:
        try:
            return self._capture(work, generators)
        except RuntimeError:
            # torch now takes the generators for still being captured, and lets none draw until a capture has ended.
            self._capture(lambda: torch.ones((), device=self.device), generators)
            raise

    def _capture(self, work: Callable[[], Any], generators: list[torch.Generator]) -> Captured:
        with self._recording():
            graph = torch.cuda.CUDAGraph()
            for generator in generators:
                graph.register_generator_state(generator)
            with torch.cuda.graph(graph, stream=self._stream):
                result = work()
        return graph.replay, result

    @contextmanager
    def _recording(self) -> Iterator[None]:
        global _side_stream
        _side_stream = self._side_stream
        try:
            with torch.cuda.device(self.device), torch.cuda.stream(self._stream):  # a failed capture would stay on it
                yield
        finally:
            _side_stream = None


def recorder_for(device: torch.device) -> Recorder | None:
    return {"cpu": Recorder, "cuda": CudaRecorder}.get(device.type, lambda _: None)(device)


def in_cuda_graph() -> bool:
    """True where launches will cost nothing, so that many small ones may beat a large one."""
    return _side_stream is not None


def side_by_side(modules: Iterable[Callable[..., Tensor]], *inputs: Tensor) -> list[Tensor]:
    """Each module's output. In a graph, twins run at the same time, and so do their backward passes."""
    if _side_stream is None:
        return [module(*inputs) for module in modules]
    first, *others = modules
    _side_stream.wait_stream(torch.cuda.current_stream())
    for tensor in inputs:
        tensor.record_stream(_side_stream)  # or its memory could be reused while that stream still reads it
    outputs = [first(*inputs)]  # in their usual order, so that dropout draws the same numbers
    with torch.cuda.stream(_side_stream):
        outputs += [module(*inputs) for module in others]
    torch.cuda.current_stream().wait_stream(_side_stream)
    return outputs


class DeviceCount:
    """A whole number that a recording follows, where it would freeze a Python one. Set it before each replay."""

    def __init__(self, device: torch.device) -> None:
        self.value, self.tensor = 0, torch.zeros((), dtype=torch.long, device=device)

    def set(self, value: int) -> None:
        if value != self.value:
            self.value = value
            self.tensor.fill_(value)
