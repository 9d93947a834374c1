"""Records anyone's update, if all that it depends on can be checked before each replay. See docs/recording.md."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from operator import mul
from typing import Any

import torch
from torch import Tensor

from rl_runner.speed import private
from rl_runner.speed.graphs import Recorder
from rl_runner.speed.guards import Guards, Read, first_changed
from rl_runner.speed.passes import Pass, Question, Scalar, current, hooks_added
from rl_runner.speed.reach import Reach
from rl_runner.speed.tape import Tape, detached, rebuilt
from rl_runner.speed.watch import Watch, leaves

_MOST_WAYS = 32  # through one update
_MOST_SETBACKS = 5  # in a row
_REPLAYS_THAT_PAY = 200  # for a recording, so that losing it is no setback
_ALIGNMENT = 64  # of torch's allocations

_doubts = 0


def doubt_recordings() -> None:
    """Call this after a user's callback. Each recording's next use is the update itself, held against a replay."""
    global _doubts
    _doubts += 1


@dataclass
class _Way:
    """One way through the work: run once, watched once, watched twice alike, or recorded."""

    guards: Guards | None = None
    sighting: Reach | None = None
    recording: _Recording | None = None


@dataclass
class _Recording:
    tape: Tape
    replay: Callable[[], None]
    result: Any
    inputs: list[Tensor]
    scalars: list[Scalar]
    doubts: int | None = None  # that it has answered, once a replay has matched the work
    replays: int = 0


class Recorded:
    """Calls `work`, or replays it. A replay's result is overwritten by the next.

    Inside other recorded work it only calls, so of nested ones the outermost that can be recorded is.
    """

    def __init__(self, work: Callable[..., Any], recorder: Recorder | None) -> None:
        self.refusal: str | None = None  # why it is not recorded
        self.replays = 0
        self._work, self._recorder = work, recorder
        self._questions: dict[Question, None] = {}
        self._ways: dict[Hashable, _Way] = {}
        self._setbacks = 0
        if recorder and private.MISSING:
            self._refuse(private.complaint())

    def __call__(self, *args: Any) -> Any:
        if self._recorder is None or current.get() is not None:
            return self._work(*args)
        inputs: list[Tensor] = []
        form = _form_of(args, inputs) if args else None
        key = self._answers(), form
        way = self._ways.get(key)
        if way is None:
            return self._warm_up(form, args)
        if way.guards and not (way.recording and way.guards.hold()) and (changed := first_changed(way.guards.reads)):
            self._start_over(key, f"{changed.place} depends on {changed.name}, which keeps changing")
            return self(*args)
        if way.guards is None or way.sighting:
            return self._watch(key, form, args)
        if (recording := way.recording) is None:
            return self._record(way, args, inputs)
        for kept, given in zip(recording.inputs, inputs, strict=True):
            kept.copy_(given)
        return self._replay(key, way.guards, recording, args)

    def _replay(self, key: Hashable, guards: Guards, recording: _Recording, args: tuple[Any, ...]) -> Any:
        for index, (read, tensor) in enumerate(recording.scalars):
            with Watch() as watch:
                number = float(read())
            if watch.refusal:  # the update may change that tensor before it asks
                self._refuse(watch.refusal)
                return self._run(Pass(self._questions, scalars=recording.scalars[:index]), args)
            tensor.fill_(number)
        if recording.scalars and not guards.hold() and (changed := first_changed(guards.reads)):
            self._start_over(key, f"{changed.place} depends on {changed.name}, which a scalar's function changes")
            return self._run(Pass(self._questions, scalars=recording.scalars), args)
        if recording.doubts != _doubts:
            agrees, result = self._compare(recording, args)
            if not agrees and recording.doubts is None:
                self._refuse("a replay gave other numbers than the update itself")
            elif not agrees:
                self._start_over(key, "a callback keeps changing it")
            recording.doubts = _doubts
            self.replays += agrees
            return result
        recording.replays += 1
        self.replays += 1
        recording.replay()
        return recording.result

    def _answers(self) -> tuple[Question, ...]:
        return tuple([question for question in self._questions if question[0](*question[1])])

    def _refuse(self, reason: str) -> None:
        self.refusal, self._recorder = reason, None
        self._ways.clear()

    def _start_over(self, key: Hashable, reason: str) -> None:
        recording = self._ways.pop(key).recording
        self._setbacks = 0 if recording and recording.replays >= _REPLAYS_THAT_PAY else self._setbacks + 1
        if self._setbacks > _MOST_SETBACKS + len(self._ways):
            self._refuse(reason)

    def _run(self, one: Pass, args: tuple[Any, ...]) -> Any:
        work = partial(one.run, partial(self._work, *args))
        return detached(work() if self._recorder is None else self._recorder.warm_up(work))

    def _warm_up(self, form: Hashable, args: tuple[Any, ...]) -> Any:
        """Puts the way's questions, and lets it import and cache what it does only once."""
        result = self._run(Pass(self._questions), args)
        self._ways[self._answers(), form] = _Way()
        if len(self._ways) > _MOST_WAYS:
            self._refuse(f"there are over {_MOST_WAYS} ways through it")
        return result

    def _watch(self, key: Hashable, form: Hashable, args: tuple[Any, ...]) -> Any:
        way, watch = self._ways[key], Watch()
        result = self._run(watched := Pass(self._questions, watch=watch), args)
        if refusal := watch.refusal or watched.stale_scalar():
            self._refuse(refusal)
            return result
        if key != (self._answers(), form):  # it has put a new question, and so was another way
            return result
        if way.sighting is None or way.guards is None:
            try:
                way.sighting = Reach(self._work, watch.visits.values())
                way.guards = Guards([*_torchs_state(), *way.sighting.reads.values()])
            except Exception as error:  # any object may turn up, and the update itself has gone well
                self._refuse(f"inspecting what it uses raised {error!r}")
            return result
        reads, unknowable = way.sighting.lasting(watch.visits.values())
        strays = way.sighting.strays(watch.visits.values())
        if unknowable and not strays:  # or it may belong to lines that ran only once
            self._refuse(unknowable[0])
        elif changed := first_changed(way.guards.reads):
            self._start_over(key, f"{changed.place} changes {changed.name} in each update")
        elif strays:
            self._start_over(key, f"{min(strays)} runs in some updates and not in others")
        else:
            way.guards, way.sighting = Guards([*_torchs_state(), *reads]), None
        return result

    def _record(self, way: _Way, args: tuple[Any, ...], inputs: list[Tensor]) -> Any:
        """Tapes a run and takes it back. The next call tries a replay: on other data, what it froze will show."""
        assert self._recorder is not None
        kept: list[Tensor] = []
        _form_of(rooms := rebuilt(args, _room_for), kept)
        kept_args = partial(rebuilt, rooms, lambda room: room)  # anew each time, since the work may set their fields
        tape, scalars = Tape(self._recorder.device), list[Scalar]()

        def captured() -> Any:
            work = partial(self._work, *kept_args())
            return detached(Pass(self._questions, scalars=scalars).run(work))

        try:
            for room, given in zip(kept, inputs, strict=True):
                room.copy_(given)
            result = self._run(Pass(self._questions, tape=tape, scalars=scalars), kept_args())
        except Exception as error:  # if the work itself is at fault, the ordinary run raises it again
            tape.refusal = f"taping it raised {error!r}"
        tape.undo()
        if place := tape.place_of_write(kept):
            tape.refusal = f"{place} changes the batch in place"
        if not tape.refusal:
            try:
                replay, result = self._recorder.capture(captured, tape.generators) or (tape.replay, result)
            except RuntimeError as error:
                tape.refusal = f"CUDA cannot capture it: {str(error).splitlines()[0]}"
        if tape.refusal:
            self._refuse(tape.refusal)
        else:
            way.recording = _Recording(tape, replay, result, kept, scalars)
            tape.forget_results()
        return self._run(Pass(self._questions, scalars=list(scalars)), args)

    def _compare(self, recording: _Recording, args: tuple[Any, ...]) -> tuple[bool, Any]:
        """Replays, takes that back, and runs the work itself. Gives whether the two agree, and the work's result."""
        tape = recording.tape
        before = tape.effects()
        try:
            recording.replay()
            replayed = tape.effects() + [x.clone() if isinstance(x, Tensor) else x for x in leaves(recording.result)]
        except RuntimeError:
            replayed = None
        tape.restore(before)
        result = self._run(Pass(self._questions, scalars=list(recording.scalars)), args)
        ordinary = tape.effects() + leaves(result)
        return replayed is not None and len(replayed) == len(ordinary) and all(map(_agree, replayed, ordinary)), result


