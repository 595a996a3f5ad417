"""Gives what the reference or a solution returns one form: a tensor, or a tuple of them in the definition's order."""

from __future__ import annotations

import functools
import json
import pathlib
from collections.abc import Callable
from typing import Any

import torch

Function = Callable[..., Any]

PROBLEM = json.loads(pathlib.Path(__file__).with_name("kbench_problem.json").read_text())
NAMES = [output["name"] for output in PROBLEM["outputs"]]
TYPES = [getattr(torch, output["dtype"]) for output in PROBLEM["outputs"]]


def device_of(inputs: tuple[Any, ...]) -> torch.device:
    for value in inputs:
        if isinstance(value, torch.Tensor):
            return value.device
    return torch.empty(0).device


def in_order(result: Any, inputs: tuple[Any, ...]) -> Any:
    """A result that has too few or too many outputs stays as it is, for the runner to say so."""
    if isinstance(result, dict):
        if not all(name in result for name in NAMES):
            return result
        result = [result[name] for name in NAMES]
    values = result if isinstance(result, (tuple, list)) else [result]
    if len(values) != len(NAMES):
        return result
    tensors = [
        torch.tensor(value, dtype=dtype, device=device_of(inputs)) if isinstance(value, (int, float)) else value
        for value, dtype in zip(values, TYPES)
    ]
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


def returning(function: Function) -> Function:
    @functools.wraps(function)  # the runner reads its parameters, to see whether it takes destinations
    def call(*inputs: Any) -> Any:
        result = function(*inputs)
        return result if result is None or type(result) is torch.Tensor else in_order(result, inputs)

    return call
