"""What makes two torch models comparable: settings, seeds and types."""

from __future__ import annotations

import contextlib
import os
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import modes
import torch
from problem import Complaint

TYPES = {
    name: getattr(torch, name)
    for name in (
        "float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 float4_e2m1fn_x2 complex64 complex128 "
        "float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu "
        "int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"
    ).split()
    if hasattr(torch, name)
}
NAMES = {dtype: name for name, dtype in TYPES.items()}
# The types that `precision` and `oracle` apply to. Any other was chosen for what it is.
ORDINARY = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


def settle() -> None:
    """Start every process with the same settings."""
    torch.set_grad_enabled(False)
    torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", "1")))
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    modes.disable_dropout()


def seed(secret: bytes) -> None:
    number = int.from_bytes(secret[:8], "little")
    torch.manual_seed(number)
    random.seed(secret)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(number % 2**32)


@contextlib.contextmanager
def repeatable() -> Iterator[None]:
    """A function has no constructor, so its file may draw its weights at import. They must be the same in every worker."""
    seed(bytes(32))
    try:
        yield
    finally:
        seed(os.urandom(32))


def init_arguments(problem: Any, secret: bytes) -> Any:
    """It leaves the generators as a constructor must find them."""
    seed(secret)
    arguments = problem.get_init_inputs()
    seed(secret)
    return arguments


def construct(model_class: Callable[..., Any], arguments: Any) -> Any:
    model = model_class(*arguments)
    if not isinstance(model, torch.nn.Module):
        raise Complaint(f"{type(model).__name__} is not a torch.nn.Module")
    return model


def state(model: Any) -> dict[str, torch.Tensor]:
    return {k: v for k, v in model.state_dict().items() if isinstance(v, torch.Tensor) and v.dtype in NAMES}


def members(model: Any) -> dict[str, tuple[Any, str]]:
    """Each parameter, buffer and other tensor that a module holds, by its full name: the module, and its name there."""
    found = {}
    for path, module in model.named_modules():
        for name, value in {**module._parameters, **module._buffers, **vars(module)}.items():
            if isinstance(value, torch.Tensor):
                found[f"{path}.{name}" if path else name] = module, name
    return found


def cast(tensor: torch.Tensor, dtype: torch.dtype | None) -> torch.Tensor:
    """Labels, masks, complex and quantised numbers keep their types. With None, everything does."""
    return tensor.to(dtype) if dtype and tensor.dtype in ORDINARY else tensor


def cast_model(model: Any, dtype: torch.dtype | None) -> Any:
    held = [*model.parameters(), *model.buffers()]
    if any(t.dtype not in ORDINARY and (t.is_floating_point() or t.is_complex()) for t in held):
        return model._apply(lambda tensor: cast(tensor, dtype))  # Module.to would cast those too
    return model.to(dtype) if dtype else model


def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    """All of its storage."""
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def fill_bytes(tensor: torch.Tensor, byte: int) -> None:
    """It works for every type, and leaves the tensor's version alone."""
    if not tensor.is_meta:
        bytes_of(tensor).fill_(byte)


def as_tensor(leaf: Any) -> torch.Tensor:
    if isinstance(leaf, torch.Tensor):
        return leaf
    if isinstance(leaf, (bool, int, float)):
        return torch.tensor(leaf, dtype=torch.float64 if isinstance(leaf, float) else None)
    raise Complaint(f"a {type(leaf).__name__} is neither a tensor nor a number")
