"""The widest answer to a call that has gradients.

At a kink, as ReLU has at 0, the output is continuous and the gradient jumps. Among millions of values, some lie so near
a kink that rounding decides their side, and either side is right. The verifier allows a candidate about the distance
between the baseline and the widest answer, so that answer takes the other side of every such kink.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import models
import torch
from gradients import Backward
from memory import Layout, span_of

# Each try misses about one in 25 of the kinks that rounding could cross.
TRIES = 4


def rounding_error(dtype: torch.dtype) -> float:
    """Relative to a typical value. A long sum rounds many times, but not in a half precision."""
    eps = float(torch.finfo(dtype).eps)
    return eps / 2 if dtype in (torch.float16, torch.bfloat16) else 32 * eps


def nudged(tensor: torch.Tensor, amount: float, generator: torch.Generator) -> torch.Tensor:
    """Whole numbers may be masks or labels, and stay."""
    if tensor.dtype not in models.ORDINARY:
        return tensor.clone()
    noise = torch.empty_like(tensor).normal_(generator=generator)
    return torch.where(tensor == tensor.round(), tensor, tensor * (1 + amount * noise))


class Explorer:
    """Stands for the model in float64. narrow is the model as it was written."""

    def __init__(self, wide: Backward, narrow: Backward) -> None:
        self.wide, self.narrow = wide, narrow

    def around(self, wide: Callable[..., Any], narrow: Callable[..., Any], layout: Layout) -> Callable[..., list[Any]]:
        """wide and narrow are the two models, adapted."""
        count = len(layout.case["gradients"])
        amount = max(rounding_error(slots.dtype) for slots in layout.outputs[-count:])

        def changed(row: Any, change: Callable[[torch.Tensor, Any], torch.Tensor]) -> list[Any]:
            """Copies, since a call may overwrite its inputs."""
            pairs = zip(row, layout.inputs)
            return [value if slots.is_number else slots.shaped(change(span_of(value), slots)) for value, slots in pairs]

        def nearby(row: Any, number: int, step: float) -> list[Any]:
            generator = torch.Generator(row[-1].device).manual_seed(number)
            parameters = [(parameter, parameter.data) for parameter in self.wide.parameters.values()]
            try:
                for parameter, data in parameters:
                    parameter.data = nudged(data, step, generator)
                return list(wide(*changed(row, lambda flat, slots: nudged(flat, 0 if slots.added else step, generator))))
            finally:
                for parameter, data in parameters:
                    parameter.data = data

        def call(*row: Any) -> list[Any]:
            baseline = narrow(*changed(row, lambda flat, slots: flat.to(slots.dtype, copy=True)))[-count:]
            exact = wide(*changed(row, lambda flat, _: flat.clone()))
            farthest = exact[-count:]
            for number in range(TRIES):
                # What is smooth cancels between two opposite steps, and the jumps are left.
                up, down = nearby(row, number, amount), nearby(row, number, -amount)
                jumps = {i: up[i] + down[i] - 2 * exact[i] for i in (*layout.case["upstream"], *range(-count, 0))}
                # Where an output jumps too, the step has changed the question.
                if all(jumps[i].norm() <= 4 * amount * exact[i].norm() for i in layout.case["upstream"]):
                    farthest = [farther(exact[i] + jumps[i], farthest[i], baseline[i]) for i in range(-count, 0)]
            return [*exact[:-count], *farthest]

        return call


def farther(a: torch.Tensor, b: torch.Tensor, origin: torch.Tensor) -> torch.Tensor:
    return torch.where((a - origin).abs() > (b - origin).abs(), a, b)
