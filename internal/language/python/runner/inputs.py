"""A call's inputs: drawing them into their slots, and taking them out as arguments."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import blanks
import models
import problem
import small_variants
import structure
import torch
import variants
from memory import HOST, Layout, Memory, Slots, span_of


def derive(seed: bytes, *purpose: object) -> int:
    """A number that owes nothing to the generators, which the problem's own code may have seeded."""
    return int.from_bytes(hashlib.sha256(seed + repr(purpose).encode()).digest()[:8], "little") >> 1


def generator(seed: bytes, *purpose: object) -> torch.Generator:
    return torch.Generator().manual_seed(derive(seed, *purpose))


def is_small(slots: Slots, memory: Memory) -> bool:
    elements = slots.size // slots.dtype.itemsize
    is_plain = memory.device == HOST and slots.strides is None and not slots.is_blank
    return is_plain and 0 < elements <= small_variants.MOST_ELEMENTS


class Column(NamedTuple):
    """One input, in each of a request's calls."""

    slots: Slots
    shaped: tuple[torch.Tensor, ...]
    is_varied_at_once: bool


class Source:
    """A problem's get_inputs, or what draws a function's arguments. It draws on the GPU if it can, which is far quicker."""

    def __init__(self, module: Any, gpu: torch.device | None, drawer: Any = None) -> None:
        self.module, self.gpu = module, gpu
        self.draw: Callable[[int], Any] = drawer or (lambda _: module.get_inputs())
        self.takes_seed = drawer is not None
        self.name: str = drawer.name if drawer else "get_inputs"
        self.is_measurement: dict[str, bool] = {}  # by the input's name

    def get(self, seed: int = 0) -> Any:
        """One call's arguments. The seed is for code that asks for one: the generators are left as they are."""
        if self.gpu:
            try:
                with self.gpu:
                    return self.draw(seed)
            except Exception:  # it may use a generator of the CPU, or NumPy
                self.gpu = None
        return self.draw(seed)

    def fill(self, layout: Layout, memory: Memory, calls: int, seed: bytes) -> None:
        gpu = self.gpu
        models.seed(seed)
        own = [slots for slots in layout.inputs if not slots.added]
        # Taking the calls' tensors from one is much quicker than making each.
        columns = [Column(slots, slots.run(memory, calls).unbind(), is_small(slots, memory)) for slots in own]
        for call in range(calls):
            self.fill_call(layout, memory, columns, call, derive(seed, call) if self.takes_seed else 0)
            for slots in layout.inputs:
                if slots.added:
                    fill_added(slots.flat(memory, call), slots.added, layout.poison, derive(seed, call, slots.name))
        for slots, _, is_varied_at_once in columns:
            if calls and is_varied_at_once and layout.case["Name"] and self.is_measurement.get(slots.name):
                small_variants.vary(slots.run(memory, calls), layout.case["Name"], partial(generator, seed, slots.name))
        if self.gpu != gpu:  # the failed attempt used some of the seed's numbers
            self.fill(layout, memory, calls, seed)
        # A reference that draws random numbers must not seem to repeat itself.
        models.seed(os.urandom(32))

    def fill_call(self, layout: Layout, memory: Memory, columns: list[Column], call: int, seed: int) -> None:
        if layout.case.get("poisons"):
            with blanks.Poisoning(layout.poison):
                leaves = list(structure.leaves(self.get(seed)))
        else:
            leaves = list(structure.leaves(self.get(seed)))
        tensors = list(map(models.as_tensor, leaves))
        if [list(tensor.shape) for tensor in tensors] != [column.slots.shape for column in columns]:
            raise problem.Complaint(f"{self.name} must give the same shapes every time")
        for (slots, shaped, is_varied_at_once), leaf, tensor in zip(columns, leaves, tensors):
            # Each of these copies also casts.
            if slots.fixed is not None:
                if json.dumps(leaf) != json.dumps(slots.fixed):
                    raise problem.Complaint(
                        f"{self.name} gave {leaf} for {slots.name}, which had seemed to be always {slots.fixed}; "
                        "pass a number that seldom changes as a tensor"
                    )
                slots.flat(memory, call).zero_()
            elif slots.strides is None:
                shaped[call].copy_(tensor)
            elif list(tensor.stride()) == slots.strides:
                slots.flat(memory, call).copy_(span_of(tensor))
            else:
                raise problem.Complaint(f"{self.name} must give the same strides every time")
            if layout.case["Name"] and not slots.is_blank and self.may_vary(slots, tensor) and not is_varied_at_once:
                variants.vary(slots.flat(memory, call), shaped[call], layout.case["Name"])

    def may_vary(self, slots: Slots, drawn: torch.Tensor) -> bool:
        if slots.name not in self.is_measurement:
            self.is_measurement[slots.name] = not slots.is_number and variants.is_measurement(span_of(drawn))
        return self.is_measurement[slots.name]


def fill_added(flat: torch.Tensor, kind: str, poison: int, seed: int) -> None:
    if kind == "upstream":
        flat.normal_(generator=torch.Generator(flat.device).manual_seed(seed))
    else:
        models.fill_bytes(flat, poison if kind == "poisoned" else 0)


def arguments(layout: Layout, memory: Memory, calls: range, wide: torch.dtype | None = None) -> list[Any]:
    """Each call's input tensors, in a row. It reads no input, unless it is to widen them."""
    columns = []
    for slots in layout.inputs:
        if slots.fixed is not None:
            columns.append([slots.fixed] * len(calls))
        elif wide and not slots.is_number:
            columns.append([slots.shaped(models.cast(slots.flat(memory, call), wide)) for call in calls])
        else:
            columns.append([slots.tensor(memory, call) for call in calls])
    return list(zip(*columns)) if columns else [()] * len(calls)
