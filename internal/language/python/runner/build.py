"""The build of a candidate: build.py SOURCE OUTPUT.

It imports torch only if there is something to compile, so that most faults are found in milliseconds.
"""

from __future__ import annotations

import ast
import importlib.util
import json
import os
import pathlib
import re
import shutil
import sys

import problem


def inspect_source(path: str) -> None:
    with open(path, "rb") as f:
        source = f.read().decode(errors="replace")
    tree = ast.parse(source, path)
    compile(tree, path, "exec", dont_inherit=True)
    names = [n.name for n in tree.body if isinstance(n, (ast.ClassDef, ast.FunctionDef))]
    words = {getattr(n, field, None) for n in ast.walk(tree) for field in ("name", "id", "asname", "attr")}
    if not words & {"ModelNew", "*", "exec", "globals"}:
        raise problem.missing_model(names)
    sys.path.append(os.path.dirname(os.path.abspath(path)))
    for node in tree.body:
        modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules = [node.module]
        for module in (name.partition(".")[0] for name in modules):
            if importlib.util.find_spec(module) is None:
                raise problem.Complaint(
                    f"{path}:{node.lineno}: no module named {module!r}; add it with `toolchains`, `setup` or `image`"
                )


def compile_extensions(path: str, output: str) -> None:
    import extensions
    import models
    import torch

    with open(os.path.join(problem.HERE, "config.json")) as f:
        config = json.load(f)
    reference = pathlib.Path(problem.HERE, "reference.py")
    models.settle()
    extensions.keep_in(os.path.join(output, "extensions"), building=True)
    names = problem.load_problem("problem_0", "problem_0.py", problem.resize(reference.read_bytes(), config["cases"][0]))
    try:
        model_class = problem.load_candidate(path, names)
    except (extensions.CompileError, problem.Complaint):
        raise
    except Exception as error:
        # What needs a GPU merely to import is left for the warm-up.
        if not (config["gpu"] and re.search(r"(?i)cuda|nvidia|driver|gpu", str(error))):
            raise
        return
    try:
        with torch.device("meta"):  # so that weights take no memory
            model_class(*names.get_init_inputs())
    except extensions.CompileError:
        raise
    except Exception as error:
        print(f"kbench: the constructor did not finish here, and will run again in the warm-up: {error}")


def main(path: str, output: str) -> None:
    shutil.copytree(".", os.path.join(output, "source"))
    inspect_source(path)
    if any(b"cpp_extension" in file.read_bytes() for file in pathlib.Path().rglob("*.py")):
        compile_extensions(path, output)


if __name__ == "__main__":
    problem.run(main)
