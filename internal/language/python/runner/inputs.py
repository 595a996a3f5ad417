"""A call's inputs: drawing them into their slots, and taking them out as arguments."""

from __future__ import annotations

import os
from typing import Any

import models
import problem
import structure
import torch
import variants
from memory import Layout, Memory, Slots, span_of


class Source:
    """A problem's get_inputs. It draws on the GPU if it can, which is far quicker."""

    def __init__(self, module: Any, gpu: torch.device | None) -> None:
        self.module, self.gpu = module, gpu
        self.is_measurement: dict[str, bool] = {}  # by the input's name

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
        # A reference that draws random numbers must not seem to repeat itself.
        models.seed(os.urandom(32))

    def fill_call(self, layout: Layout, memory: Memory, call: int) -> None:
        tensors = [models.as_tensor(leaf) for leaf in structure.leaves(self.get())]
        if [list(tensor.shape) for tensor in tensors] != [slots.shape for slots in layout.inputs]:
            raise problem.Complaint("get_inputs must give the same shapes every time")
        for slots, tensor in zip(layout.inputs, tensors):
            flat, shaped = slots.flat(memory, call), slots.tensor(memory, call)
            # Each of these copies also casts.
            if slots.strides is None:
                shaped.copy_(tensor)
            elif list(tensor.stride()) == slots.strides:
                flat.copy_(span_of(tensor))
            else:
                raise problem.Complaint("get_inputs must give the same strides every time")
            if layout.case["Name"] and self.may_vary(slots, tensor):
                variants.vary(flat, shaped, layout.case["Name"])

    def may_vary(self, slots: Slots, drawn: torch.Tensor) -> bool:
        if slots.name not in self.is_measurement:
            self.is_measurement[slots.name] = not slots.is_number and variants.is_measurement(span_of(drawn))
        return self.is_measurement[slots.name]


def arguments(layout: Layout, memory: Memory, calls: range, wide: torch.dtype | None = None) -> list[Any]:
    """Each call's input tensors, in a row. It reads no input, unless it is to widen them."""
    columns = []
    for slots in layout.inputs:
        if wide and not slots.is_number:
            columns.append([slots.shaped(models.cast(slots.flat(memory, call), wide)) for call in calls])
        else:
            columns.append([slots.tensor(memory, call) for call in calls])
    return list(zip(*columns)) if columns else [()] * len(calls)
