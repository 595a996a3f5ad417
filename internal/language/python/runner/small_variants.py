"""What variants.vary does to one call's input, for many small ones at once.

For those, torch's cost for each operation is far more than the work.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
import variants

MOST_ELEMENTS = 1 << 13


def vary(calls: torch.Tensor, variant: str, generator: Callable[[str], torch.Generator]) -> None:
    """calls is indexed by call, and each is contiguous.

    Each purpose has its own generator, so that a seed gives a call the same input however many follow it.
    """
    rows = calls.view(len(calls), -1)
    choices = torch.rand(len(calls), 4, dtype=torch.float64, generator=generator("choices")).unbind(1)
    if variant == variants.SPARSE:
        most = max(rows.shape[1] // 16, 1)
        counts = (max(rows.shape[1] / 16, 1) ** choices[0]).long()
        places = torch.randint(rows.shape[1], (len(calls), most), generator=generator("places"))
        places = places.where(torch.arange(most) < counts[:, None], places[:, :1])
        factors = torch.where(choices[1] < 1 / 3, -3, -1)[:, None]
        rows[torch.arange(len(calls))[:, None], places] *= factors
        return
    if variant == variants.NEGATED:
        rows.neg_()
    else:
        real = torch.view_as_real(rows) if rows.is_complex() else rows
        real.mul_(torch.empty(real.shape, dtype=real.dtype).random_(2, generator=generator("signs")).mul_(6).sub_(3))
    divide_some_part(calls, choices)


def divide_some_part(calls: torch.Tensor, choices: tuple[torch.Tensor, ...]) -> None:
    """Each call's part is one that variants.some_part could have given."""
    which, kind, step, start = (choice[:, None] for choice in choices)
    long_enough = [dim for dim in range(1, calls.dim()) if calls.shape[dim] > 1]
    if not long_enough:
        calls.div_(3)
    for number, dim in enumerate(long_enough):
        size = calls.shape[dim]
        from_offset = torch.arange(size) - (start * 2).long()
        every_few = (from_offset >= 0) & (from_offset % (2 + (step * 2).long()) == 0)
        from_start = torch.arange(size) - (start * (size // 2 + 1)).long()
        run = (from_start >= 0) & (from_start < size // 2)
        inside = every_few.where(kind < 0.5, run) & ((which * len(long_enough)).long() == number)
        shape = [len(calls) if other == 0 else size if other == dim else 1 for other in range(calls.dim())]
        calls.div_(torch.where(inside, 3, 1).to(calls.dtype).view(shape))
