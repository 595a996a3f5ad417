"""Draws a workload's inputs, on torch's default device."""

from __future__ import annotations

import functools
import math
import pathlib
from collections.abc import Callable
from typing import Any

import torch
from kbench_calls import PROBLEM

Shape = list[int]


def plain(shape: Shape, dtype: torch.dtype) -> torch.Tensor:
    if dtype == torch.bool:
        return torch.randint(2, shape, dtype=dtype)
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        return torch.randint(max(limits.min, -1024), min(limits.max, 1023) + 1, shape, dtype=dtype)
    if str(dtype).startswith("torch.float4"):
        return packed(torch.randn(shape)).view(dtype)
    if dtype.itemsize == 1:
        return torch.randn(shape).clamp_(-2, 2).to(dtype)
    return normal(shape, dtype)


def normal(shape: Shape, dtype: torch.dtype) -> torch.Tensor:
    """A CPU draws float32 several times as fast as the half precisions."""
    return torch.randn(shape, dtype=torch.promote_types(dtype, torch.float32)).to(dtype)


def packed(values: torch.Tensor) -> torch.Tensor:
    """The nearest float4 codes, two to a byte, with the first in the low half."""
    midpoints = torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0])
    codes = (torch.bucketize(values.abs(), midpoints) + 8 * (values < 0)).to(torch.uint8)
    return codes[..., 0::2] | codes[..., 1::2] << 4


def uniform(low: float, high: float) -> Callable[[Shape, torch.dtype], torch.Tensor]:
    return lambda shape, dtype: torch.empty(shape, dtype=dtype).uniform_(low, high)


def angles(shape: Shape) -> torch.Tensor:
    return torch.randn(shape).clamp_(-math.pi, math.pi)


# Package sol chooses among these.
RULES: dict[str, Callable[[Shape, torch.dtype], torch.Tensor]] = {
    "plain": plain,
    "ones": lambda shape, dtype: torch.ones(shape, dtype=dtype),
    "zeros": lambda shape, dtype: torch.zeros(shape, dtype=dtype),
    "causal_mask": lambda shape, dtype: torch.full(shape, torch.finfo(dtype).min, dtype=dtype).triu(1),
    "binary_mask": lambda shape, dtype: torch.randint(2, shape).to(dtype),
    "cos": lambda shape, dtype: angles(shape).cos().to(dtype),
    "sin": lambda shape, dtype: angles(shape).sin().to(dtype),
    "positive": lambda shape, dtype: normal(shape, dtype).abs() + 0.1,
    "decay": uniform(-1, -0.001),
    "log_decay": uniform(-5, -1),
    "summed_decay": lambda shape, dtype: uniform(-0.1, 0)(shape, dtype).cumsum(-1),
    "gate": uniform(-5, 0),
    "softmax": lambda shape, dtype: torch.randn(shape).softmax(-1).to(dtype),
    "weight": lambda shape, dtype: normal(shape, dtype).div_(math.sqrt(max(shape[-1], 1))),
}


@functools.cache
def stored(name: str) -> torch.Tensor:
    data = bytearray(pathlib.Path(__file__).parent.joinpath(name).read_bytes())
    return torch.frombuffer(data, dtype=torch.uint8) if data else torch.empty(0, dtype=torch.uint8, device="cpu")


def draw(key: str, case: dict[str, int], definition: Any) -> tuple[Any, ...]:
    workload, device = PROBLEM["workloads"][key], torch.empty(0).device
    axes = workload["axes"] | case
    inputs = list(zip(PROBLEM["inputs"], workload["sources"]))
    if any("custom" in source for _, source in inputs):
        scalars = {operand["name"]: source["value"] for operand, source in inputs if "value" in source}
        custom = getattr(definition, PROBLEM["custom"])(axes | scalars, device)
    drawn = []
    for operand, source in inputs:
        name, dtype = operand["name"], getattr(torch, operand["dtype"])
        shape = [axes[size] if size in axes else int(size) for size in operand["shape"] or []]
        if "value" in source:
            value = source["value"]
        elif "custom" in source:
            if name not in custom:
                raise ValueError(f"{PROBLEM['custom']} gave no input {name!r}")
            value = custom[name].to(device) if isinstance(custom[name], torch.Tensor) else custom[name]
        elif "file" in source:
            value = stored(source["file"]).to(device, copy=True).view(dtype).reshape(shape)
        else:
            value = RULES[source["rule"]](shape, dtype)
            if operand["shape"] is None:
                value = value.item()
        drawn.append(value)
    return tuple(drawn)
