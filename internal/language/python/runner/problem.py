"""Loading a KernelBench problem file and a candidate, the same way in builds and workers."""

from __future__ import annotations

import ast
import linecache
import os
import pathlib
import sys
import traceback
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

HERE = os.path.dirname(os.path.abspath(__file__))


class Complaint(Exception):
    """Something wrong with the code under test, said in one line."""


class CompileError(Exception):
    """An extension did not build."""


def die(error: BaseException) -> NoReturn:
    """Print the traceback without kbench's own frames, and exit at once."""
    if isinstance(error, Complaint):
        print(f"error: {error}", file=sys.stderr)
    else:
        trace = traceback.TracebackException.from_exception(error)
        trace.stack[:] = [f for f in trace.stack if os.path.dirname(f.filename) != HERE or "problem_" in f.filename]
        print("".join(trace.format()), end="", file=sys.stderr)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(1)


def run(main: Callable[..., None]) -> NoReturn:
    """Call main with the command's arguments, then exit whatever threads it has started."""
    try:
        main(*sys.argv[1:])
    except BaseException as caught:
        die(caught)
    sys.stdout.flush()
    os._exit(0)


def assigned(statement: ast.stmt) -> set[str]:
    """The names that a top-level statement assigns."""
    if not isinstance(statement, (ast.Assign, ast.AnnAssign)):
        return set()
    return {n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def resize(source: bytes, sizes: dict[str, Any], smaller: Callable[[int], int] = int) -> str:
    """Set top-level constants, so that those derived from them follow.

    Every other whole number there goes through smaller.
    """
    tree = ast.parse(source, "reference.py")
    known = sorted({name for statement in tree.body for name in assigned(statement)})
    for name in sizes.keys() - known:
        raise Complaint(f"a case sets {name}, but the problem's constants are: {', '.join(known) or 'none'}")
    body: list[ast.stmt] = []
    for statement in tree.body:
        for node in ast.walk(statement) if assigned(statement) else ():
            if isinstance(node, ast.Constant) and type(node.value) is int:
                node.value = smaller(node.value)
        body.append(statement)
        for name in assigned(statement) & sizes.keys():
            value = tuple(sizes[name]) if isinstance(sizes[name], list) else sizes[name]
            body += ast.parse(f"{name} = {value!r}").body
    return ast.unparse(ast.Module(body, []))


def load(name: str, path: str, names: dict[str, Any] | None = None, source: str | None = None) -> types.ModuleType:
    """Run a file as a module that starts with names. Triton reads its source back by path."""
    module = types.ModuleType(name)
    module.__dict__.update({k: v for k, v in (names or {}).items() if not k.startswith("__")})
    module.__file__ = path
    sys.modules[name] = module
    if source is None:
        with open(path, "rb") as f:
            source = f.read().decode(errors="replace")
    linecache.cache[path] = (len(source), None, source.splitlines(True), path)
    exec(compile(source, path, "exec", dont_inherit=True), module.__dict__)
    return module


def load_problem(name: str, path: str, source: str | None = None) -> types.ModuleType:
    module = load(name, path, source=source)
    for needed in ("Model", "get_inputs", "get_init_inputs"):
        if not hasattr(module, needed):
            raise Complaint(f"the problem file does not define {needed}")
    return module


def load_candidate(path: str, problem: types.ModuleType) -> Any:
    """Return ModelNew. The candidate gets copies of the problem's names, so it cannot rebind them."""
    folder = os.path.dirname(os.path.abspath(path))
    sys.path.insert(0, folder)
    for name in {entry.removesuffix(".py") for entry in os.listdir(folder)}:
        if getattr(sys.modules.get(name), "__file__", None) == os.path.join(HERE, name + ".py"):
            del sys.modules[name]  # the runner has what it needs, and the candidate means its own file
    module = load("candidate", path, problem.__dict__)
    if not hasattr(module, "ModelNew"):
        found = [k for k, v in module.__dict__.items() if getattr(v, "__module__", None) == "candidate"]
        raise missing_model(found)
    return module.ModelNew


def missing_model(found: list[str]) -> Complaint:
    return Complaint(f"the file does not define ModelNew; it defines: {', '.join(found) or 'nothing'}")


def mentions_extensions(sources: Iterable[pathlib.Path]) -> bool:
    """Importing torch's module for extensions is slow, so that is done only for code that names it."""
    return any(b"cpp_extension" in source.read_bytes() for source in sources)


def leaves(value: Any) -> Iterator[Any]:
    """The tensors and numbers in nested lists, tuples and dictionaries, in order."""
    if isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None and not isinstance(value, str):
        yield value


def outline(value: Any) -> Any:
    """The nesting of a value as JSON, for rebuild."""
    if isinstance(value, dict):
        return {"dict": {key: outline(item) for key, item in value.items()}}
    if isinstance(value, (list, tuple)):
        return {"tuple" if isinstance(value, tuple) else "list": [outline(item) for item in value]}
    return {"constant": value} if value is None or isinstance(value, str) else {"leaf": None}


def rebuild(shape: Any, next_leaf: Callable[[], Any]) -> Any:
    ((kind, inside),) = shape.items()
    if kind == "dict":
        return {key: rebuild(item, next_leaf) for key, item in inside.items()}
    if kind in ("list", "tuple"):
        items = [rebuild(item, next_leaf) for item in inside]
        return items if kind == "list" else tuple(items)
    return inside if kind == "constant" else next_leaf()
