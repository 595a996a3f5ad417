"""--device cpu: code that asks for "cuda" gets the CPU.

Two things change. Whoever makes or moves a tensor has "cuda" replaced, since torch's own modules pass a device on.
And the user's code alone is told that there is a GPU and that its tensors are on it, since libraries would act on that.
No other operator is touched, so a call with many of them is not slowed against one with few.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import time
import types
from collections.abc import Callable
from typing import Any

import problem
import torch
import torch.utils._device

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
NAMES_CUDA = re.compile(r"cuda(:\d+)?")
DEVICE_PARAMETER = re.compile(r"\bdevice=None|^\s+device \(", re.MULTILINE)
LIBRARIES = os.path.dirname(os.__file__) + os.sep, os.path.dirname(os.path.dirname(torch.__file__)) + os.sep


def is_cuda(value: Any) -> bool:
    if isinstance(value, torch.device):
        return value.type == "cuda"
    return isinstance(value, str) and bool(NAMES_CUDA.fullmatch(value))


def on_cpu(device: Any) -> Any:
    """Where a device is expected, a number is a GPU's."""
    return CPU if is_cuda(device) or type(device) is int else device


def with_cpu(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            kwargs["device"] = on_cpu(kwargs["device"])
        kwargs.pop("pin_memory", None)
        return original(*args, **kwargs)

    return call


def takes_device(function: Any) -> bool:
    """Built-in functions have no signature but in their documentation."""
    is_built_in = isinstance(function, (types.BuiltinFunctionType, types.MethodDescriptorType))
    return is_built_in and "device" in (function.__doc__ or "") and bool(DEVICE_PARAMETER.search(function.__doc__))


def redirect_factories() -> None:
    """These are torch.zeros, Tensor.new_empty and the like."""
    # `with torch.device(...)` and TorchScript know them by identity, and make their lists on first use.
    constructors = torch.utils._device._device_constructors()
    operators = torch.jit._builtins._get_builtin_table()
    for owner, members in (torch, vars(torch)), (torch.fft, vars(torch.fft)), (torch.Tensor, vars(torch._C.TensorBase)):
        for name, original in list(members.items()):
            is_listed = isinstance(original, types.BuiltinFunctionType) and original in constructors
            if is_listed or takes_device(original) or name == "normal":  # whose documentation leaves it out
                replacement = with_cpu(original)
                setattr(owner, name, replacement)
                if id(original) in operators:
                    operators[id(replacement)] = operators[id(original)]


def redirect_moves() -> None:
    original = with_cpu(torch._C.TensorBase.to)

    def to(self: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        return original(self, *map(on_cpu, args[:1]), *args[1:], **kwargs)

    def stay(self: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return self

    for name, method in {"to": to, "cuda": stay, "pin_memory": stay, "record_stream": nothing}.items():
        setattr(torch.Tensor, name, method)


def redirect_contexts() -> None:
    """These are `with torch.device(...)`, set_default_device and autocast."""
    default_device: Any = torch.utils._device.DeviceContext
    autocast: Any = torch.amp.autocast
    set_device, set_autocast = default_device.__init__, autocast.__init__

    def start_autocast(self: Any, device_type: str, dtype: torch.dtype | None = None, *args: Any, **kwargs: Any) -> None:
        if is_cuda(device_type):
            device_type, dtype = "cpu", dtype or torch.float16
        set_autocast(self, device_type, dtype, *args, **kwargs)

    default_device.__init__ = lambda self, device: set_device(self, on_cpu(device))
    autocast.__init__ = start_autocast


@functools.cache
def is_users(path: str) -> bool:
    is_installed = path.startswith(LIBRARIES) or "/site-packages/" in path or "/dist-packages/" in path
    return not is_installed and not path.startswith("<") and os.path.dirname(path) != problem.HERE


def user_is_asking() -> bool:
    """Whose code reads the property that calls this."""
    return not torch.compiler.is_compiling() and is_users(sys._getframe(2).f_code.co_filename)


def show_user(module: types.ModuleType, stand_ins: dict[str, Any]) -> None:
    """Give a module attributes that the user's code alone sees."""

    def attribute(name: str) -> property:
        def read(self: types.ModuleType) -> Any:
            if user_is_asking():
                return stand_ins[name]
            return vars(self)[name]

        return property(read, lambda self, value: vars(self).update({name: value}))

    module.__class__ = type("module", (type(module),), {name: attribute(name) for name in stand_ins if name in vars(module)})


class AnyGenerator(type):
    def __call__(cls, device: Any = CPU) -> Any:
        return torch._C.Generator(on_cpu(device))

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, torch._C.Generator)


class Generator(metaclass=AnyGenerator):
    """Makes a real generator for the CPU, and is the class of any."""


def nothing(*_: Any, **__: Any) -> None:
    pass


def no_context(*_: Any, **__: Any) -> Any:
    return contextlib.nullcontext()


class Event:
    """Work on a CPU is done when its call returns, so nothing is ever waited for."""

    __init__ = synchronize = wait = nothing
    recorded_at = 0.0

    def record(self, stream: Any = None) -> None:
        self.recorded_at = time.perf_counter()

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: Event) -> float:
        return (end.recorded_at - self.recorded_at) * 1000


class Stream(contextlib.AbstractContextManager):  # type: ignore[type-arg]
    __init__ = __exit__ = synchronize = wait_event = wait_stream = nothing
    cuda_stream, device = 0, GPU

    def query(self) -> bool:
        return True

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


def cuda_module() -> dict[str, Any]:
    # Kernels size their grids and choose their paths by these.
    properties = types.SimpleNamespace(
        name="CPU", major=8, minor=0, multi_processor_count=4, total_memory=8 << 30, warp_size=32
    )
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": properties.name,
        "get_device_capability": (properties.major, properties.minor),
        "get_device_properties": properties,
    }
    return {
        **{name: lambda *_, answer=answer, **__: answer for name, answer in answers.items()},
        **dict.fromkeys(["init", "synchronize", "empty_cache", "set_device", "set_stream"], nothing),
        **dict.fromkeys(["device", "device_of", "stream"], no_context),
        **dict.fromkeys(["Stream", "current_stream", "default_stream"], Stream),
        **{name: getattr(torch, name) for name in ("FloatTensor", "HalfTensor", "DoubleTensor", "IntTensor", "LongTensor")},
        "Event": Event,
    }


def show_user_tensors_on_gpu() -> None:
    plain: Any = torch._C.TensorBase

    def device(self: torch.Tensor) -> Any:
        true = plain.device.__get__(self)
        return GPU if user_is_asking() and true == CPU else true

    def is_on_gpu(self: torch.Tensor) -> Any:
        return user_is_asking() or plain.is_cuda.__get__(self)

    for name, read in {"device": device, "is_cuda": is_on_gpu}.items():
        setattr(torch.Tensor, name, property(read))


@functools.cache
def redirect() -> None:
    redirect_factories()
    redirect_moves()
    redirect_contexts()
    show_user(torch, {"Generator": Generator})
    show_user(torch.cuda.nvtx, {"range": no_context, "range_push": nothing, "range_pop": nothing})
    # Package python turns this line into a warning.
    print('kbench: the CPU stands in for "cuda"', file=sys.stderr)


@functools.cache
def pretend() -> None:
    show_user(torch.cuda, cuda_module())
    show_user_tensors_on_gpu()
