"""The spec's `check`: a function of the reference that says whether a result is right.

Only the reference's worker calls it. The verifier has filled that worker's slots with its own copy of the
inputs and with the bytes of the result, so nothing that a candidate made, or could change, is in reach.
"""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import functions
import inputs
import problem
import structure
import torch
from arena import Mismatch
from devices import Cpu
from memory import Layout, Memory


def find(module: types.ModuleType, name: str) -> Callable[..., Any]:
    check = problem.function_in(module, name, "check")
    signature = functions.signature_of(check)
    if not functions.accepts(signature, ["inputs", "output"], {}):
        raise problem.Complaint(f"{functions.shown(name, signature)} must take (inputs, output), as `check` names it")
    return check


def inputs_as_made(layout: Layout, memory: Memory, call: int) -> Any:
    """A call's arguments, in the form in which the problem's own code gave them."""
    (row,) = inputs.arguments(layout, memory, range(call, call + 1))
    leaves = (leaf.item() if slots.is_number and slots.fixed is None else leaf for slots, leaf in zip(layout.inputs, row))
    arguments = structure.rebuild(layout.case["outline"], leaves.__next__)
    parameters = layout.case.get("parameters")
    if not parameters:
        return arguments
    given = zip(parameters["names"], parameters["kinds"], arguments)
    named = [(name, value) for name, kind, value in given if kind not in ("out", "scratch")]
    if parameters["has_keywords"]:
        return dict(named)
    return named[0][1] if parameters.get("is_whole") else tuple(value for _, value in named)


def result_of(layout: Layout, memory: Memory, call: int, device: torch.device) -> Any:
    """Where the reference returns nothing, the arguments that it changes stand for its result."""
    case = layout.case
    tensors = (slots.tensor(memory, call).to(device) for slots in layout.outputs)
    if case["outputs"]:
        result = structure.rebuild(case["result"], tensors.__next__)
        if case["fields"] and type(result) is tuple:
            return structure.imitation("Result", tuple(case["fields"]))(*result)
        return result
    changed = tuple(next(tensors) for _ in case["effects"])
    return changed if len(changed) > 1 else changed[0]


def objection(answer: Any) -> str | None:
    """What a check's answer says against a result. Anything but a plain yes is a no."""
    is_pair = isinstance(answer, (tuple, list)) and len(answer) == 2
    passed, message = answer if is_pair else (answer, None)
    if getattr(passed, "shape", None) in ((), (1,)):  # of torch or NumPy
        passed = passed.item()
    if not isinstance(passed, bool):
        return f"it returned {answer!r:.100}, and must return a bool or (bool, message)"
    return None if passed else str(message or "incorrect")


def rule(check: Callable[..., Any], layout: Layout, calls: int, device: Cpu, given: Memory, answered: Memory) -> None:
    """Complain of the first call whose result fails."""
    for call in range(calls):
        arguments = inputs_as_made(layout, given, call), result_of(layout, answered, call, device.where)
        try:
            against = objection(check(*arguments))
            device.finish()
        except (MemoryError, torch.cuda.OutOfMemoryError):  # that says nothing of the result
            raise
        except (Exception, SystemExit) as error:  # as when it uses a wrong answer as an index
            against = f"it raised {type(error).__name__}: {error}"
        if against is not None:
            raise Mismatch(f"{call} {against}".encode(errors="replace").decode())
