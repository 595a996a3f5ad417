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

import inputs
import models
import problem
import torch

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


def size(tensors: list[torch.Tensor]) -> int:
    return sum(t.numel() * t.element_size() for t in tensors)


def results_of(model: Any, arguments: Any, config: dict[str, Any], device: str) -> list[torch.Tensor]:
    """The model runs in the oracle's precision, which every operator has on a CPU."""
    dtype, wide = models.TYPES[config["precision"]], models.TYPES[config["oracle"]]
    leaves = problem.leaves(arguments)
    widened = (models.cast(x, wide).to(device, copy=True) if isinstance(x, torch.Tensor) else x for x in leaves)
    result = model.to(device, wide)(*problem.rebuild(problem.outline(arguments), widened.__next__))
    results = [models.as_tensor(x) for x in problem.leaves(result)]
    if not results:
        raise problem.Complaint("Model.forward returns no tensor")
    return [x.to(dtype) if x.dtype == wide else x for x in results]


def trace(source: str, config: dict[str, Any], device: str, forward: bool = True) -> dict[str, Any]:
    dtype = models.TYPES[config["precision"]]
    on_gpu = device == "cuda"
    with torch.device("cpu" if on_gpu else device):  # a worker too constructs its model on the CPU
        module = problem.load_problem("problem_0", "reference.py", source)
        model = models.construct(module.Model, module, bytes(32)).to(dtype)
    with contextlib.nullcontext() if on_gpu else torch.device(device):
        arguments = inputs.Source(module, torch.device(device) if on_gpu else None).get()
        leaves = list(problem.leaves(arguments))
        given = [models.cast(x, dtype) if isinstance(x, torch.Tensor) else models.as_tensor(x) for x in leaves]
        results = results_of(model, arguments, config, device) if forward else []
    weights, offset = [], 0
    for name, tensor in models.state(model.to(dtype)).items():
        weights.append({"name": name, "type": models.NAMES[tensor.dtype], "shape": tensor.shape, "offset": offset})
        offset += (size([tensor]) + 255) // 256 * 256
    for tensor in given + results:
        if tensor.dtype not in models.NAMES:
            raise problem.Complaint(f"tensors of type {tensor.dtype} are not supported")
    args = [
        {"Name": f"input{i}", "Kind": "in", "Type": models.NAMES[t.dtype], "number": not isinstance(leaves[i], torch.Tensor)}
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
    if config["device"] != "cpu":
        return trace(source, config, config["device"])
    if estimate(source, config) > SMALL:
        try:
            if "cpp_extension" in source:
                raise RuntimeError("an extension would follow the null pointers of meta tensors")
            return trace(source, config, "meta")
        except Exception as error:
            if config["gpu"]:  # which has the memory for it
                raise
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


def describe_case(text: bytes, sizes: dict[str, Any], config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if config["shrink"]:
        return shrink(text, sizes, config)
    source = problem.resize(text, sizes)
    return source, describe(source, config)


def is_own_fault(error: Exception) -> bool:
    """Whether a GPU would plainly not have helped."""
    return isinstance(error, (problem.Complaint, problem.CompileError, SyntaxError, NameError, ModuleNotFoundError))


def write_signature(described: list[tuple[str, dict[str, Any]]], config: dict[str, Any], output: pathlib.Path) -> None:
    cases = []
    for index, (source, case) in enumerate(described):
        (output / f"problem_{index}.py").write_text(source)
        cases.append({**case, "Model": index, "Name": ""})
    args = cases[0]["args"]
    if any(case["args"] != args for case in cases):
        raise problem.Complaint("the cases differ in the number or the types of their inputs and outputs")
    if any(arg["Kind"] == "in" and "float" in arg["Type"] and not arg["number"] for arg in args):
        cases += [{**case, "Name": name} for case in cases[: config["timed"]] for name in inputs.VARIANTS]
    settings = {key: config[key] for key in ("gpu", "precision", "oracle", "compile")}
    (output / "signature.json").write_text(json.dumps({**settings, "Args": args, "Cases": cases}))


def main(path: str, folder: str, mode: str = "build") -> None:
    config = json.loads(pathlib.Path(problem.HERE, "config.json").read_text())
    config["device"] = "cuda" if mode == "gpu" else "cpu"
    text, output = pathlib.Path(path).read_bytes(), pathlib.Path(folder)
    models.settle()
    if problem.mentions_extensions([pathlib.Path(path)]):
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
        write_signature(described, config, output)
    else:
        (output / UNDESCRIBED).write_bytes(text)


if __name__ == "__main__":
    problem.run(main)
