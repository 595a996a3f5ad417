"""One trial call of a reference, which shows what it takes, what it returns and what else it changes."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterable
from typing import Any

import buffers
import inputs
import models
import modes
import problem
import structure
import torch
import weights
from memory import extent, span_of


def size(tensors: Iterable[torch.Tensor]) -> int:
    return sum(t.numel() * t.element_size() for t in tensors)


def form_of(tensor: torch.Tensor, with_strides: bool) -> dict[str, Any]:
    if tensor.dtype not in models.NAMES:
        raise problem.Complaint(f"tensors of type {tensor.dtype} are not supported")
    strides = list(tensor.stride()) if with_strides and not tensor.is_contiguous() else None
    return {"dtype": models.NAMES[tensor.dtype], "shape": list(tensor.shape), "strides": strides}


def as_passed(leaf: Any, dtype: torch.dtype | None, device: str | None) -> torch.Tensor:
    """An input as a worker has it: cast, but with its strides. With a device, it is a copy."""
    if not isinstance(leaf, torch.Tensor):
        return models.as_tensor(leaf)
    if leaf.layout != torch.strided:
        raise problem.Complaint(f"inputs of layout {leaf.layout} are not supported")
    flat = models.cast(span_of(leaf.detach()), dtype)
    return (flat.to(device, copy=True) if device else flat).as_strided(leaf.shape, leaf.stride())


def is_whole_of(result: torch.Tensor, given: torch.Tensor) -> bool:
    same_memory = result.untyped_storage()._cdata == given.untyped_storage()._cdata
    return same_memory and result.numel() == given.numel() == extent(result.shape, result.stride()) or result is given


class Trial:
    """Of a module."""

    def __init__(self, source: str, config: dict[str, Any], device: str) -> None:
        self.config, self.device, self.dtype = config, device, models.TYPES.get(config["precision"])
        self.gpu = torch.device(device) if device == "cuda" else None
        with torch.device("cpu" if self.gpu else device):  # a worker too constructs its model on the CPU
            self.model = models.cast_model(self.construct(source), self.dtype)
        modes.apply(self.model, config["mode"])
        with self.on_device():
            arguments = self.draw()
            self.outline, self.leaves = structure.outline(arguments), list(structure.leaves(arguments))
            self.names = self.name_leaves()
            self.given = [as_passed(leaf, self.dtype, None) for leaf in self.leaves]

    def construct(self, source: str) -> Any:
        self.module = problem.load_problem("problem_0", os.path.join(problem.REFERENCE, "reference.py"), source)
        return models.construct(self.module.Model, models.init_arguments(self.module, bytes(32)))

    def draw(self) -> Any:
        return inputs.Source(self.module, self.gpu).get()

    def name_leaves(self) -> list[str]:
        return [f"input{i}" for i in range(len(self.leaves))]

    def invoke(self, arguments: Any) -> Any:
        return self.model(*arguments)

    def on_device(self) -> Any:
        return contextlib.nullcontext() if self.device == "cuda" else torch.device(self.device)

    def casts(self) -> list[str]:
        """torch makes float32 where no type is asked for, so only the casts of other types go against what was written."""
        return [
            f"{name} from {models.NAMES[leaf.dtype]} to {models.NAMES[given.dtype]}"
            for name, leaf, given in zip(self.names, self.leaves, self.given)
            if isinstance(leaf, torch.Tensor) and leaf.dtype not in (given.dtype, torch.float32)
        ]

    def before_call(self) -> dict[str, Any]:
        listed, offset = [], 0
        for name, tensor in models.state(self.model).items():
            listed.append({"name": name, "type": models.NAMES[tensor.dtype], "shape": tensor.shape, "offset": offset})
            offset += (size([tensor]) + 255) // 256 * 256
        return {
            "inputs": [form_of(tensor, with_strides=True) for tensor in self.given],
            "numbers": [not isinstance(leaf, torch.Tensor) for leaf in self.leaves],
            "names": self.names,
            "outline": self.outline,
            "casts": self.casts(),
            "weights": listed,
            "fills_at": offset,
            "StateBytes": offset + weights.room_for_fills(len(listed)),
            "bytes": offset + size(map(span_of, self.given)),
        }

    def call(self, differentiated: Iterable[int] = ()) -> tuple[Any, list[Any]]:
        """Return the result, and the arguments' leaves as the call left them."""
        passed = [
            as_passed(leaf, self.dtype, self.device) if isinstance(leaf, torch.Tensor) else leaf for leaf in self.leaves
        ]
        for index in differentiated:
            passed[index] = passed[index].detach().requires_grad_()
        try:
            with self.on_device():
                return self.invoke(structure.rebuild(self.outline, iter(passed).__next__)), passed
        except (AssertionError, RuntimeError, TypeError) as error:
            if casts := self.casts():
                error.args = (f"{error} (kbench cast {', '.join(casts)}; `precision: as_given` casts nothing)",)
            raise

    def after_call(self) -> dict[str, Any]:
        self.model.to(self.device)
        held = buffers.snapshot(self.model)
        result, passed = self.call()
        results = [models.as_tensor(leaf) for leaf in structure.leaves(result)]
        overwritten = [
            i for i, tensor in enumerate(passed) if isinstance(tensor, torch.Tensor) and self.was_changed(i, tensor)
        ]
        changed = buffers.changed_since(held, self.model)
        floats = [tensor.dtype for tensor in changed.values() if tensor.dtype in models.ORDINARY]
        forms = [form_of(tensor, with_strides=False) for tensor in results]
        return {
            "outputs": forms,
            "output_names": [f"output{i}" for i in range(len(forms))] if len(forms) > 1 else ["output"] * len(forms),
            "result": structure.outline(result),
            "fields": getattr(result, "__match_args__", None),  # as of what torch.topk returns
            "overwritten": overwritten,
            "effects": [i for i in overwritten if not any(is_whole_of(tensor, passed[i]) for tensor in results)],
            "buffers": {name: tensor.numel() for name, tensor in changed.items()},
            "unchanged": [name for name in models.members(self.model) if name not in changed],
            "buffer_type": models.NAMES[functools.reduce(torch.promote_types, floats) if floats else torch.float64],
            "result_bytes": size(results),
        }

    def describe(self, forward: bool) -> dict[str, Any]:
        case = self.before_call()
        if forward:
            case.update(self.after_call())
            case["bytes"] += case["result_bytes"]
        return case

    def was_changed(self, index: int, tensor: torch.Tensor) -> bool:
        """A kernel that writes through a pointer leaves the version alone, and a meta tensor has no values."""
        given = self.given[index]
        return tensor._version > 0 or not tensor.is_meta and buffers.differ(span_of(tensor), span_of(given))

    def candidate_mode(self) -> str:
        mode, sources = str(self.config["mode"]), problem.sources_in(problem.REFERENCE)
        has_dropout = problem.mentions("dropout", sources) or problem.mentions("Dropout", sources)
        with contextlib.suppress(Exception):  # a model that fails in the other mode does depend on it
            if mode == "train" and has_dropout and modes.training_only_means_dropout(self.model, self.call):
                return modes.OWN_MODULES_EVALUATE
        return mode
