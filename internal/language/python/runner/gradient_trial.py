"""Trial backward passes of a reference, which show what has a gradient."""

from __future__ import annotations

import functools
from typing import Any

import gradients
import models
import structure
import torch
from problem import Complaint
from trial import Trial, form_of, size

# The verifier's limit on inputs and outputs together. Package spec has it too.
MAX_ARGS = 64
# The upstream gradients are multiplied by each of these, which round differently.
SCALES = (1.0, 1.37, 0.61)
# Variants, and the tails of many calls, give larger rounding errors than a trial does.
NOISE_MARGIN = 256


def is_differentiable(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (value.dtype in models.ORDINARY or value.is_complex())


def backward(trial: Trial, inputs: list[int], parameters: list[Any], scale: float) -> tuple[list[int], list[Any]]:
    """Return which outputs take an upstream gradient, and the gradients for an upstream one of unit scale."""
    with torch.enable_grad():
        result, passed = trial.call(inputs)
        outputs = list(structure.leaves(result))
        ends = [i for i, output in enumerate(outputs) if is_differentiable(output) and output.requires_grad]
        if not ends:
            raise Complaint("no output of the reference has a gradient; remove `backward`, or any detach or no_grad in it")
        torch.manual_seed(0)
        upstream = [torch.randn_like(outputs[i], memory_format=torch.contiguous_format) * scale for i in ends]
        leaves = [passed[i] for i in inputs] + parameters
        found = torch.autograd.grad([outputs[i] for i in ends], leaves, upstream, allow_unused=True)
    return ends, [gradients.or_zeros(gradient, leaf).detach() / scale for gradient, leaf in zip(found, leaves)]


def choose_inputs(trial: Trial, case: dict[str, Any], parameters: list[Any]) -> tuple[list[int], list[Any]]:
    """Every float input that the call leaves alone. Where torch cannot do that, those that the problem marks."""
    floats = [i for i, leaf in enumerate(trial.leaves) if is_differentiable(leaf) and i not in case["overwritten"]]
    marked = [i for i in floats if trial.leaves[i].requires_grad]
    if not floats and not parameters:
        raise Complaint("`backward` needs a parameter, or a float input that the reference does not change")
    for inputs in [floats, marked] if marked else [floats]:
        try:
            return inputs, [backward(trial, inputs, parameters, scale) for scale in SCALES]
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            failure = error
    hint = "if an input has no gradient, make only the others with requires_grad=True"
    raise RuntimeError(f"the backward pass failed ({hint}): {failure}".partition("\n")[0]) from failure


def noise_in(samples: list[torch.Tensor]) -> float | None:
    """A true gradient scales with the upstream one. That of a bias before a batch norm is 0, and only rounding is left."""
    first, *others = [sample.to(torch.promote_types(sample.dtype, torch.float32)) for sample in samples]
    if not any((other - first).norm() > max(other.norm(), first.norm()) / 2 for other in others):
        return None
    return NOISE_MARGIN * max(float(sample.abs().max()) for sample in [first, *others])


def group(parameters: dict[str, torch.Tensor], room: int) -> list[list[str]]:
    """Each has an output of its own if it can, and so its own tolerance. Otherwise the last vectors share one."""
    if len(parameters) <= room:
        return [[name] for name in parameters]
    ranked = sorted(parameters, key=lambda name: parameters[name].dim() < 2)
    alone = max(room - 1, 0)
    return [[name] for name in ranked[:alone]] + [ranked[alone:]]


def add_gradients(trial: Trial, case: dict[str, Any]) -> None:
    """Add the upstream gradients to a case's inputs, and list its gradients."""
    parameters = {
        name: parameter
        for name, parameter in trial.model.named_parameters()
        if parameter.requires_grad and parameter.numel() and is_differentiable(parameter)
    }
    for parameter in parameters.values():  # as in a worker, where no layer that starts at zero hides those before it
        if trial.config["weights"] == "varied" and not parameter.any():
            parameter.uniform_(0.1, 0.2)
    inputs, passes = choose_inputs(trial, case, list(parameters.values()))
    case["upstream"], found = passes[0]
    for index in case["upstream"]:
        case["inputs"].append({**case["outputs"][index], "added": "upstream"})
        case["numbers"].append(False)
        case["names"].append("upstream_of_" + case["output_names"][index])
    names = [case["names"][i] for i in inputs] + list(parameters)
    noise = {f"{name}.grad": noise_in([each[i] for _, each in passes]) for i, name in enumerate(names)}
    case["Noise"] = {name: bound for name, bound in noise.items() if bound is not None}
    case["gradients"] = [
        {"name": f"{case['names'][i]}.grad", "input": i, "form": form_of(trial.given[i], with_strides=False)} for i in inputs
    ]
    others = len(case["inputs"]) + len(case["outputs"]) + len(case["effects"]) + bool(case["buffers"]) + len(inputs)
    for row in group(parameters, MAX_ARGS - others):
        name, form = f"{row[0]}.grad", form_of(parameters[row[0]], with_strides=False)
        if len(row) > 1:
            dtype = functools.reduce(torch.promote_types, (parameters[member].dtype for member in row))
            elements = sum(parameters[member].numel() for member in row)
            name, form = "other_parameters.grad", {**form, "dtype": models.NAMES[dtype], "shape": [elements]}
        case["gradients"].append({"name": name, "form": form, "parameters": [[m, list(parameters[m].shape)] for m in row]})
    case["bytes"] += size(found) + case["result_bytes"]
