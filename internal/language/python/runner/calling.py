"""Between the runner's rows of tensors and a call as the reference was written.

Most problems take a row of tensors and return one tensor, or a row. Their models are called with nothing in between.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import structure
import torch
from buffers import Buffers
from memory import Layout


def adapt(model: Callable[..., Any], layout: Layout, buffers: Buffers | None) -> Callable[..., Any]:
    """Return a function from a call's inputs to its only output, or to a row of its outputs."""
    return with_flat_result(with_nested_arguments(model, layout), layout, buffers)


def with_nested_arguments(model: Callable[..., Any], layout: Layout) -> Callable[..., Any]:
    """An input that is a number cannot be read before its call, so arguments are put together then."""
    form, numbers = layout.case["outline"], [slots.is_number for slots in layout.inputs]
    if structure.is_flat(form) and not any(numbers):
        return model

    def call(*tensors: torch.Tensor) -> Any:
        leaves = (tensor.item() if is_number else tensor for is_number, tensor in zip(numbers, tensors))
        return model(*structure.rebuild(form, leaves.__next__))

    return call


def with_flat_result(model: Callable[..., Any], layout: Layout, buffers: Buffers | None) -> Callable[..., Any]:
    """After the result's own leaves come the inputs that the reference changes, and then the buffers."""
    form, changed = layout.case["result"], layout.case["effects"]
    is_row = structure.is_flat(form) and len(layout.outputs) > 1
    if (form == structure.LEAF or is_row) and not changed and not buffers:
        return model

    def call(*tensors: torch.Tensor) -> Any:
        if buffers:
            buffers.reset()
        row: list[Any] = []
        structure.flatten(model(*tensors), form, row)
        row += [tensors[index] for index in changed]
        if buffers:
            row.append(buffers.gather())
        return row if len(row) > 1 else row[0]

    return call
