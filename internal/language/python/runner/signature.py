"""signature.json, which tells the verifier and both workers what each case's calls look like.

Package python reads the keys that start with a capital.
"""

from __future__ import annotations

import json
import pathlib
from typing import Any

import models
import problem
import variants
from memory import extent

# The verifier takes these for plain bytes.
AS_BYTES = ("float4_e2m1fn_x2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu")


def argument(name: str, kind: str, form: dict[str, Any], **more: Any) -> dict[str, Any]:
    is_bytes = form["dtype"] in AS_BYTES or form.get("opaque")
    return {"Name": name, "Kind": kind, "Type": "uint8" if is_bytes else form["dtype"], **more}


def stored_shape(form: dict[str, Any]) -> list[int]:
    """To the verifier, an input that has strides is just the memory that it spans."""
    if form.get("opaque"):
        return [extent(form["shape"], form["strides"]) * models.TYPES[form["dtype"]].itemsize]
    return form["shape"] if form["strides"] is None else [extent(form["shape"], form["strides"])]


def lay_out(case: dict[str, Any], overwritten: set[int], compares_buffers: bool) -> list[dict[str, Any]]:
    """Return a case's arguments, and add the form of each to the case. calling.py gives outputs in this order."""
    args = [
        argument(case["names"][i], "in", form, number=case["numbers"][i], Overwritten=i in overwritten)
        for i, form in enumerate(case["inputs"])
    ]
    outputs = dict(zip(case["output_names"], case["outputs"]))
    outputs |= {f"{case['names'][i]}_after_call": {**case["inputs"][i], "strides": None} for i in case["effects"]}
    row = {"dtype": case["buffer_type"], "shape": [sum(case["buffers"].values())], "strides": None}
    if compares_buffers:
        outputs["buffers"] = row
    elif case["buffers"]:
        case["Buffers"] = {"Name": ", ".join(list(case["buffers"])[:2]), "Type": row["dtype"], "Elements": row["shape"][0]}
        case["StateBytes"] = max(case["StateBytes"], row["shape"][0] * models.TYPES[row["dtype"]].itemsize)
    outputs |= {gradient["name"]: gradient["form"] for gradient in case.get("gradients", [])}
    if not outputs:
        entry = "the entry" if "convention" in case else "Model.forward"
        raise problem.Complaint(f"{entry} returns no tensor, and changes nothing that `side_effects` compares")
    case["forms"] = [*case["inputs"], *outputs.values()]
    case["Shapes"] = [stored_shape(form) for form in case["forms"]]
    return args + [argument(name, "out", form) for name, form in outputs.items()]


def agree_on_numbers(cases: list[dict[str, Any]]) -> None:
    """Nothing reads the slot of a fixed number, so it takes the type that the other cases need. 1 may be 0.5 in another."""
    for forms in zip(*(case["inputs"] for case in cases)):
        needed = next((form for form in forms if "fixed" not in form), forms[0])["dtype"]
        for form in forms:
            if "fixed" in form:
                form["dtype"] = needed


def hide_mixed_types(cases: list[dict[str, Any]], effects: list[int]) -> None:
    """The verifier has one type for each argument. So a mask that is of floats in only some cases is bytes to it."""
    for index, forms in enumerate(zip(*(case["inputs"] for case in cases))):
        if index not in effects and len({form["dtype"] for form in forms}) > 1:
            for form in forms:
                form["opaque"] = True


def leave_to_check(args: list[dict[str, Any]], case: dict[str, Any]) -> None:
    """`check` rules on the result, or on the changed arguments where there is none. checking.py reads them in this order."""
    count = len(case["outputs"]) or len(case["effects"])
    if not count:
        raise problem.Complaint("the reference returns no tensor and changes no argument, so `check` has nothing to rule on")
    for arg in args[len(case["inputs"]) :][:count]:
        arg["Checked"] = True


def write(described: list[tuple[str, dict[str, Any]]], config: dict[str, Any], output: pathlib.Path) -> None:
    cases = []
    for index, (source, case) in enumerate(described):
        (output / f"problem_{index}.py").write_text(source)
        cases.append({**case, "Model": index, "Name": ""})
    # A small case may happen to change nothing, and all cases must have the same outputs.
    overwritten = {i for case in cases for i in case["overwritten"]}
    effects = sorted({i for case in cases for i in case["effects"]}) if "arguments" in config["side_effects"] else []
    compares_buffers = "buffers" in config["side_effects"] and any(case["buffers"] for case in cases)
    effects = sorted({*effects, *cases[0].get("inout", [])})
    agree_on_numbers(cases)
    hide_mixed_types(cases, effects)
    args: list[dict[str, Any]] = []
    for case in cases:
        case["effects"] = [i for i in effects if i < len(case["inputs"])]
        if not config["side_effects"]:
            case["buffers"] = {}
        own = lay_out(case, overwritten, compares_buffers)
        if args and own != args:
            raise problem.Complaint("the cases differ in the number or the types of their inputs and outputs")
        args = own
    if config.get("check"):
        leave_to_check(args, cases[0])
    tensors = [form for case in cases for form, is_number in zip(case["inputs"], case["numbers"]) if not is_number]
    drawn = [form for form in tensors if not form.get("added") and not form.get("blank")]
    varies = any(variants.can_vary(models.TYPES[form["dtype"]]) for form in drawn)
    if varies and config["vary_inputs"]:
        cases += [{**case, "Name": name} for case in cases[: config["timed"]] for name in variants.NAMES]
    found = {"compares_buffers": compares_buffers, "Args": args, "Cases": cases, "Casts": cases[0]["casts"]}
    settings = {key: value for key, value in config.items() if key != "cases"}  # Go would take that key for "Cases"
    (output / "signature.json").write_text(json.dumps(settings | found))
