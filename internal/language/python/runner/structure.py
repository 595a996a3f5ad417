"""How a call's arguments and its result nest: lists, tuples, dictionaries, and constants such as None and strings."""

from __future__ import annotations

import ast
import collections
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from arena import Mismatch

LEAF = {"leaf": None}
CONSTANTS = (type(None), str, torch.dtype)


def leaves(value: Any) -> Iterator[Any]:
    """The tensors and numbers in a value, in order."""
    if isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif not isinstance(value, CONSTANTS):
        yield value


def outline(value: Any) -> Any:
    """The nesting of a value, as JSON. A key is kept as its repr, since JSON would make a string of a number."""
    if isinstance(value, dict):
        return {"dict": {repr(key): outline(item) for key, item in value.items()}}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        items = {field: outline(item) for field, item in zip(value._fields, value)}
        return {"named": {"module": type(value).__module__, "class": type(value).__name__, "items": items}}
    if isinstance(value, torch.dtype):
        return {"dtype": str(value).removeprefix("torch.")}
    if isinstance(value, (list, tuple)):
        return {"tuple" if isinstance(value, tuple) else "list": [outline(item) for item in value]}
    return {"constant": value} if value is None or isinstance(value, str) else LEAF


def is_row(form: Any) -> bool:
    """Whether an outline is of a list or of any tuple."""
    return next(iter(form)) in ("list", "tuple", "named")


def is_flat(form: Any) -> bool:
    """Whether an outline is of a list or a tuple that holds nothing but leaves."""
    return is_row(form) and all(item == LEAF for item in items_of(form))


def rebuild(form: Any, next_leaf: Callable[[], Any]) -> Any:
    """A value that has this outline."""
    ((kind, inside),) = form.items()
    if kind == "dict":
        return {key_of(key): rebuild(item, next_leaf) for key, item in inside.items()}
    if kind in ("list", "tuple"):
        items = [rebuild(item, next_leaf) for item in inside]
        return items if kind == "list" else tuple(items)
    if kind == "named":
        return class_of(inside)._make(rebuild(item, next_leaf) for item in inside["items"].values())
    if kind == "dtype":
        return getattr(torch, inside)
    return inside if kind == "constant" else next_leaf()


def expression(form: Any, next_leaf: Callable[[], str], name: Callable[[Any], str]) -> str:
    """Source code that does what rebuild does, many times quicker. name gives a variable for any other object."""
    ((kind, inside),) = form.items()
    if kind == "dict":
        pairs = [f"{name(key_of(key))}: {expression(item, next_leaf, name)}" for key, item in inside.items()]
        return "{" + ", ".join(pairs) + "}"
    if is_row(form):
        items = "".join(expression(item, next_leaf, name) + ", " for item in items_of(form))
        if kind == "named":
            return f"{name(class_of(inside))}._make(({items}))"
        return f"[{items}]" if kind == "list" else f"({items})"
    return next_leaf() if kind == "leaf" else name(rebuild(form, next_leaf))


def items_of(form: Any) -> list[Any]:
    """The outlines in that of a row."""
    ((kind, inside),) = form.items()
    return list(inside["items"].values() if kind == "named" else inside)


def class_of(named: dict[str, Any]) -> Any:
    """A named tuple's own class, with its methods, if it lies at the top of its module."""
    own, fields = getattr(sys.modules.get(named["module"]), named["class"], None), tuple(named["items"])
    return own if getattr(own, "_fields", None) == fields else imitation(named["class"], fields)


@functools.cache
def imitation(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields, rename=True)


def paths(form: Any, start: str) -> Iterator[str]:
    """A name for each leaf, such as `cache.keys[0]`. It must do as the name of a file."""
    ((kind, inside),) = form.items()
    if kind == "leaf":
        yield start
    elif kind in ("list", "tuple"):
        for index, item in enumerate(inside):
            yield from paths(item, f"{start}[{index}]")
    elif kind in ("dict", "named"):
        for index, (key, item) in enumerate((inside if kind == "dict" else inside["items"]).items()):
            word = key.strip("'")
            yield from paths(item, f"{start}.{word}" if word.isidentifier() else f"{start}[{index}]")


class ForeignKey(str):
    """Stands for a key that its repr cannot bring back, such as a member of an enum."""

    def __repr__(self) -> str:
        return str(self)


_keys: dict[str, Any] = {}


def key_of(text: str) -> Any:
    if text not in _keys:
        try:
            _keys[text] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            _keys[text] = ForeignKey(text)
    return _keys[text]


def flatten(value: Any, form: Any, found: list[Any], path: tuple[Any, ...] = ()) -> None:
    """Add a result's leaves to found, in the outline's order, or refuse a result that nests differently.

    As for a caller, a list does for a tuple, and the order of a dictionary's keys does not matter.
    """
    ((kind, inside),) = form.items()
    if kind == "leaf" and not isinstance(value, (list, tuple, dict, *CONSTANTS)):
        found.append(value)
    elif is_row(form) and isinstance(value, (list, tuple)) and len(value) == len(items_of(form)):
        for index, item in enumerate(items_of(form)):
            flatten(value[index], item, found, (*path, index))
    elif kind == "dict" and isinstance(value, dict) and set(map(repr, value)) == inside.keys():
        items = {repr(key): item for key, item in value.items()}
        for key, item in inside.items():
            flatten(items[key], item, found, (*path, key))
    elif kind not in ("constant", "dtype") or outline(value) != form:
        where = "".join(f"[{step}]" for step in path)
        raise Mismatch(f"its result{where} is {in_words(outline(value))}, want {in_words(form)}")


def in_words(form: Any) -> str:
    ((kind, inside),) = form.items()
    if kind == "dict":
        return f"a dict with the keys {', '.join(sorted(inside))}" if inside else "an empty dict"
    if kind in ("list", "tuple"):
        return f"a {kind} of {len(inside)}"
    if kind == "named":
        return f"a tuple of {len(inside['items'])}"
    if kind == "dtype":
        return f"torch.{inside}"
    return repr(inside) if kind == "constant" else "a tensor"
