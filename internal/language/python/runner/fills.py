"""Watches a constructor fill its tensors, and decides what each gets.

A weight must have its final value from the moment that it is made, since a constructor may go on
to fold or transpose it. So each random draw is seeded on its own, and each tensor that starts
constant can have noise added, both from a key that the caller chooses.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import models
import torch
from torch import nn

# What a constant fill is for. Only these first two get noise in a reference.
PARAMETER, STATISTIC, OTHER = "parameter", "statistic", "other"


@dataclasses.dataclass
class Fill:
    """One random draw, or one tensor that was set to a constant."""

    # It is the same in each run of a constructor.
    place: str
    # Only fills of one group can stand for each other: the distribution or the constant, and the number of elements.
    group: str
    detail: str  # a draw's bounds, or what a constant is for
    is_random: bool
    key: str | None = None  # of its values; None leaves a constant alone
    name: str = ""  # of the tensor that it went into, unless that was filled again


def rounded(value: Any) -> str:
    """Two ways of working out one bound may differ in the last digits."""
    return f"{float(value) + 0.0:.3g}"


def constant_in(tensor: torch.Tensor) -> float | None:
    if tensor.dtype not in models.ORDINARY or tensor.numel() == 0 or tensor.is_meta or tensor.layout != torch.strided:
        return None
    first, last = tensor[(0,) * tensor.dim()], tensor[(-1,) * tensor.dim()]
    return float(first) if first == last and first.isfinite() and (tensor == first).all() else None


class Recorder:
    """One run of a constructor."""

    def __init__(self, secret: bytes, choose: Callable[[Fill, list[Fill]], str | None]) -> None:
        """choose gives a new fill its key. It also gets the earlier fills."""
        self.secret, self.choose = secret, choose
        self.fills: list[Fill] = []
        self.draws = 0
        # The parameters, buffers and attributes so far, each with what it is for, and the last fill of each.
        self.held: list[tuple[torch.Tensor, str]] = []
        self.latest: dict[int, Fill] = {}
        self.unheld: dict[int, Fill] = {}  # draws that went into none of them, by their number of elements

    def construct(self, model_class: Callable[..., Any], arguments: Any) -> Any:
        with self.hooks():
            model = models.construct(model_class, arguments)
        numbers = {id(tensor): number for number, (tensor, _) in enumerate(self.held)}
        for name, (module, attribute) in models.members(model).items():
            if fill := self.latest.get(numbers.get(id(getattr(module, attribute)), -1)):
                fill.name = fill.name or name
        self.held = []
        return model

    def seed_of(self, key: str) -> int:
        return int.from_bytes(hashlib.sha256(self.secret + key.encode()).digest()[:7], "little")

    def add(self, fill: Fill, holder: int | None) -> None:
        earlier = None if holder is None else self.latest.get(holder)
        if earlier and not earlier.is_random:  # it has left no trace
            self.fills.remove(earlier)
        fill.key = self.choose(fill, self.fills)
        self.fills.append(fill)
        if holder is not None:
            self.latest[holder] = fill

    def holder_of(self, tensor: torch.Tensor) -> int | None:
        """The number of the held tensor that this is the whole of."""
        if type(tensor) not in (torch.Tensor, nn.Parameter) or tensor.layout != torch.strided:
            return None
        for number in reversed(range(len(self.held))):
            held = self.held[number][0]
            if held.data_ptr() == tensor.data_ptr() and held.numel() == tensor.numel():
                return number
        return None

    def draw(self, family: str, bounds: list[Any], tensor: torch.Tensor) -> None:
        """Seed the generator that is about to fill tensor."""
        self.draws += 1
        group = f"{family} {tensor.numel()} {tensor.device.type}"
        fill = Fill(f"draw {self.draws}", group, " ".join(map(rounded, bounds)), is_random=True)
        holder = self.holder_of(tensor)
        self.add(fill, holder)
        if holder is None:
            self.unheld[tensor.numel()] = fill
        seed = self.seed_of(fill.key or fill.place)
        if tensor.is_cuda:
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)

    def varied(self, holder: int, value: float) -> torch.Tensor | None:
        """What a held tensor should have in place of a constant, or None. A constant that is not zero keeps its sign."""
        tensor, purpose = self.held[holder]
        fill = Fill(f"tensor {holder}", f"constant {rounded(value)} {tensor.numel()}", purpose, is_random=False)
        self.add(fill, holder)
        if fill.key is None:
            return None
        generator = torch.Generator().manual_seed(self.seed_of(fill.key))
        noise = torch.rand(tensor.numel(), generator=generator, dtype=torch.float32, device="cpu").sub_(0.5)
        noise = noise.sign() + 2 * noise  # 1 to 2 in size, so that even a lone number is far from where it started
        return (value + noise * (0.2 * value or 0.1)).view(tensor.shape).to(tensor.device, tensor.dtype)

    def hold(self, tensor: torch.Tensor, purpose: str, may_be_constant: bool = True) -> torch.Tensor | None:
        """Take note of a tensor that a module will keep. Return the values that should replace its own, if any."""
        if type(tensor) not in (torch.Tensor, nn.Parameter) or tensor.layout != torch.strided:
            return None
        number, drawn = len(self.held), self.unheld.pop(tensor.numel(), None)
        value = constant_in(tensor) if may_be_constant and not (drawn and tensor.numel() == 1) else None
        self.held.append((tensor, purpose))
        if value is not None:
            return self.varied(number, value)
        if drawn and may_be_constant:  # as in Parameter(torch.randn(n) * 0.02)
            self.latest[number] = drawn
        return None

    def hold_beside_parameters(self, name: str, value: Any) -> Any:
        if type(value) is not torch.Tensor or any(value is held for held, _ in self.held):
            return value
        replacement = self.hold(value, STATISTIC if name in ("running_mean", "running_var") else OTHER)
        if replacement is None:
            return value
        self.held[-1] = replacement, self.held[-1][1]
        return replacement

    # Each of the next methods replaces a function of torch, which it gets first.

    def new_parameter(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        parameter = original(*args, **kwargs)
        # torch's own layers start from memory that is not initialised, which may look constant.
        is_builtin = sys._getframe(2).f_globals.get("__name__", "").startswith("torch.nn.")
        replacement = self.hold(parameter, PARAMETER if parameter.requires_grad else OTHER, may_be_constant=not is_builtin)
        if replacement is not None:
            parameter.data = replacement
        return parameter

    def register_buffer(self, original: Any, module: Any, name: str, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        return original(module, name, self.hold_beside_parameters(name, tensor), *args, **kwargs)

    def set_attribute(self, original: Any, module: Any, name: str, value: Any) -> Any:
        return original(module, name, self.hold_beside_parameters(name, value))

    def fill_with_constant(self, original: Any, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        original(tensor, *args, **kwargs)
        holder = self.holder_of(tensor)
        value = None if holder is None else constant_in(tensor)
        if holder is not None and value is not None and (replacement := self.varied(holder, value)) is not None:
            tensor.detach().copy_(replacement.view(tensor.shape))
        return tensor

    def draw_in_place(self, family: str, original: Any, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("generator") is None:
            named = [kwargs.get(name, usual) for name, usual in zip(BOUNDS[family], (0, 1))]
            self.draw(family, [*args, *named[len(args) :]], tensor)
        return original(tensor, *args, **kwargs)

    def draw_new(self, family: str, original: Any, *args: Any, **kwargs: Any) -> Any:
        """The first call only tells the size and the device."""
        if kwargs.get("generator") is None:
            self.draw(family, [0, 1], original(*args, **kwargs))
        return original(*args, **kwargs)

    @contextlib.contextmanager
    def hooks(self) -> Iterator[None]:
        with torch.device("cpu"):  # torch lists its constructors on first use, and must find its own
            torch.empty(0)
        with contextlib.ExitStack() as stack:
            stack.enter_context(replaced(nn.Parameter, "__new__", self.new_parameter))
            stack.enter_context(replaced(nn.Module, "register_buffer", self.register_buffer))
            stack.enter_context(replaced(nn.Module, "__setattr__", self.set_attribute))
            for name in ("fill_", "zero_"):
                stack.enter_context(replaced(torch.Tensor, name, self.fill_with_constant))
            for family in BOUNDS:
                stack.enter_context(replaced(torch.Tensor, family + "_", functools.partial(self.draw_in_place, family)))
            for name, family in MAKERS.items():
                stack.enter_context(replaced(torch, name, functools.partial(self.draw_new, family)))
            yield


BOUNDS = {"uniform": ("from", "to"), "normal": ("mean", "std")}
MAKERS = {
    "rand": "uniform",
    "rand_like": "uniform",
    "randn": "normal",
    "randn_like": "normal",
    "randint": "integers",
    "randperm": "permutation",
}


@contextlib.contextmanager
def replaced(owner: Any, name: str, hook: Callable[..., Any]) -> Iterator[None]:
    """Have hook called in place of a function, which it gets as its first argument."""
    original, own = getattr(owner, name), vars(owner).get(name)
    active = True

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        # A module that was imported meanwhile may keep this function.
        return hook(original, *args, **kwargs) if active else original(*args, **kwargs)

    setattr(owner, name, staticmethod(replacement) if name == "__new__" else replacement)
    try:
        yield
    finally:
        active = False
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)
