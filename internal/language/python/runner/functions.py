"""Problems whose entry is a plain function: its arguments, and the way in which each side wants them."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any

import declared
import problem
import structure
import torch
from problem import Complaint

# A convention says how one side is called. Its numbers count the call's arguments, destinations included.
#   positional: those that it gets in a row
#   named:      those that it gets by keyword
#   outputs:    those that it writes its outputs to, or None if it returns them
Convention = dict[str, Any]


class Function(torch.nn.Module):
    """Stands for the model, and has no weights."""

    def __init__(self, module: types.ModuleType, name: str) -> None:
        super().__init__()
        object.__setattr__(self, "forward", problem.function_in(module, name, "entry"))  # even a module is no child

    def __deepcopy__(self, _: Any) -> Function:
        return self


def signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    """Most functions of an extension have none."""
    try:
        return inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
    except (TypeError, ValueError):
        return None


def shown(name: str, signature: inspect.Signature | None) -> str:
    parameters = signature.parameters.values() if signature else []
    return f"{name}({', '.join(str(p.replace(annotation=p.empty)) for p in parameters)})"


def accepts(signature: inspect.Signature | None, args: Any, kwargs: Any) -> bool:
    if signature is None:
        return not kwargs
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    return True


class Inputs:
    """The spec's `inputs` in one case. Each draw gives a call's arguments in a row."""

    def __init__(self, module: types.ModuleType, keys: dict[str, Any], variables: dict[str, Any]) -> None:
        self.name, self.entry_name = keys["inputs"], keys["reference"]
        self.make = problem.function_in(module, self.name, "inputs")
        self.entry = signature_of(problem.function_in(module, self.entry_name, "entry"))
        self.variables = {name: tuple(value) if isinstance(value, list) else value for name, value in variables.items()}
        signature = signature_of(self.make)
        self.supplied = {"seed", "device"} & set(signature.parameters if signature else ()) - variables.keys()
        try:
            if signature:
                signature.bind(**self.variables, **dict.fromkeys(self.supplied))
        except TypeError as error:
            raise Complaint(
                f"{shown(self.name, signature)} cannot take the case's variables ({', '.join(variables) or 'none'}): "
                f"{error}; give it one parameter for each variable, by the same name"
            ) from None
        # Each draw sets these.
        self.names: list[str] = []
        self.in_a_row = 0  # how many of the arguments the reference can take by position
        self.has_keywords = False
        self.is_whole = False  # what was made is the only argument

    def __call__(self, seed: int) -> tuple[Any, ...]:
        supplies = {"seed": seed % 2**31, "device": torch.empty(0).device}
        made = self.make(**self.variables, **{name: supplies[name] for name in self.supplied})
        args, kwargs = self.arrange(made)
        parameters = self.entry.parameters.values() if self.entry else []
        own = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)][: len(args)]
        self.names = [*own, *(f"input{i}" for i in range(len(own), len(args))), *kwargs]
        self.in_a_row = len(args)
        return (*args, *kwargs.values())

    def arrange(self, made: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A row or a dictionary is spread over the entry's parameters if it can be, and is otherwise its only argument."""
        if made is None:
            raise Complaint(f"{self.name} returns nothing; it must return the arguments of {self.entry_name}")
        self.has_keywords = isinstance(made, dict) and accepts(self.entry, (), made)
        self.is_whole = False
        if self.has_keywords and self.entry:
            bound = self.entry.bind(**made)
            return bound.args, bound.kwargs
        if isinstance(made, (list, tuple)) and accepts(self.entry, made, {}):
            return tuple(made), {}
        if accepts(self.entry, [made], {}):
            self.is_whole = True
            return (made,), {}
        raise Complaint(
            f"{shown(self.entry_name, self.entry)} cannot take what {self.name} returns, which is "
            f"{structure.in_words(structure.outline(made))}; return a tuple of its arguments, or a dict of them by name"
        )

    def parameters(self) -> dict[str, Any]:
        """What a case keeps of the arguments, for convention_of."""
        return {
            "names": self.names,
            "kinds": ["in"] * len(self.names),
            "in_a_row": self.in_a_row,
            "has_keywords": self.has_keywords,
            "is_whole": self.is_whole,
        }


