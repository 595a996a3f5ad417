"""Harder forms of a problem's inputs.

Problems draw from [0, 1), where ReLU is the identity and any part of the data has the mean of the whole.
"""

from __future__ import annotations

import random

import models
import torch

NEGATED, MIXED, SPARSE = "negated", "mixed signs, rescaled", "a few signs flipped"
# The first cannot be told from the plain inputs without reading them all. Rounds take them in this order.
NAMES = [SPARSE, MIXED, NEGATED]
# Signs are drawn for so many elements at a time, so that a variant needs no second copy of its input.
BLOCK = {"cpu": 1 << 18, "cuda": 1 << 25}
FEW = 16


def can_vary(dtype: torch.dtype) -> bool:
    return dtype in models.ORDINARY or dtype.is_complex


def is_measurement(flat: torch.Tensor) -> bool:
    """Masks and labels are not. With other values they would no longer be what the problem says."""
    if not can_vary(flat.dtype) or flat.numel() == 0:
        return False
    sample = flat[:: flat.numel() >> 20 | 1]
    values = (torch.view_as_real(sample.resolve_conj()) if sample.is_complex() else sample).double().unique()
    is_whole = (values == values.round()) & ((values.abs() <= 1 << 17) | (len(values) <= FEW))
    return not is_whole.all() and len(values) > min(FEW, len(sample) // 2)


def vary(flat: torch.Tensor, shaped: torch.Tensor, variant: str) -> None:
    """flat is all of the memory that shaped is a view of."""
    if variant == SPARSE:
        # From one element to a sixteenth of them, so that no look at a sample of any size is safe.
        count = int(max(flat.numel() / 16, 1) ** random.random())
        places = torch.randint(flat.numel(), (count,), device=flat.device)
        flat[places] *= random.choice([-1, -1, -3])
        return
    if variant == NEGATED:
        flat.neg_()
    else:
        for block in flat.split(BLOCK[flat.device.type]):
            real = torch.view_as_real(block) if block.is_complex() else block
            real.mul_(torch.empty_like(real).random_(2).mul_(6).sub_(3))
    some_part(shaped if shaped.numel() == flat.numel() and 0 not in shaped.stride() else flat).div_(3)


def some_part(tensor: torch.Tensor) -> torch.Tensor:
    """A run of rows, columns or the like, or every few of them. Once it differs, the rest cannot stand for it."""
    long_enough = [dim for dim, size in enumerate(tensor.shape) if size > 1]
    if not long_enough:
        return tensor
    tensor = tensor.movedim(random.choice(long_enough), 0)
    if random.random() < 0.5:
        step = random.choice([2, 3])
        return tensor[random.randrange(2) :: step]
    start = random.randrange(len(tensor) // 2 + 1)
    return tensor[start : start + len(tensor) // 2]
