"""What a call must return, and the layouts in which the verifier can read it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import models
import problem
import structure
import torch
from arena import Mismatch
from memory import HOST, Memory, Slots, extent, tensor_at

# The layouts, by their bits in the list of outputs.
CONTIGUOUS, STRIDED = 0, 1


def tensors_of(result: Any, count: int) -> list[torch.Tensor]:
    """An adapted model's outputs, as real tensors. Anything lazy would do its work off the clock."""
    if count == 1 and type(result) is torch.Tensor and result.layout is torch.strided:
        return [result]
    if count > 1 and type(result) in (tuple, list) and len(result) == count:
        for leaf in result:
            if type(leaf) is not torch.Tensor or leaf.layout is not torch.strided:
                break
        else:
            return list(result)
    leaves: list[Any] = []
    structure.flatten(result, structure.LEAF if count == 1 else {"tuple": [structure.LEAF] * count}, leaves)
    try:
        tensors = [models.as_tensor(leaf) for leaf in leaves]
    except problem.Complaint as complaint:
        raise Mismatch(f"it returned {complaint}") from None
    for tensor in tensors:
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
            raise Mismatch(f"it returned a {type(tensor).__name__} ({tensor.layout}), not a plain tensor")
    return tensors


def check_shape(tensor: torch.Tensor, slots: Slots) -> None:
    if list(tensor.shape) != slots.shape:
        raise Mismatch(f"{slots.name} has shape {list(tensor.shape)}, want {slots.shape}")


def likeness(example: torch.Tensor) -> Callable[[Any], bool]:
    """A test of class, device, type, shape, strides and lazy negation in one quick call. It may refuse too much."""
    try:
        guards = torch._C._dynamo.guards.TensorGuards(example, dynamic_dims_sizes=None, dynamic_dims_strides=None)
    except (AttributeError, TypeError):  # it is no public part of torch
        return lambda _: False
    return guards.check


class Output:
    """One of a window's outputs."""

    def __init__(self, number: int, slots: Slots, strides: tuple[int, ...] | None, memory: Memory) -> None:
        self.number, self.slots, self.strides, self.device = number, slots, strides, memory.device
        self.seen_torchs_own = False
        self.itemsize = slots.dtype.itemsize
        # The bytes from the first element to the last, by layout.
        self.spans = slots.size, extent(slots.shape, strides) * self.itemsize
        example = tensor_at(memory.base + slots.start, memory.device, slots.dtype, slots.shape, strides)  # never read
        # Nearly every output is just like the reference's.
        self.is_usual = likeness(example)
        self.usual_layout = CONTIGUOUS if example.is_contiguous() else STRIDED

    def layout_of(self, tensor: torch.Tensor) -> int | None:
        """Refuse a wrong tensor. Return None for one whose memory cannot be read as it lies."""
        if self.is_usual(tensor):
            return self.usual_layout
        slots = self.slots
        check_shape(tensor, slots)
        if tensor.dtype != slots.dtype:
            raise Mismatch(f"{slots.name} has type {tensor.dtype}, want {slots.dtype}")
        if tensor.device != self.device:
            if tensor.device == HOST and tensor.numel() <= 1:  # a number
                return None
            raise Mismatch(f"{slots.name} is on {tensor.device.type}, want {self.device.type}")
        if tensor.is_neg() or tensor.is_conj():
            return None
        if tensor.is_contiguous():
            return CONTIGUOUS
        if self.strides is None:
            return None
        dimensions = zip(slots.shape, tensor.stride(), self.strides)
        return STRIDED if all(size == 1 or got == want for size, got, want in dimensions) else None

    def is_torchs_own(self, tensor: torch.Tensor) -> bool:
        """Memory that torch cannot resize is known elsewhere too, as to NumPy, where its holders cannot be counted."""
        if not self.seen_torchs_own:  # asking is slow, and a model makes an output in the same way each time
            self.seen_torchs_own = tensor.untyped_storage().resizable()
        return self.seen_torchs_own

    def position(self, index: int) -> int:
        """How many elements after the first one the element with a flat index lies, under the request's strides."""
        assert self.strides is not None
        position = 0
        for size, stride in zip(reversed(self.slots.shape), reversed(self.strides)):
            index, step = divmod(index, size)
            position += step * stride
        return position