def drawer(module: types.ModuleType, config: dict[str, Any], index: int) -> Inputs | declared.Arguments:
    """What draws the arguments of a case."""
    if config["declared"]:
        return declared.Arguments(config["declared"][index], config["function"]["destinations"] == "zeroed")
    return Inputs(module, config["function"], config["variables"][index])


def conventions(parameters: dict[str, Any], writes: bool) -> Iterator[Convention]:
    """The ways to call a side that writes to its destinations, or one that returns its outputs. The likeliest is first."""
    names, kinds = parameters["names"], parameters["kinds"]
    outputs = parameters.get("outputs", [i for i, kind in enumerate(kinds) if kind == "out"])
    for left_out in ([], ["scratch"]):
        given = [i for i, kind in enumerate(kinds) if kind not in left_out and (writes or kind != "out")]
        keywords = [i for i in given if i >= parameters["in_a_row"] and kinds[i] == "in"]
        for named in [given, keywords] if parameters["has_keywords"] else [keywords]:
            yield {
                "positional": [i for i in given if i not in named],
                "named": {names[i]: i for i in named},
                "outputs": outputs if writes else None,
            }


def suits(convention: Convention, signature: inspect.Signature | None, parameters: dict[str, Any]) -> bool:
    if not accepts(signature, convention["positional"], convention["named"]):
        return False
    # In `run(x, eps=1e-5)`, the second parameter is not meant for an array.
    for index, parameter in zip(convention["positional"], signature.parameters.values() if signature else ()):
        is_setting = isinstance(parameter.default, (bool, int, float, str))
        if is_setting and parameters["kinds"][index] in ("out", "scratch"):
            return False
    return True


def has_same_names(convention: Convention, signature: inspect.Signature | None, parameters: dict[str, Any]) -> bool:
    own = list(signature.parameters) if signature else []
    return all(parameters["names"][index] == name for index, name in zip(convention["positional"], own))


def convention_of(
    module: types.ModuleType, name: str, parameters: dict[str, Any], usually_writes: bool = True
) -> Convention:
    """Whether a function takes destinations shows in its parameters. Where it does not, its file may say so."""
    signature = signature_of(getattr(module, name))
    has_destinations = "out" in parameters["kinds"]
    styles = [usually_writes, not usually_writes] if has_destinations else [False]
    stated = vars(module).get(problem.TAKES_DESTINATIONS)
    if stated and not has_destinations:
        raise Complaint(f"the file sets {problem.TAKES_DESTINATIONS}, but the spec has no `destinations` or `out` array")
    possible = [
        convention
        for writes in (styles if stated is None else [bool(stated)])
        for convention in conventions(parameters, writes)
        if suits(convention, signature, parameters)
    ]
    if possible:  # they may differ in what they leave out, which only the names can show
        return max(possible, key=lambda convention: has_same_names(convention, signature, parameters))
    names, kinds = parameters["names"], parameters["kinds"]
    inputs = [name for name, kind in zip(names, kinds) if kind != "out"]
    wanted = " or ".join(f"({', '.join(row)})" for row in ([inputs, names] if has_destinations else [names]))
    raise Complaint(f"{shown(name, signature)} cannot be called with {wanted}")


def candidate_convention(module: types.ModuleType, name: str, case: dict[str, Any]) -> Convention:
    theirs = case["convention"]
    convention = convention_of(module, name, case["parameters"], usually_writes=bool(theirs["outputs"]))
    if theirs["outputs"] == []:  # all that the reference does is to its arguments
        convention["outputs"] = []
    return convention


def call(function: Callable[..., Any], convention: Convention, arguments: Any) -> Any:
    named = {name: arguments[i] for name, i in convention["named"].items()}
    return function(*(arguments[i] for i in convention["positional"]), **named)
