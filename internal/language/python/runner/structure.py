"""How a call's arguments and its result nest: lists, tuples, dictionaries, None and strings."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import Any

from arena import Mismatch

LEAF = {"leaf": None}


def leaves(value: Any) -> Iterator[Any]:
    """The tensors and numbers in a value, in order."""
    if isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None and not isinstance(value, str):
        yield value


def outline(value: Any) -> Any:
    """The nesting of a value, as JSON. A key is kept as its repr, since JSON would make a string of a number."""
    if isinstance(value, dict):
        return {"dict": {repr(key): outline(item) for key, item in value.items()}}
    if isinstance(value, (list, tuple)):
        return {"tuple" if isinstance(value, tuple) else "list": [outline(item) for item in value]}
    return {"constant": value} if value is None or isinstance(value, str) else LEAF


def is_flat(form: Any) -> bool:
    """Whether an outline is of a list or a tuple that holds nothing but leaves."""
    ((kind, inside),) = form.items()
    return kind in ("list", "tuple") and all(item == LEAF for item in inside)


def rebuild(form: Any, next_leaf: Callable[[], Any]) -> Any:
    """A value that has this outline."""
    ((kind, inside),) = form.items()
    if kind == "dict":
        return {key_of(key): rebuild(item, next_leaf) for key, item in inside.items()}
    if kind in ("list", "tuple"):
        items = [rebuild(item, next_leaf) for item in inside]
        return items if kind == "list" else tuple(items)
    return inside if kind == "constant" else next_leaf()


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
    if kind == "leaf" and value is not None and not isinstance(value, (list, tuple, dict, str)):
        found.append(value)
    elif kind in ("list", "tuple") and isinstance(value, (list, tuple)) and len(value) == len(inside):
        for index, item in enumerate(inside):
            flatten(value[index], item, found, (*path, index))
    elif kind == "dict" and isinstance(value, dict) and set(map(repr, value)) == inside.keys():
        items = {repr(key): item for key, item in value.items()}
        for key, item in inside.items():
            flatten(items[key], item, found, (*path, key))
    elif kind != "constant" or outline(value) != form:
        where = "".join(f"[{step}]" for step in path)
        raise Mismatch(f"its result{where} is {in_words(outline(value))}, want {in_words(form)}")


def in_words(form: Any) -> str:
    ((kind, inside),) = form.items()
    if kind == "dict":
        return f"a dict with the keys {', '.join(sorted(inside))}" if inside else "an empty dict"
    if kind in ("list", "tuple"):
        return f"a {kind} of {len(inside)}"
    return repr(inside) if kind == "constant" else "a tensor"
