"""The top-level constants that give a problem its sizes, in the reference and in a candidate's copy of them."""

from __future__ import annotations

import ast
import types
from collections.abc import Callable
from typing import Any

import problem
from problem import Complaint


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


def is_size(value: Any) -> bool:
    return all(map(is_size, value)) if isinstance(value, (list, tuple)) else isinstance(value, (bool, int, float, str))


def meaning(statement: ast.stmt) -> str:
    """Equal for two assignments that differ in nothing but layout and annotations."""
    value = getattr(statement, "value", None)
    return f"{sorted(assigned(statement))} {ast.dump(value) if value else ''}"


def data_in(module: types.ModuleType) -> dict[str, Any]:
    """A module's names, but for its functions, classes and imports."""
    return {
        name: value
        for name, value in vars(module).items()
        if not name.startswith("__") and not callable(value) and not isinstance(value, types.ModuleType)
    }


class Candidate:
    """A candidate's module, whose copies of the reference's constants have the values of the current case.

    Generated files repeat the reference's constants, and would otherwise keep the sizes that `cases` replaces.
    """

    def __init__(self, path: str, reference: str, names: types.ModuleType, entry: str = "ModelNew") -> None:
        self.path, self.inherited, self.current = path, names, names
        self.data = {id(names): data_in(names)}  # by each case's problem, as it was imported
        originals = {meaning(statement) for statement in ast.parse(reference).body if assigned(statement)}
        sizes = {name for name, value in data_in(names).items() if is_size(value)} - {problem.TAKES_DESTINATIONS}
        body = []
        for statement in ast.parse(problem.read(path), path).body:
            targets = assigned(statement)
            if not targets or not targets <= sizes or meaning(statement) not in originals:
                body.append(statement)  # for the others, the module starts with the problem's values
                sizes -= targets
        self.assignments = [statement for statement in body if assigned(statement)]
        self.module = problem.load_candidate(path, names, ast.Module(body, []), entry)
        self.own = {name for statement in self.assignments for name in assigned(statement)}

    def follow(self, names: types.ModuleType) -> None:
        """Take another case's constants, and work out again the sizes that the candidate derives from them."""
        if names is self.current:
            return
        mine, old, new = vars(self.module), self.data[id(self.current)], self.data.setdefault(id(names), data_in(names))
        vars(self.inherited).update(new)  # for the methods that it takes from Model
        changed = {name for name in new.keys() - self.own if mine.get(name) is old.get(name)}
        mine.update({name: new[name] for name in changed})
        for statement in self.assignments:
            reads_changed = any(isinstance(node, ast.Name) and node.id in changed for node in ast.walk(statement))
            if reads_changed and all(is_size(mine.get(name)) for name in assigned(statement)):
                exec(compile(ast.Module([statement], []), self.path, "exec", dont_inherit=True), mine)
                changed |= assigned(statement)
        self.current = names
