"""The backward pass of a call. Its upstream gradients are the call's last inputs, and its gradients the last outputs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from arena import Mismatch


class Place(NamedTuple):
    """Where one side's model keeps a parameter of the reference: as a run of one of its own, or of that one's transpose."""

    parameter: str
    start: int = 0
    transposed: bool = False


def places_of(wanted: torch.Tensor, name: str, own: torch.Tensor) -> list[Place]:
    if own.numel() < wanted.numel() or own.device != wanted.device or not own.is_floating_point():
        return []
    found, row = [], wanted.reshape(-1).to(own.dtype)
    for transposed in [False, True][: 1 + (own.dim() == 2)]:
        flat = (own.t() if transposed else own).reshape(-1)
        # The values at a few places narrow the starts down.
        starts = (flat[: len(flat) - len(row) + 1] == row[0]).nonzero().flatten()
        for step in range(1, min(len(row), 4)):
            starts = starts[flat[starts + step] == row[step]]
        # Every start suits a constant, and only those at which whole copies of it would lie can be meant.
        starts = starts[starts % len(row) == 0] if len(starts) > 64 else starts
        found += [Place(name, start, transposed) for start in starts.tolist() if flat[start : start + len(row)].equal(row)]
    return found


def find_parameters(model: Any, case: dict[str, Any], theirs: dict[str, torch.Tensor] | None) -> dict[str, Place]:
    """Both models have the same secret weights, so values identify a parameter, whatever it is called.

    theirs is None for the reference itself. Among equal values, the name decides, and then the order.
    """
    wanted = [name for gradient in case["gradients"] for name, _ in gradient.get("parameters", ())]
    own = {name: parameter.detach() for name, parameter in model.named_parameters()}
    if theirs is None:
        return {name: Place(name) for name in wanted}
    found = {}
    for name in wanted:
        if name in own and name in theirs and own[name].shape == theirs[name].shape and own[name].equal(theirs[name]):
            found[name] = Place(name)
    for name in (name for name in theirs if name in wanted and name not in found):
        # A whole parameter comes before a part of a larger one.
        for mine, tensor in sorted(own.items(), key=lambda item: item[1].numel()):
            if free := [place for place in places_of(theirs[name], mine, tensor) if place not in found.values()]:
                found[name] = free[0]
                break
    return found


class Backward:
    """A model whose calls go on to the gradients."""

    def __init__(self, forward: Callable[..., Any], parameters: dict[str, torch.Tensor], places: dict[str, Place]) -> None:
        self.forward, self.parameters, self.places = forward, parameters, places

    def after(self, forward: Callable[..., list[Any]], case: dict[str, Any]) -> Callable[..., list[Any]]:
        """Return a function from a call's inputs to all its outputs. forward gives the outputs that are no gradients."""
        inputs = [gradient["input"] for gradient in case["gradients"] if "input" in gradient]
        differentiate = self.differentiator(case)

        def call(*row: Any) -> list[Any]:
            tensors = list(row)
            for index in inputs:
                tensors[index] = tensors[index].detach().requires_grad_()
            # Autograd's own thread for a GPU could not allocate from the heap.
            with torch.enable_grad(), torch.autograd.set_multithreading_enabled(False):
                outputs = forward(*tensors)
                found = differentiate(outputs, [tensors[index] for index in inputs], tensors[-len(case["upstream"]) :])
            return [output.detach() if isinstance(output, torch.Tensor) else output for output in outputs] + found

        return call

    def differentiator(self, case: dict[str, Any]) -> Callable[[list[Any], list[Any], list[Any]], list[Any]]:
        """Return a function from the outputs, the differentiated inputs and the upstream gradients to the gradients."""
        rows = [gradient["parameters"] for gradient in case["gradients"] if "parameters" in gradient]
        missing = [name for row in rows for name, _ in row if name not in self.places]
        names = list(dict.fromkeys(place.parameter for place in self.places.values()))
        frozen = [name for name in names if not self.parameters[name].requires_grad]
        parameters = [self.parameters[name] for name in names]

        def differentiate(outputs: list[Any], inputs: list[Any], upstream: list[Any]) -> list[Any]:
            if missing:
                raise Mismatch(f"it has no parameter with the values of {missing[0]}, whose gradient is compared")
            if frozen:
                raise Mismatch(f"its parameter {frozen[0]} does not require grad, and its gradient is compared")
            ends = [outputs[index] for index in case["upstream"]]
            for index, end, given in zip(case["upstream"], ends, upstream):
                check_end(end, given, case["output_names"][index])
            leaves = inputs + parameters
            found = list(map(or_zeros, torch.autograd.grad(ends, leaves, upstream, allow_unused=True), leaves))
            by_name = dict(zip(names, found[len(inputs) :]))
            return found[: len(inputs)] + [self.gather(row, by_name) for row in rows]

        return differentiate

    def gather(self, row: list[Any], by_name: dict[str, torch.Tensor]) -> torch.Tensor:
        """The gradient of one of the reference's parameters, or those of several in a row."""
        parts = []
        for name, shape in row:
            place = self.places[name]
            part = by_name[place.parameter].t() if place.transposed else by_name[place.parameter]
            if list(part.shape) != shape:
                part = part.reshape(-1)[place.start : place.start + math.prod(shape)].view(shape)
            parts.append(part)
        return parts[0] if len(parts) == 1 else torch.cat([part.reshape(-1) for part in parts])


def check_end(end: Any, upstream: torch.Tensor, name: str) -> None:
    if not isinstance(end, torch.Tensor) or not end.requires_grad:
        raise Mismatch(f"{name} does not require grad; give a kernel its backward pass with torch.autograd.Function")
    if end.shape != upstream.shape:
        raise Mismatch(f"{name} has shape {list(end.shape)}, want {list(upstream.shape)}")


def or_zeros(gradient: torch.Tensor | None, leaf: torch.Tensor) -> torch.Tensor:
    """Autograd gives None for what the outputs do not depend on, and an embedding may give a sparse tensor."""
    if gradient is None:
        return leaf.new_zeros(()).expand(leaf.shape)
    return gradient if gradient.layout is torch.strided else gradient.to_dense()


class Rehearsal(Backward):
    """Does the runner's part of some calls again. That includes starting autograd, here on a graph with nothing in it."""

    def __init__(self, forward: Callable[..., Any], gradients: list[list[Any]], device: torch.device) -> None:
        super().__init__(forward, {}, {})
        self.pending, self.upstream = gradients[::-1], torch.ones(1, device=device)

    def differentiator(self, case: dict[str, Any]) -> Callable[[list[Any], list[Any], list[Any]], list[Any]]:
        leaf = self.upstream.clone().requires_grad_()

        def differentiate(*_: Any) -> list[Any]:
            torch.autograd.grad([leaf], [leaf], [self.upstream], allow_unused=True)
            return self.pending.pop()

        return differentiate
