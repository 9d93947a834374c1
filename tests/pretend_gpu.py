"""The CPU plays a CUDA GPU, with torch's rules for what may meet on which device. Nothing is recorded there.

A tensor counts as on the GPU if its storage is marked. Sums are the CPU's, so this finds misplaced tensors only.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU, HOST = torch.device("cuda", 0), torch.device("cpu")
_CpuGenerator = torch.Generator
_TAKE_ANY_DEVICE = {"copy_", "view_as", "expand_as", "reshape_as", "_has_compatible_shallow_copy_type", "__set__"}
_TAKE_ANY_DEVICE |= {"_foreach_copy_", "__deepcopy__", "__reduce_ex__"}
_CUDA = {
    "is_available": True,
    "device_count": 1,
    "mem_get_info": (2**36, 2**36),
    "get_device_name": "a pretended GPU",
    "get_device_capability": (9, 0),
    "synchronize": None,
    "is_current_stream_capturing": False,
}


class Misplaced(BaseException):
    """No handler in the product may hide it."""


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def device_of(tensor):
    return GPU if hasattr(tensor.untyped_storage(), "is_on_gpu") else HOST


def placed(tensor, device):
    if device_of(tensor).type == torch.device(device).type:
        return tensor
    if device_of(tensor := tensor.clone()).type != torch.device(device).type:
        tensor.untyped_storage().is_on_gpu = True
    return tensor


class _AnyGenerator(type(_CpuGenerator)):
    def __instancecheck__(cls, value):
        return isinstance(value, _CpuGenerator)


class Generator(_CpuGenerator, metaclass=_AnyGenerator):
    def __new__(cls, device=HOST):
        return super().__new__(cls) if torch.device(device).type == "cuda" else _CpuGenerator()

    def __init__(self, device=HOST):
        pass

    device = GPU

    def get_state(self):
        """Of another size than the CPU's, as a real one is."""
        return super().get_state().repeat(2)

    def set_state(self, state):
        return super().set_state(state[: len(state) // 2].clone())


def _destination(name, args, kwargs):
    """The device that a call names, if any, and its arguments with the CPU in that place."""
    if name in ("to", "type_as") and args[1:] and isinstance(args[1], Tensor | str | torch.device):
        is_tensor = isinstance(args[1], Tensor)
        return device_of(args[1]) if is_tensor else args[1], args if is_tensor else (args[0], HOST, *args[2:]), kwargs
    if kwargs.get("device") is not None and name != "_parse_to":
        return kwargs["device"], args, kwargs | {"device": HOST}
    return device_of(args[0]) if name == "new_tensor" else None, args, kwargs


def _has_axes(tensor):
    return torch.nn.parameter.is_lazy(tensor) or tensor.dim() > 0


def _require_together(name, args, kwargs):
    given = tensors((args, kwargs))
    if name in ("__getitem__", "__setitem__"):
        indices = [index for index in tensors(args[1]) if index.dim()]
        given = [args[0], *(index for index in indices if device_of(index) == GPU), *tensors(args[2:] * bool(indices))]
    is_written = (name.endswith("_") and not name.endswith("__")) or name.startswith("__i")
    # A lone number may come from the host.
    given = [one for at, one in enumerate(given) if _has_axes(one) or device_of(one) == GPU or (is_written and not at)]
    if len(set(map(device_of, given))) > 1 and name not in _TAKE_ANY_DEVICE:
        raise Misplaced(f"{name} mixes devices")


class Placement(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if name in ("device", "is_cuda", "is_cpu") and isinstance(args[0], Tensor):
            device = device_of(args[0])
            return device if name == "device" else name == f"is_{device.type}"
        if name in ("cpu", "cuda"):
            return placed(args[0], name)
        if name in ("numpy", "__array__") and device_of(args[0]) == GPU:
            if not kwargs.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy")
            return args[0].numpy(force=True).copy()
        named, args, kwargs = _destination(name, args, kwargs)
        given = tensors((args, kwargs))
        if named is None:
            _require_together(name, args, kwargs)
        device = torch.device(named or (GPU if GPU in map(device_of, given) else HOST))
        if (generator := kwargs.get("generator")) and generator.device.type != device.type:
            raise Misplaced(f"{name} draws from another device's generator")
        result = func(*args, **kwargs)
        if named is not None and isinstance(result, Tensor):
            return (
                placed(result.detach(), device).requires_grad_()
                if kwargs.get("requires_grad")
                else placed(result, device)
            )
        known = {id(tensor.untyped_storage()) for tensor in given}
        for tensor in tensors(result) if device.type == "cuda" else ():
            if id(tensor.untyped_storage()) not in known:
                tensor.untyped_storage().is_on_gpu = True
        return result


def pretend(monkeypatch):
    """Returns the mode to enter."""
    for name, answer in _CUDA.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch, "Generator", Generator)
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: None)
    monkeypatch.setattr("rl_runner.training.learner.recorder_for", lambda device: None)
    return Placement()
