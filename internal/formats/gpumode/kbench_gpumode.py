"""Gives a GPU MODE problem's reference.py the functions that a kbench spec names."""

from __future__ import annotations

import inspect
import random
from typing import Any

import reference
import torch

# A spec has its own uses for these keys of a case, so they come with an underscore.
RENAMED = {"name_", "weight_", "fill_", "tolerance_"}
TAKES_SEED = "seed" in inspect.signature(reference.generate_input).parameters


class Seed(int):
    """A secret seed, which counts as the one in task.yml where it is added to a tensor.

    Some problems shift their data by the seed. A large one would round the random part away,
    and a small one could be guessed.
    """

    written: int

    def __new__(cls, secret: int, written: int) -> Seed:
        self = super().__new__(cls, secret)
        self.written = written
        return self

    def __add__(self, other: Any) -> Any:
        return Seed(int(self) + other, self.written + other) if type(other) is int else int(self).__add__(other)

    __radd__ = __add__

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "").strip("_") in ("add", "radd", "iadd"):
            args = [arg.written if isinstance(arg, Seed) else arg for arg in args]
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))


def as_written(value: Any) -> Any:
    """kbench hands a case's lists over as tuples."""
    return list(value) if isinstance(value, tuple) else value


def make_inputs(**case: Any) -> tuple[Any]:
    """Each call has its own seed, from the generator that kbench has seeded in secret."""
    case = {name.removesuffix("_") if name in RENAMED else name: as_written(value) for name, value in case.items()}
    if TAKES_SEED or "seed" in case:
        written = case.get("seed")
        case["seed"] = Seed(random.getrandbits(31), written if isinstance(written, int) else 0)
    later_seeds = random.getrandbits(256)
    data = reference.generate_input(**case)
    random.seed(later_seeds)  # as the problem may have seeded that generator too
    return (data,)


def check_output(inputs: tuple[Any], output: Any) -> Any:
    """The older problems answer with a complaint, which is empty if they have none."""
    answer = reference.check_implementation(inputs[0], output)
    return (not answer, answer) if isinstance(answer, str) else answer
