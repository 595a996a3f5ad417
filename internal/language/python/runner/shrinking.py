"""Makes a KernelBench problem fit a CPU or a small GPU, by dividing its top-level constants."""

from __future__ import annotations

import ast
import contextlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import constants
import tracing


def capped(cap: int, n: int) -> int:
    """Halving keeps equal sizes equal, and most multiples multiples."""
    return capped(cap, n // 2) if n > cap else n


def divided(divisor: int, n: int) -> int:
    """For problems whose sizes must keep their ratios. Small numbers are kernels and strides."""
    return max(n // divisor, 1) if n >= 16 else n


SHRINKERS: list[Callable[[int], int]] = [int]
SHRINKERS += [partial(capped, 2**k) for k in range(14, 2, -1)] + [partial(divided, 2**k) for k in range(1, 5)]


def shrink(text: bytes, sizes: dict[str, Any], config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    source, case = best_version(text, sizes, config)
    numbers, more = numbers_in(source), {}
    # A whole network has its widths in its class, and only its batch is left to shrink.
    if case["bytes"] > 2 * config["shrink"] and numbers.get("batch_size") not in (None, 1, 2):
        more["batch_size"] = 2
    # Capped like the features, there would be one of those in each group, and a norm would leave only its bias.
    if isinstance(groups := shrunk_constants(text, source).get("num_groups"), int):
        more["num_groups"] = max(groups // 16, 1)
    if more := {name: value for name, value in more.items() if name not in sizes}:
        with contextlib.suppress(Exception):
            version = constants.resize(source.encode(), more)
            return version, tracing.describe(version, config)
    return source, case


def best_version(text: bytes, sizes: dict[str, Any], config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The largest version that fits and runs, or else the smallest that runs."""
    versions = list(dict.fromkeys(constants.resize(text, sizes, smaller) for smaller in SHRINKERS))
    costs = {version: tracing.estimate(version, config) or sys.maxsize for version in versions}
    # Where the costs are unknown, fewer digits mean a smaller problem.
    ranked = sorted(versions, key=lambda version: (costs[version], len(version)))
    fitting = [version for version in ranked if costs[version] <= config["shrink"]]
    best = None
    for version in fitting[::-1] + ranked[len(fitting) :]:
        if best and version not in fitting:
            break
        with contextlib.suppress(Exception):
            case = tracing.describe(version, config)
            if not best or case["bytes"] < best[1]["bytes"]:
                best = version, case
        if best and best[1]["bytes"] <= 2 * config["shrink"]:
            break
    return best or (versions[0], tracing.describe(versions[0], config))


def is_whole(value: Any) -> bool:
    return all(map(is_whole, value)) if isinstance(value, (list, tuple)) else type(value) is int


def numbers_in(source: str | bytes) -> dict[str, Any]:
    """The constants that are whole numbers, or lists of them. Only assignments run, so no tensor is made."""
    names: dict[str, Any] = {}
    for statement in filter(constants.assigned, ast.parse(source).body):
        with contextlib.suppress(Exception):
            exec(ast.unparse(statement), names)
    return {name: value for name, value in names.items() if is_whole(value)}


def shrunk_constants(text: bytes, source: str) -> dict[str, Any]:
    before = numbers_in(text)
    return {name: value for name, value in numbers_in(source).items() if value != before.get(name)}
