"""Tensors over memory that torch did not allocate, and where a request's slots lie in it."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import arena
import models
import torch

HOST = torch.device("cpu")


class Memory(NamedTuple):
    """Where a request's offsets count from."""

    base: int
    device: torch.device


def extent(shape: Sequence[int], strides: Sequence[int] | None) -> int:
    """The elements from an array's first to its last. Without strides, it is contiguous."""
    if strides is None or 0 in shape:
        return math.prod(shape)
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))


def span_of(tensor: torch.Tensor) -> torch.Tensor:
    """The memory from a tensor's first element to its last, in a row."""
    return tensor.as_strided([extent(tensor.shape, tensor.stride())], [1])


def tensor_at(
    address: int, device: torch.device, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int] | None = None
) -> torch.Tensor:
    """Each has a storage of its own. Views of one arena would look like aliases to torch.compile."""
    storage = torch._C._construct_storage_from_data_pointer(address, device, extent(shape, strides) * dtype.itemsize)
    tensor = torch.empty(0, dtype=dtype, device=device)
    return tensor.set_(storage, 0, shape, strides or ())


class Slots:
    """One argument's run of slots, as a request lays it out."""

    def __init__(self, opened: arena.Arena, index: int, arg: dict[str, Any], form: dict[str, Any]) -> None:
        self.name: str = arg["Name"]
        self.is_number: bool = arg.get("number", False)
        # A number that is the same in every call is passed without a look at its slot.
        self.fixed: Any = json.loads(form["fixed"]) if "fixed" in form else None
        self.is_blank: bool = form.get("blank", False)  # it arrives uninitialised
        # For an input that is kbench's own, and not the problem's: `poisoned`, `zeroed` or `upstream`.
        self.added: str | None = form.get("added")
        self.dtype = models.TYPES[form["dtype"]]
        self.shape: list[int] = form["shape"]
        self.strides: list[int] | None = form["strides"]  # of an input that is not contiguous
        self.size = extent(self.shape, self.strides) * self.dtype.itemsize  # of one call's data, in bytes
        self.start, self.stride = opened.slot(index)

    def offset(self, call: int) -> int:
        return self.start + call * self.stride

    def tensor(self, memory: Memory, call: int) -> torch.Tensor:
        return tensor_at(memory.base + self.offset(call), memory.device, self.dtype, self.shape, self.strides)

    def flat(self, memory: Memory, call: int) -> torch.Tensor:
        return tensor_at(memory.base + self.offset(call), memory.device, self.dtype, [self.size // self.dtype.itemsize])

    def shaped(self, flat: torch.Tensor) -> torch.Tensor:
        return flat.as_strided(self.shape, self.strides) if self.strides else flat.view(self.shape)

    def run(self, memory: Memory, calls: int) -> torch.Tensor:
        """The first slots, indexed by call."""
        strides = [self.stride // self.dtype.itemsize, *self.tensor(memory, 0).stride()]
        return tensor_at(memory.base + self.start, memory.device, self.dtype, [calls, *self.shape], strides)

    def as_bytes(self, memory: Memory, calls: int) -> torch.Tensor:
        """The first slots, with their padding."""
        return tensor_at(memory.base + self.start, memory.device, torch.uint8, [calls * self.stride])


class Layout:
    """The slots of a request's case."""

    def __init__(self, opened: arena.Arena, args: list[dict[str, Any]], case: dict[str, Any]) -> None:
        self.case, self.poison = case, opened.words[arena.POISON]
        self.inputs: list[Slots] = []
        self.outputs: list[Slots] = []
        for index, (arg, form) in enumerate(zip(args, case["forms"])):
            side = self.inputs if arg["Kind"] == "in" else self.outputs
            side.append(Slots(opened, index, arg, form))
