"""The trial call of a reference that is a function. It also shows where the outputs go, and which arguments never change."""

from __future__ import annotations

import json
from typing import Any

import blanks
import buffers
import functions
import inputs
import models
import problem
import structure
import torch
from memory import span_of
from problem import Complaint
from trial import Trial, is_whole_of, size

# The arguments are drawn again to see which numbers change: as often as fits in so many bytes, within these bounds.
REDRAWN_BYTES, FEWEST_DRAWS, MOST_DRAWS = 64 << 20, 3, 24


def is_same(a: Any, b: Any) -> bool:
    if not isinstance(a, torch.Tensor) or not isinstance(b, torch.Tensor):
        return repr(a) == repr(b)
    return not a.is_meta and (a.shape, a.dtype) == (b.shape, b.dtype) and not buffers.differ(a, b)


class FunctionTrial(Trial):
    def construct(self, source: str) -> Any:
        self.keys = self.config["function"]
        with models.repeatable():
            self.module = problem.load_functions(self.config["source"])
        function = functions.Function(self.module, self.keys["reference"])
        self.drawer = functions.drawer(self.module, self.config, self.config["index"])
        self.source = inputs.Source(self.module, self.gpu, self.drawer)
        return function

    def draw(self) -> Any:
        self.poisoning = blanks.Poisoning(0x7A)
        arguments = self.draw_with(0, self.poisoning)
        self.parameters = self.drawer.parameters()
        self.convention = functions.convention_of(self.module, self.keys["reference"], self.parameters)
        return arguments

    def draw_with(self, number: int, poisoning: blanks.Poisoning) -> Any:
        """The same in every build, and so is what the build says."""
        seed = bytes([number]) * 32
        models.seed(seed)
        with poisoning:
            return self.source.get(inputs.derive(seed))

    def name_leaves(self) -> list[str]:
        names: list[str] = []
        for form, name, kind in zip(structure.items_of(self.outline), self.parameters["names"], self.parameters["kinds"]):
            names += structure.paths(form, name + "_before_call" if kind == "out" else name)
        for name, leaf in zip(names, self.leaves):
            if not isinstance(leaf, (torch.Tensor, bool, int, float)):
                raise Complaint(
                    f"{self.drawer.name} gives {name} the type {type(leaf).__name__}; arguments may be tensors, numbers, "
                    "strings, torch's types and None, in tuples, lists and dicts"
                )
        return names

    def indices(self, *kinds: str) -> list[int]:
        """Of declared arguments, each of which is one leaf."""
        return [i for i, kind in enumerate(self.parameters["kinds"]) if kind in kinds]

    def invoke(self, arguments: Any) -> Any:
        """Return the outputs, wherever the reference leaves them."""
        result = functions.call(self.model.forward, self.convention, arguments)
        written = [arguments[i] for i in self.indices("out", "inout")]
        returned = [leaf for leaf in structure.leaves(result) if isinstance(leaf, torch.Tensor)]
        adds_nothing = all(any(is_whole_of(tensor, own) for own in written) for tensor in returned)
        if self.convention["outputs"]:
            if not adds_nothing:
                raise Complaint(
                    f"{self.keys['reference']} takes the `out` arrays, and returns another tensor too; "
                    "have it write every output, or return every output and take none"
                )
            outputs = [arguments[i] for i in self.convention["outputs"]]
            return tuple(outputs) if len(outputs) > 1 else outputs[0]
        if not self.indices("out") and (result is None or written and adds_nothing):
            self.convention["outputs"] = []
            return None
        return result

    def describe(self, forward: bool) -> dict[str, Any]:
        case = super().describe(forward)
        if not forward:
            return case
        self.note_what_stays(case)
        blank = {i for i, leaf in enumerate(self.leaves) if self.poisoning.is_blank(leaf)}
        unread = {*self.indices("out", "scratch")}
        for index in blank | unread:
            case["inputs"][index]["blank"] = True
        case["poisons"], case["inout"] = bool(self.poisoning.storages), self.indices("inout")
        case["overwritten"] = sorted({*case["overwritten"], *case["inout"], *blank, *unread})
        case["effects"] = [i for i in case["effects"] if i not in unread]
        if self.indices("out"):
            self.match_declared_outputs(case)
        elif self.keys["destinations"]:
            self.add_destinations(case)
        return case | {"parameters": self.parameters, "convention": self.convention}

    def note_what_stays(self, case: dict[str, Any]) -> None:
        """A number that never changes needs no reading on the clock. But if nothing changes, an answer could be reused."""
        same = set(range(len(self.leaves)))
        drawn = size(map(span_of, self.given))
        for number in range(1, min(max(REDRAWN_BYTES // max(drawn, 1), FEWEST_DRAWS), MOST_DRAWS)):
            if len(same) < len(self.leaves) and not any(case["numbers"][i] for i in same):
                break
            with self.on_device():
                again = list(structure.leaves(self.draw_with(number, blanks.Poisoning(self.poisoning.poison))))
            same = {i for i in same if i < len(again) and is_same(self.leaves[i], again[i])}
        for index in same:
            if case["numbers"][index]:
                case["inputs"][index]["fixed"] = json.dumps(self.leaves[index])  # as text, since JSON has no infinity
        is_timed = self.config["index"] < self.config["timed"]
        if len(same) == len(self.leaves) and is_timed and not self.config["allow_trivial"]:
            raise Complaint(
                f"{self.drawer.name} gives the same arguments in every call, so a candidate could reuse an answer; "
                "draw them without a fixed seed, or take kbench's secret one as a `seed` parameter that no case sets"
            )

    def match_declared_outputs(self, case: dict[str, Any]) -> None:
        """A reference that returns its outputs gives them in the order of `args`, or in a dictionary by name."""
        names, outputs = self.parameters["names"], self.indices("out")
        keys = [structure.key_of(key) for key in case["result"].get("dict", ())]
        if len(keys) == len(outputs) and set(keys) == {names[i] for i in outputs}:
            outputs = [names.index(key) for key in keys]
        if len(case["outputs"]) != len(outputs):
            raise Complaint(
                f"{self.keys['reference']} returns {structure.in_words(case['result'])}, and `args` declares "
                f"{', '.join(names[i] for i in outputs)} as `out`; have it return those, or take them as parameters"
            )
        for index, got in zip(outputs, case["outputs"]):
            want = case["inputs"][index]
            if (got["dtype"], got["shape"]) != (want["dtype"], want["shape"]):
                raise Complaint(
                    f"{self.keys['reference']} gives {got['dtype']} of shape {got['shape']} for {names[index]}, "
                    f"and `args` declares {want['dtype']} of shape {want['shape']}"
                )
        self.parameters["outputs"], case["output_names"] = outputs, [names[i] for i in outputs]

    def add_destinations(self, case: dict[str, Any]) -> None:
        """To the verifier they are inputs, and an output may lie in place of a whole input."""
        if not case["outputs"]:
            raise Complaint(f"{self.keys['reference']} returns no tensor, so remove `destinations`")
        for name, form in zip(case["output_names"], case["outputs"]):
            case["overwritten"].append(len(case["inputs"]))
            case["inputs"].append({**form, "added": self.keys["destinations"]})
            case["numbers"].append(False)
            case["names"].append(name + "_before_call")
            case["outline"]["tuple"].append(structure.LEAF)
            self.parameters["names"].append(name)
            self.parameters["kinds"].append("out")
        case["bytes"] += case["result_bytes"]
