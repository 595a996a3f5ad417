"""Describes a case from a trial call, on a device that has room for it."""

from __future__ import annotations

from typing import Any

import checking
import gradient_trial
import problem
from function_trial import FunctionTrial
from trial import Trial

# A problem of more bytes is described on the meta device, which allocates nothing.
SMALL = 64 << 20


def trace(source: str, config: dict[str, Any], device: str, forward: bool = True) -> dict[str, Any]:
    trial = (FunctionTrial if config["function"] else Trial)(source, config, device)
    case = trial.describe(forward)
    if forward:
        if config.get("check"):
            checking.find(trial.module, config["check"])  # for its complaints
        if config["backward"]:
            gradient_trial.add_gradients(trial, case)
        case["candidate_mode"] = trial.candidate_mode()  # last, as it changes the model
    return case


def estimate(source: str, config: dict[str, Any]) -> int:
    """The bytes of the inputs and weights, or 0 if only making them can tell."""
    try:
        return int(trace(source, config, "meta", forward=False)["bytes"])
    except problem.Complaint:
        raise
    except Exception:
        return 0


def describe(source: str, config: dict[str, Any]) -> dict[str, Any]:
    if config["device"] != "cpu":
        return trace(source, config, config["device"])
    sources = problem.sources_in(problem.REFERENCE)
    has_extension = problem.mentions("cpp_extension", sources)  # which only a build should compile
    if config["gpu"] and config["function"] and problem.mentions("is_available", sources) and not has_extension:
        raise RuntimeError("it may fall back on this CPU, at sizes that are meant for a GPU")
    # Many CPUs are very slow in the half precisions.
    is_slow_here = config["gpu"] and config["precision"] not in ("float32", "float64")
    if estimate(source, config) > (SMALL // 64 if is_slow_here else SMALL):
        try:
            if has_extension:
                raise RuntimeError("an extension would follow the null pointers of meta tensors")
            if config["backward"]:
                raise RuntimeError("only their values tell gradients from rounding errors")
            return trace(source, config, "meta")
        except Exception as error:
            if config["gpu"]:  # which has the memory for it
                raise
            print(f"kbench: running the reference to learn its shapes, because: {error}")
    return trace(source, config, "cpu")
