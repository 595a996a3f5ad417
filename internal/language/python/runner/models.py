"""What makes two torch models comparable: settings, seeds, precision and weights."""

from __future__ import annotations

import os
import random
import sys
from collections.abc import Callable
from typing import Any

import torch
from problem import Complaint

TYPES = {
    name: getattr(torch, name)
    for name in "float64 float32 float16 bfloat16 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool".split()
    if hasattr(torch, name)
}
NAMES = {dtype: name for name, dtype in TYPES.items()}


def settle() -> None:
    """Start every process with the same settings."""
    torch.set_grad_enabled(False)
    torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", "1")))
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False

    def keep(input: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return input

    for name in ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout"):
        setattr(torch.nn.functional, name, keep)
    torch.dropout = keep


def seed(secret: bytes) -> None:
    number = int.from_bytes(secret[:8], "little")
    torch.manual_seed(number)
    random.seed(secret)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(number % 2**32)


def construct(model_class: Callable[..., Any], problem: Any, secret: bytes) -> Any:
    seed(secret)
    arguments = problem.get_init_inputs()
    seed(secret)
    model = model_class(*arguments)
    if not isinstance(model, torch.nn.Module):
        raise Complaint(f"{type(model).__name__} is not a torch.nn.Module")
    for module in model.modules():
        if isinstance(module, torch.nn.modules.dropout._DropoutNd):
            module.p = 0.0
        elif isinstance(module, (torch.nn.MultiheadAttention, torch.nn.RNNBase)):
            module.dropout = 0.0
    return model


def state(model: Any) -> dict[str, torch.Tensor]:
    return {k: v for k, v in model.state_dict().items() if isinstance(v, torch.Tensor) and v.dtype in NAMES}


def cast(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Labels and masks keep their types."""
    return tensor.to(dtype) if tensor.is_floating_point() else tensor


def as_tensor(leaf: Any) -> torch.Tensor:
    if isinstance(leaf, torch.Tensor):
        return leaf
    if isinstance(leaf, (bool, int, float)):
        return torch.tensor(leaf, dtype=torch.float64 if isinstance(leaf, float) else None)
    raise Complaint(f"a {type(leaf).__name__} is neither a tensor nor a number")