def _torchs_state() -> list[Read]:
    settings = torch._C._dynamo.guards.GlobalStateGuard()  # the default dtype, threads, autocast and the like
    return [
        Read("{0}.check()", (settings,), True, False, "one of torch's settings", "it"),
        Read("{0}()", (hooks_added,), hooks_added(), True, "the number of hooks", "it"),
    ]


def _agree(first: Any, second: Any) -> bool:
    if not (isinstance(first, Tensor) and isinstance(second, Tensor)):
        return repr(first) == repr(second)
    if first.shape != second.shape:
        return False
    same = (first == second) | (first.isnan() & second.isnan())
    if first.is_cpu or not first.is_floating_point():
        return bool(same.all())
    # A GPU's sums need not repeat to the last bit.
    return bool((first - second).masked_fill(same, 0).norm() <= 1e-3 * second.nan_to_num(0, 0, 0).norm() + 1e-6)


def _form_of(value: Any, tensors: list[Tensor]) -> Hashable:
    """All but the tensors' contents; the tensors themselves are appended."""
    if isinstance(value, Tensor):
        tensors.append(value)
        return value.shape, value.stride(), value.dtype
    if hasattr(value, "__dataclass_fields__"):
        value = tuple([getattr(value, name) for name in value.__dataclass_fields__])
    if isinstance(value, dict):
        value = list(value.items())
    return tuple([_form_of(item, tensors) for item in value]) if isinstance(value, tuple | list) else value


def _room_for(tensor: Tensor) -> Tensor:
    """The CPU's rounding depends on strides and alignment, and a recording must not change a run's numbers."""
    offset, span = tensor.storage_offset() % _ALIGNMENT, sum(map(mul, tensor.shape, tensor.stride())) + 1
    alike = tensor.new_empty(offset + span).as_strided(tensor.shape, tensor.stride(), offset)
    return alike if tensor.is_cpu else torch.empty_like(tensor)
