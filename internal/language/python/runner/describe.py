"""The build of a reference: describe.py SOURCE OUTPUT.

It writes each case's problem file, and signature.json: the types and shapes of the
inputs, outputs and weights. Large problems are described without allocating them.

A build has no GPU. If the reference seems to need one, the build leaves its source in OUTPUT
instead, and `describe.py SOURCE OUTPUT gpu` does the rest in a task that has one.
"""

from __future__ import annotations

import contextlib
import json
import pathlib
import shutil
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import constants
import interpreter
import models
import problem
import signature
from trial import trace

SMALL = 64 << 20
# The source of a reference that is yet to be described. Package python has this name too.
UNDESCRIBED = "undescribed.py"


def capped(cap: int, n: int) -> int:
    """Halving keeps equal sizes equal, and most multiples multiples."""
    return capped(cap, n // 2) if n > cap else n


def divided(divisor: int, n: int) -> int:
    """For problems whose sizes must keep their ratios. Small numbers are kernels and strides."""
    return max(n // divisor, 1) if n >= 16 else n


SHRINKERS: list[Callable[[int], int]] = [int]
SHRINKERS += [partial(capped, 2**k) for k in range(14, 2, -1)] + [partial(divided, 2**k) for k in range(1, 5)]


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
    # Many CPUs are very slow in the half precisions.
    is_slow_here = config["gpu"] and config["precision"] not in ("float32", "float64")
    if estimate(source, config) > (SMALL // 64 if is_slow_here else SMALL):
        try:
            if problem.mentions("cpp_extension", problem.sources_in(problem.REFERENCE)):
                raise RuntimeError("an extension would follow the null pointers of meta tensors")
            return trace(source, config, "meta")
        except Exception as error:
            if config["gpu"]:  # which has the memory for it
                raise
            print(f"kbench: running the reference to learn its shapes, because: {error}")
    return trace(source, config, "cpu")


def shrink(text: bytes, sizes: dict[str, Any], config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The largest version that fits and runs, or else the smallest that runs."""
    versions = list(dict.fromkeys(constants.resize(text, sizes, smaller) for smaller in SHRINKERS))
    costs = {version: estimate(version, config) or sys.maxsize for version in versions}
    ranked = sorted(versions, key=lambda version: -costs[version])
    fitting = [v for v in ranked if costs[v] <= config["shrink"]]
    larger = [v for v in ranked if config["shrink"] < costs[v] <= max(SMALL, 8 * config["shrink"])]
    best = None
    for version in fitting + larger[::-1]:
        if best and version not in fitting:
            break
        try:
            case = describe(version, config)
        except Exception:
            continue
        if not best or case["bytes"] < best[1]["bytes"]:
            best = version, case
        if best[1]["bytes"] <= 2 * config["shrink"]:
            break
    return best or (versions[0], describe(versions[0], config))


def describe_case(text: bytes, sizes: dict[str, Any], config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if config["shrink"]:
        return shrink(text, sizes, config)
    source = constants.resize(text, sizes)
    return source, describe(source, config)


def is_own_fault(error: Exception) -> bool:
    """Whether a GPU would plainly not have helped."""
    return isinstance(error, (problem.Complaint, problem.CompileError, SyntaxError, NameError, ModuleNotFoundError))


def main(path: str, folder: str, mode: str = "build") -> None:
    config = json.loads(pathlib.Path(problem.HERE, "config.json").read_text())
    config["device"] = "cuda" if mode == "gpu" else "cpu"
    text, output = pathlib.Path(path).read_bytes(), pathlib.Path(folder)
    models.settle()
    problem.use_reference_folder()
    sources = problem.sources_in(problem.REFERENCE)
    interpreter.allow_autotuning(sources)
    if problem.mentions("cpp_extension", sources):
        import extensions

        if mode == "gpu":
            with contextlib.suppress(FileNotFoundError):
                shutil.copytree(pathlib.Path(problem.HERE, "extensions"), output / "extensions")
        extensions.keep_in(str(output / "extensions"), building=True)
    described = []
    for sizes in config["cases"]:  # each is tried, as it may have extensions of its own
        try:
            described.append(describe_case(text, sizes, config))
        except Exception as error:
            if not config["gpu"] or mode == "gpu" or is_own_fault(error):
                raise
            print(f"kbench: the reference will be described on the GPU, because: {error}")
    if len(described) == len(config["cases"]):
        signature.write(described, config, output)
    else:
        (output / UNDESCRIBED).write_bytes(text)


if __name__ == "__main__":
    problem.run(main)
