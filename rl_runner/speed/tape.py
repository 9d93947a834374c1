"""The CPU's counterpart of a CUDA graph: work as a flat list of calls on fixed memory.

A replay makes the same sums without the modules, autograd, views and allocations that led to them. Those cost far
more than usual here, because every pass through a network pushes their code out of the cache.
"""

import sys
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass, replace
from functools import cache, partial
from types import BuiltinFunctionType, MethodDescriptorType
from typing import Any

import torch
from torch import Tensor

from rl_runner.speed.elementwise import MEAN, UNREDUCED, Program, program_for
from rl_runner.speed.native import memory_of, view_of
from rl_runner.speed.private import TorchDispatchMode
from rl_runner.speed.watch import current_place, leaves, tensors_in

_ATEN = torch.ops.aten
_COMPILED = (BuiltinFunctionType, MethodDescriptorType)
_IMPLIED_BY_OUTPUT = ("dtype", "layout", "device", "pin_memory")
_RESIZE_THEIR_OUTPUT = ("mse_loss", "huber_loss", "smooth_l1_loss", "soft_margin_loss", "binary_cross_entropy")
_DECOMPOSITIONS = ("_linalg_svd", "_linalg_eig", "linalg_eig", "_linalg_det", "_linalg_slogdet")
_MEAN_LOSSES = (_ATEN.mse_loss.default, _ATEN.huber_loss.default)
_FILLS = (_ATEN.zeros, _ATEN.new_zeros, _ATEN.zeros_like, _ATEN.ones, _ATEN.ones_like, _ATEN.full, _ATEN.scalar_tensor)
_MOVES = "moves a tensor to other memory"
_WRITTEN_UNDECLARED = ("running_mean", "running_var")


