"""The build of a reference: describe.py SOURCE OUTPUT.

It writes each case's problem file, and signature.json: the types and shapes of the
inputs, outputs and weights. Large problems are described without allocating them.
"""

from __future__ import annotations

import json
import pathlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import models
import problem
import torch

SMALL = 64 << 20


def capped(cap: int, n: int) -> int:
    """Halving keeps equal sizes equal, and most multiples multiples."""
    return capped(cap, n // 2) if n > cap else n


def divided(divisor: int, n: int) -> int:
    """For problems whose sizes must keep their ratios. Small numbers are kernels and strides."""
    return max(n // divisor, 1) if n >= 16 else n


SHRINKERS: list[Callable[[int], int]] = [int]
SHRINKERS += [partial(capped, 2**k) for k in range(14, 2, -1)] + [partial(divided, 2**k) for k in range(1, 5)]


def size(tensors: list[torch.Tensor]) -> int:
    return sum(t.numel() * t.element_size() for t in tensors)


def trace(source: str, config: dict[str, Any], device: str, forward: bool = True) -> dict[str, Any]:
    dtype = models.TYPES[config["precision"]]
    with torch.device(device):
        module = problem.load_problem("problem_0", "reference.py", source)
        model = models.construct(module.Model, module, bytes(32)).to(dtype)
        arguments, inputs = models.inputs_of(module, dtype)
        given = [models.as_tensor(x) for x in inputs]
        results = []
        if forward:
            # In the oracle's precision, which every operator has on a CPU.
            wide = models.TYPES[config["oracle"]]
            widened = iter(models.cast(x, wide).clone() if isinstance(x, torch.Tensor) else x for x in inputs)
            result = model.to(wide)(*problem.rebuild(problem.outline(arguments), widened.__next__))
            results = [models.as_tensor(x) for x in problem.leaves(result)]
            results = [x.to(dtype) if x.dtype == wide else x for x in results]
            if not results:
                raise problem.Complaint("Model.forward returns no tensor")
    weights, offset = [], 0
    for name, tensor in models.state(model.to(dtype)).items():
        weights.append({"name": name, "type": models.NAMES[tensor.dtype], "shape": tensor.shape, "offset": offset})
        offset += (size([tensor]) + 255) // 256 * 256
    for tensor in given + results:
        if tensor.dtype not in models.NAMES:
            raise problem.Complaint(f"tensors of type {tensor.dtype} are not supported")
    args = [
        {"Name": f"input{i}", "Kind": "in", "Type": models.NAMES[t.dtype], "number": t is not inputs[i]}
        for i, t in enumerate(given)
    ]
    args += [
        {"Name": f"output{i}" if len(results) > 1 else "output", "Kind": "out", "Type": models.NAMES[t.dtype]}
        for i, t in enumerate(results)
    ]
    return {
        "args": args,
        "Shapes": [t.shape for t in given + results],
        "StateBytes": offset,
        "weights": weights,
        "outline": problem.outline(arguments),
        "bytes": offset + size(given + results),
    }


def estimate(source: str, config: dict[str, Any]) -> int:
    """The bytes of the inputs and weights, or 0 if only making them can tell."""
    try:
        return int(trace(source, config, "meta", forward=False)["bytes"])
    except problem.Complaint:
        raise
    except Exception:
        return 0


def describe(source: str, config: dict[str, Any]) -> dict[str, Any]:
    if estimate(source, config) > SMALL:
        try:
            return trace(source, config, "meta")
        except Exception as error:
            print(f"kbench: running the reference to learn its shapes, because: {error}")
    return trace(source, config, "cpu")


def shrink(text: bytes, sizes: dict[str, Any], config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The largest version that fits and runs, or else the smallest that runs."""
    versions = list(dict.fromkeys(problem.resize(text, sizes, smaller) for smaller in SHRINKERS))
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


def main(path: str, output: str) -> None:
    config = json.loads(pathlib.Path(problem.HERE, "config.json").read_text())
    text, shared = pathlib.Path(path).read_bytes(), pathlib.Path(output)
    models.settle()
    cases = []
    for index, sizes in enumerate(config["cases"]):
        if config["shrink"]:
            source, case = shrink(text, sizes, config)
        else:
            case = describe(source := problem.resize(text, sizes), config)
        (shared / f"problem_{index}.py").write_text(source)
        cases.append({**case, "Model": index, "Name": ""})
    args = cases[0]["args"]
    if any(case["args"] != args for case in cases):
        raise problem.Complaint("the cases differ in the number or the types of their inputs and outputs")
    if any(arg["Kind"] == "in" and "float" in arg["Type"] and not arg["number"] for arg in args):
        cases += [{**case, "Name": name} for case in cases[: config["timed"]] for name in models.VARIANTS]
    del config["cases"]
    (shared / "signature.json").write_text(json.dumps({**config, "Args": args, "Cases": cases}))


if __name__ == "__main__":
    problem.run(main)
