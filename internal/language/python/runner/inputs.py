"""A call's inputs: drawing them into their slots, and handing them to a model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import models
import problem
import torch
from memory import Layout, Memory

NEGATED, MIXED = VARIANTS = ["negated", "mixed signs, rescaled"]
# Signs are drawn for so many elements at a time, so that a variant needs no second copy of its input.
BLOCK = {"cpu": 1 << 18, "cuda": 1 << 25}


def vary(tensor: torch.Tensor, variant: str) -> None:
    """Problems draw from [0, 1), where ReLU is the identity. These inputs are not like that."""
    if not tensor.is_floating_point():
        return
    if variant == NEGATED:
        tensor.neg_()
    elif variant == MIXED:
        for block in tensor.view(-1).split(BLOCK[tensor.device.type]):
            block.mul_(torch.empty_like(block).random_(2).mul_(6).sub_(3))


class Source:
    """A problem's get_inputs. It draws on the GPU if it can, which is far quicker."""

    def __init__(self, module: Any, gpu: torch.device | None) -> None:
        self.module, self.gpu = module, gpu

    def get(self) -> Any:
        """One call's arguments."""
        if self.gpu:
            try:
                with self.gpu:
                    return self.module.get_inputs()
            except Exception:  # it may use a generator of the CPU, or NumPy
                self.gpu = None
        return self.module.get_inputs()

    def fill(self, layout: Layout, memory: Memory, calls: int, seed: bytes) -> None:
        gpu = self.gpu
        models.seed(seed)
        for call in range(calls):
            self.fill_call(layout, memory, call)
        if self.gpu != gpu:  # the failed attempt used some of the seed's numbers
            self.fill(layout, memory, calls, seed)

    def fill_call(self, layout: Layout, memory: Memory, call: int) -> None:
        tensors = [models.as_tensor(leaf) for leaf in problem.leaves(self.get())]
        if [list(tensor.shape) for tensor in tensors] != [slots.shape for slots in layout.inputs]:
            raise problem.Complaint("get_inputs must give the same shapes every time")
        for slots, tensor in zip(layout.inputs, tensors):
            slot = slots.tensor(memory, call)
            slot.copy_(tensor)  # which also casts it
            if not slots.is_number:
                vary(slot, layout.case["Name"])


def has_numbers(layout: Layout) -> bool:
    return any(slots.is_number for slots in layout.inputs)


def arguments(layout: Layout, memory: Memory, calls: range, wide: torch.dtype | None = None) -> list[Any]:
    """What to pass to an adapted model in each call. It reads no input, unless it is to widen them."""
    columns = []
    for slots in layout.inputs:
        column = [slots.tensor(memory, call) for call in calls]
        if wide and not slots.is_number:
            column = [models.cast(tensor, wide) for tensor in column]
        columns.append(column)
    rows = list(zip(*columns)) if columns else [()] * len(calls)
    outline = layout.case["outline"]
    if has_numbers(layout) or outline == problem.outline([0] * len(columns)):
        return rows
    return [tuple(problem.rebuild(outline, iter(row).__next__)) for row in rows]


def adapt(model: Callable[..., Any], layout: Layout) -> Callable[..., Any]:
    """An input that is a number cannot be read before its call, so such arguments are put together then."""
    if not has_numbers(layout):
        return model

    def call_with_numbers(*tensors: torch.Tensor) -> Any:
        leaves = (tensor.item() if slots.is_number else tensor for slots, tensor in zip(layout.inputs, tensors))
        return model(*problem.rebuild(layout.case["outline"], leaves.__next__))

    return call_with_numbers
