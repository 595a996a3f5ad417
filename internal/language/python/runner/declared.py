"""Draws the arguments that a spec declares in `args`."""

from __future__ import annotations

from typing import Any

import models
import torch
from problem import Complaint

LARGEST = 2**63 - 1


def integers(shape: list[int], low: int, span: int) -> torch.Tensor:
    """low is in two's complement, as the result is."""
    if span < LARGEST:
        drawn = torch.randint(span + 1, shape)
    else:
        drawn = torch.empty(shape, dtype=torch.int64).random_(-LARGEST - 1, None)
        is_beyond = (drawn < 0) & (drawn > span - 2**64) if span > LARGEST else drawn < 0
        drawn = torch.where(is_beyond, drawn & LARGEST, drawn)
    return drawn + (low - 2**64 if low > LARGEST else low)


def draw(shape: list[int], dtype: torch.dtype, fill: dict[str, Any]) -> torch.Tensor:
    if dtype.is_complex:
        return torch.view_as_complex(draw([*shape, 2], dtype.to_real(), fill))
    if fill["Kind"] == "integers":
        drawn = integers(shape, fill["Low"], fill["Span"])
        if models.NAMES[dtype] == "float4_e2m1fn_x2":
            return drawn.to(torch.uint8).view(dtype)
        return drawn.to(dtype)
    standard = torch.randn if fill["Kind"] == "normal" else torch.rand
    drawn = standard(shape, dtype=torch.float64 if dtype == torch.float64 else torch.float32)
    drawn.mul_(fill["Scale"]).add_(fill["Offset"])
    if dtype == torch.float8_e4m3fn:  # it has no infinity, and would give NaN
        drawn.clamp_(-448, 448)
    return drawn.to(dtype)


def scalar(bits: int, dtype: torch.dtype) -> Any:
    data = bytearray(bits.to_bytes(8, "little")[: dtype.itemsize])
    return torch.frombuffer(data, dtype=dtype).item()


class Arguments:
    """One case's. Each draw gives a call's arguments in a row."""

    name = "`args`"

    def __init__(self, args: list[dict[str, Any]], zeroed: bool) -> None:
        self.args, self.zeroed = args, zeroed

    def __call__(self, _seed: int) -> tuple[Any, ...]:
        return tuple(map(self.make, self.args))

    def make(self, arg: dict[str, Any]) -> Any:
        if arg["dtype"] not in models.TYPES:
            raise Complaint(f"this version of torch has no {arg['dtype']}, the type of {arg['name']}")
        kind, dtype = arg["kind"], models.TYPES[arg["dtype"]]
        if kind == "scalar":
            return scalar(arg["bits"], dtype)
        if kind in ("in", "inout"):
            return draw(arg["shape"], dtype, arg["fill"])
        blank = torch.empty(arg["shape"], dtype=dtype)  # which blanks.py poisons
        if kind == "out" and self.zeroed:
            models.fill_bytes(blank, 0)
        return blank

    def parameters(self) -> dict[str, Any]:
        """What a case keeps of the arguments, for functions.convention_of."""
        names, kinds = [arg["name"] for arg in self.args], [arg["kind"] for arg in self.args]
        return {"names": names, "kinds": kinds, "in_a_row": len(names), "has_keywords": False}
