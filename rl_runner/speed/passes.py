"""One run of an update that is being watched or taped, and the calls through which code cooperates with it."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from rl_runner.speed.guards import Read, first_changed
from rl_runner.speed.reach import Reach
from rl_runner.speed.tape import Tape
from rl_runner.speed.watch import Watch

Question = tuple[Callable[..., bool], tuple[Any, ...]]
Scalar = tuple[Callable[[], float], Tensor]


@dataclass
class Pass:
    questions: dict[Question, None]
    watch: Watch | None = None
    tape: Tape | None = None
    scalars: list[Scalar] = field(default_factory=list)  # given, where this update has already read them
    scalars_used: int = 0
    read_by_scalars: list[Read] = field(default_factory=list)

    def stale_scalar(self) -> str | None:
        """A replay calls each function with Python's state as the whole update left it."""
        changed = first_changed(self.read_by_scalars)
        return changed and f"{changed.place} uses {changed.name}, which changes afterwards"

    def call_scalar(self, read: Callable[[], float]) -> float:
        if self.watch is None or self.watch.refusal:
            return read()
        number = (own := Watch()).run(read)
        try:
            self.read_by_scalars += self.aside(partial(Reach, read, own.visits.values())).reads.values()
        except Exception as error:  # any object may turn up
            self.watch.refusal = f"inspecting what a scalar uses raised {error!r}"
        return number

    def run(self, work: Callable[[], Any]) -> Any:
        global _hooks_in_passes
        token, hooks = current.set(self), RemovableHandle.next_id
        try:
            with self.tape or nullcontext():
                return self.watch.run(work) if self.watch else work()
        finally:
            current.reset(token)
            _hooks_in_passes += RemovableHandle.next_id - hooks

    def aside(self, call: Callable[[], Any], may_read_tensors: bool = True) -> Any:
        """Make a call that is neither followed nor taped. What it writes can still be undone."""
        flags = [(self.watch, "follows_python"), (self.tape, "taking_calls")]
        flags += [(self.watch, "follows_tensors")] * may_read_tensors
        raised = [(owner, flag) for owner, flag in flags if owner and getattr(owner, flag)]
        for owner, flag in raised:
            setattr(owner, flag, False)
        try:
            return call()
        finally:
            for owner, flag in raised:
                setattr(owner, flag, True)


current: ContextVar[Pass | None] = ContextVar("pass", default=None)  # another thread's calls stay out
_hooks_in_passes = 0


def hooks_added() -> int:
    """By anything but an update. Those on autograd's nodes show nowhere else."""
    return RemovableHandle.next_id - _hooks_in_passes


def live(function: Callable[..., object], *args: Any, writes: Iterable[Tensor] = ()) -> None:
    """Make this call now and in each replay on the CPU. A C function must say which older tensors it `writes`."""
    if (now := current.get()) is None:
        function(*args)
        return
    call = partial(function, *args)
    if now.tape:
        for tensor in writes:
            now.aside(partial(now.tape.note_write, tensor))
        if now.tape.taking_calls:
            now.tape.add(call)
    now.aside(call)


def unwatched(function: Callable[..., Any], *args: Any) -> Any:
    """A call that a replay need not make, since its caller has made it beforehand."""
    return function(*args) if (now := current.get()) is None else now.aside(partial(function, *args))


def branch(question: Callable[..., bool], *args: Any) -> bool:
    """The answer to a question that is put again before each replay. Each set of answers has its own recording."""
    if (now := current.get()) is not None:
        now.questions[question, args] = None
    return bool(unwatched(question, *args))


def scalar(read: Callable[[], float], device: torch.device) -> Tensor:
    """A number that is read once for each update, recorded or not."""

    def as_tensor() -> Tensor:
        return torch.full((), float(now.call_scalar(read) if now else read()), dtype=torch.float32, device=device)

    if (now := current.get()) is None:
        return as_tensor()
    if now.scalars_used == len(now.scalars):
        now.scalars.append((read, now.aside(as_tensor, may_read_tensors=False)))
    now.scalars_used += 1
    return now.scalars[now.scalars_used - 1][1].clone()