def rebuilt(tree: Any, change: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(tree, Tensor):
        return change(tree)
    if isinstance(tree, tuple | list):
        return getattr(tree, "_make", type(tree))([rebuilt(item, change) for item in tree])
    if isinstance(tree, dict):
        return {key: rebuilt(item, change) for key, item in tree.items()}
    if is_dataclass(tree) and not isinstance(tree, type):
        return replace(tree, **{field.name: rebuilt(getattr(tree, field.name), change) for field in fields(tree)})
    return tree


detached = partial(rebuilt, change=Tensor.detach)


class Tape(TorchDispatchMode):
    """Also notes what the work writes that was there before it, so that it can be undone."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.refusal: str | None = None
        self.taking_calls = True
        self._device = device
        self._calls: list[Callable[[], object]] = []
        self._own: dict[int, Tensor] = {}  # by address; kept alive, since C functions hold nothing else
        self._results: list[Tensor] = []  # that the calls must fill
        self._constants: dict[int, Tensor] = {}
        self._written: dict[Any, tuple[Tensor, str]] = {}
        self._before: list[Tensor] = []
        self._drawn: dict[int, tuple[torch.Generator, Tensor]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation imports torch's compiler, which takes seconds

    def replay(self) -> None:
        with torch._C._AutoDispatchBelowADInplaceOrView():  # autograd has nothing to do here
            for call in self._calls:
                call()

    def forget_results(self) -> None:
        """Or a call that leaves its output as it was would pass for right, until its inputs change."""
        with torch._C._AutoDispatchBelowADInplaceOrView():
            for result in self._results:
                result.fill_(torch.nan if result.is_floating_point() else 0)

    def add(self, call: Callable[[], object]) -> None:
        if isinstance(call, Program) and self._calls and isinstance(latest := self._calls[-1], Program):
            latest.extend(call)
        else:
            self._calls.append(call)

    @property
    def generators(self) -> list[torch.Generator]:
        return [generator for generator, _ in self._drawn.values()]

    def place_of_write(self, tensors: Iterable[Tensor]) -> str | None:
        memory = set(map(memory_of, tensors))
        return next((place for tensor, place in self._written.values() if memory_of(tensor) in memory), None)

    def effects(self) -> list[Tensor]:
        """A copy of all that the work changes."""
        return [tensor.clone() for tensor, _ in self._written.values()] + [g.get_state() for g in self.generators]

    def restore(self, effects: list[Tensor]) -> None:
        count = len(self._written)
        # Backwards, so that where views overlap the earliest copy stands.
        for (tensor, _), saved in reversed(list(zip(self._written.values(), effects[:count], strict=True))):
            tensor.copy_(saved)
        for generator, state in zip(self.generators, effects[count:], strict=True):
            generator.set_state(state)

    def undo(self) -> None:
        """Take back the run that was taped."""
        self.restore(self._before + [state for _, state in self._drawn.values()])
        self._before = []

    def note_write(self, tensor: Tensor) -> None:
        memory, key = memory_of(tensor), view_of(tensor)
        if memory in self._constants:
            constant = self._own[memory] = self._constants.pop(memory)
            self._calls.insert(0, partial(constant.copy_, constant.clone()))
        elif memory not in self._own and key not in self._written:
            self._written[key] = tensor.detach(), current_place()
            self._before.append(tensor.detach().clone())

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, reshapes = kwargs or {}, torch.Tag.inplace_view in func.tags
        if not (func.is_view or reshapes):
            self._note_effects(func, args, kwargs)
        given = tensors_in((args, kwargs))
        places = [(tensor, memory_of(tensor)) for tensor in given] if func._schema.is_mutable else []
        result = func(*args, **kwargs)
        moved = any(place not in (0, memory_of(tensor)) for tensor, place in places)  # compiled code keeps addresses
        if problem := _MOVES if moved else self._problem(func, given, result):
            self.refusal = self.refusal or f"{current_place()} {problem}"
        if func is _ATEN.lift_fresh.default:
            self._constants[memory_of(result)] = result.detach()
        if func.is_view or reshapes or self.refusal:
            return result
        # Aliases are free of autograd, and keep their shape whatever becomes of the originals.
        args, kwargs, outputs = detached((args, kwargs, leaves(result)))
        known = set(map(memory_of, given))
        fresh = {memory_of(output): output for output in tensors_in(outputs) if memory_of(output) not in known}
        self._own |= fresh
        if not self.taking_calls or func.overloadpacket in (_ATEN.empty, _ATEN.empty_like):
            return result
        if fresh:
            self._results += fresh.values()
            for call in _in_steps(outputs, func, args, kwargs):
                self.add(call)
        elif func._schema.is_mutable or result is None:  # or a check, such as that a matrix had an inverse
            self.add(_in_place(outputs, func, args, kwargs))
        return result

    def _note_effects(self, func: Any, args: Any, kwargs: dict[str, Any]) -> None:
        arguments = func._schema.arguments
        named = dict(zip((argument.name for argument in arguments), args, strict=False)) | kwargs
        for argument in arguments:
            if (argument.alias_info and argument.alias_info.is_write) or argument.name in _WRITTEN_UNDECLARED:
                for tensor in tensors_in(named.get(argument.name)):
                    self.note_write(tensor)
        if torch.Tag.nondeterministic_seeded in func.tags:
            on_gpu = self._device.type == "cuda"
            usual = torch.cuda.default_generators[self._device.index or 0] if on_gpu else torch.default_generator
            generator: Any = named.get("generator") or usual
            self._drawn.setdefault(generator._cdata, (generator, generator.get_state()))

    def _problem(self, func: Any, given: list[Tensor], result: Any) -> str | None:
        if not self.taking_calls:
            return None
        shape_varies = torch.Tag.dynamic_output_shape in func.tags
        if func is _ATEN.index.Tensor:
            shape_varies = any(index.dtype in (torch.bool, torch.uint8) for index in given[1:])
        if shape_varies:
            return "makes a tensor whose shape depends on values"
        if not all(isinstance(output, Tensor | None) for output in leaves(result)):
            return "reads a tensor's value"
        # torch picks other formulas for these while anything is taped, and those round differently.
        name = func.overloadpacket.__name__
        if name.startswith(_DECOMPOSITIONS) or (name in ("prod", "cumprod") and given[0].requires_grad):
            return f"uses {name.strip('_')}, which torch computes in another way when it is recorded"
        if any(tensor.is_inference() for tensor in given):  # whose copies, such as `float()`, pass for views here
            return "uses a tensor that was made in torch.inference_mode"
        if func.overloadpacket in (_ATEN.set_, _ATEN.resize_):
            return _MOVES
        elsewhere = any(tensor.device.type != self._device.type for tensor in (*given, *tensors_in(result)))
        if elsewhere or (func is _ATEN.lift_fresh.default and self._device.type != "cpu"):
            return "works on the host"
        return None


def _in_place(outputs: list[Any], func: Any, args: Any, kwargs: dict[str, Any]) -> Callable[[], object]:
    return program_for(func, args, kwargs, outputs) or _quickest(func, args, kwargs)


def _in_steps(outputs: list[Any], func: Any, args: Any, kwargs: dict[str, Any]) -> list[Callable[[], object]]:
    """A mean is a sum and a division in torch too, but with new tensors between them."""
    is_mean = func is _ATEN.mean.default or (func in _MEAN_LOSSES and args[2:3] in ((), (MEAN,)))
    if not (is_mean and not kwargs and outputs[0].is_cpu and outputs[0].dtype is torch.float32):
        return [_writing_to(outputs, func, args, kwargs)]
    terms, steps = args[0], []
    if func in _MEAN_LOSSES:
        terms = func(*(unreduced := (*args[:2], UNREDUCED, *args[3:])))
        steps.append(_writing_to([terms], func, unreduced, {}))
    steps.append(_writing_to(outputs, _ATEN.sum.default, (terms,), {}))
    return [*steps, _writing_to(outputs, _ATEN.div.Scalar, (outputs[0], terms.numel()), {})]


def _writing_to(outputs: list[Any], func: Any, args: Any, kwargs: dict[str, Any]) -> Callable[[], object]:
    """A call that puts the operation's results into `outputs`: its `out=` form, if it has a sound one."""
    family, first = func.overloadpacket, outputs[0]
    if family in _FILLS and first.numel():
        return _in_place(outputs, _ATEN.fill_.Scalar, (first, first.flatten()[0].item()), {})
    if family in (_ATEN._to_copy, _ATEN.clone, _ATEN.arange):
        source = first.clone() if family is _ATEN.arange else args[0]
        return _in_place(outputs, _ATEN.copy_.default, (first, source), {})
    if program := program_for(func, args, kwargs, outputs):
        return program
    if func is _ATEN.sum.default and args[0].dim():  # which torch would turn into this, each time with a new list
        func, args = _ATEN.sum.dim_IntList, (args[0], list(range(args[0].dim())))
    if _out_form_is_sound(family.__name__, args, outputs) and (found := _out_form(func, len(outputs))):
        form, names, out_names = found
        options = {name: value for name, value in kwargs.items() if name in names}
        boxed = partial(form._op, *args, **options, **dict(zip(out_names, outputs, strict=True)))
        return _quickest(form, args, options | {"out": tuple(outputs) if outputs[1:] else first}, boxed)

    compute: Any = _quickest(func, args, kwargs)
    if family is _ATEN.mkldnn_rnn_layer:  # an LSTM rounds differently while gradients are on
        compute = torch.set_grad_enabled(torch.is_grad_enabled())(compute)

    def copy_results() -> None:
        results = compute()
        for output, result in zip(outputs, [results] if isinstance(results, Tensor) else results, strict=True):
            if output is not None:
                output.copy_(result)

    return copy_results


def _out_form_is_sound(name: str, args: Any, outputs: list[Any]) -> bool:
    if any(output is None for output in outputs):  # a backward pass leaves out unwanted gradients
        return False
    if name == "native_batch_norm":  # of other inputs it does not compute the mean
        return bool(args[0].is_contiguous())
    return bool(outputs[0].dim()) or name not in _RESIZE_THEIR_OUTPUT


class _Arrived(BaseException):
    """Carries the call that reached the dispatcher."""


class _Intercept(TorchDispatchMode):
    _should_skip_dynamo = Tape._should_skip_dynamo

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise _Arrived(func, [view_of(x) if isinstance(x, Tensor) else repr(x) for x in leaves((args, kwargs))])


def _arrival(call: Callable[[], object]) -> Any:
    try:
        with _Intercept():
            call()
    except _Arrived as arrived:
        return arrived.args
    except Exception:  # the binding has another signature
        pass
    return None


def _quickest(func: Any, args: Any, kwargs: Any, boxed: Callable[[], object] | None = None) -> Callable[[], object]:
    """torch's Python binding costs a third as much, so it is used where it is seen to make the very same call."""
    boxed = boxed or partial(func._op, *args, **kwargs)
    if sys.platform == "win32":  # an exception through torch's frames has crashed the process there, under Wine
        return boxed
    for home in (Tensor, torch, torch._C._nn):
        if isinstance(binding := getattr(home, func.overloadpacket.__name__, None), _COMPILED):
            call = partial(binding, *args, **kwargs)
            if (arrival := _arrival(call)) and arrival == _arrival(boxed):
                return call
    return boxed


@cache
def _out_form(func: Any, outputs: int) -> tuple[Any, set[str], list[str]] | None:
    """The form, the names of its arguments, and those of its outputs."""
    family = func.overloadpacket
    for form in (getattr(family, name) for name in family.overloads()):
        outs = [argument for argument in form._schema.arguments if argument.is_out]
        if [str(out.type) for out in outs] == ["Tensor"] * outputs and _inputs(form) == _inputs(func):
            return form, {argument.name for argument in form._schema.arguments}, [out.name for out in outs]
    return None


def _inputs(form: Any) -> list[tuple[str, str]]:
    given = (argument for argument in form._schema.arguments if not argument.is_out)
    return [(argument.name, str(argument.type)) for argument in given if argument.name not in _IMPLIED_BY_OUTPUT]
