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
import traceback
import types
from typing import Any

import constants
import interpreter
import problem


def inspect_source(path: str, entry: str) -> None:
    tree = ast.parse(problem.read(path), path)
    compile(tree, path, "exec", dont_inherit=True)
    names = [n.name for n in tree.body if isinstance(n, (ast.ClassDef, ast.FunctionDef))]
    words = {getattr(n, field, None) for n in ast.walk(tree) for field in ("name", "id", "asname", "attr")}
    if not words & {entry, "*", "exec", "globals"}:
        raise problem.missing_entry(entry, names)
    sys.path.extend([os.path.dirname(os.path.abspath(path)), problem.REFERENCE])
    for node in tree.body:
        modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules = [node.module]
        for module in (name.partition(".")[0] for name in modules):
            if importlib.util.find_spec(module) is None:
                raise problem.Complaint(
                    f"{path}:{node.lineno}: no module named {module!r}; add it with `toolchains`, `setup` or `image`"
                )


def inspect_solution() -> None:
    """The main file of a suite's solution only loads another. Package sol says which, as FOLDER/FILE::FUNCTION."""
    if os.path.exists(".entry_point"):
        path, _, entry = problem.read(".entry_point").rpartition("::")
        sys.path.append(os.path.abspath(path.partition("/")[0]))
        inspect_source(path, entry)


# What torch, the CUDA runtime and Triton say where there is no GPU, and what a file that checks for itself might.
NO_GPU = re.compile(
    r"no NVIDIA driver|not compiled with CUDA|CUDA driver version is insufficient|no CUDA-capable device"
    r"|accelerator device when none is available|\b0 active drivers|libcuda\.so"
    r"|\b(no|needs|requires?)( an?)? (CUDA|GPU)\b"
    r"|\b(CUDA|GPU)\b.{0,30}\b(not available|unavailable|not found|required|needed|must be available)\b",
    re.IGNORECASE,
)


def needs_gpu(error: Exception) -> bool:
    if isinstance(error, AssertionError) and "cuda.is_available" in traceback.format_tb(error.__traceback__)[-1]:
        return True
    return isinstance(error, (RuntimeError, AssertionError, ImportError, OSError)) and bool(NO_GPU.search(str(error)))


def load_what_runs(source: str) -> tuple[types.ModuleType, bool]:
    """The problem's names, and whether they are all there. Any fault in the file shows in the reference's own build."""
    path = os.path.join(problem.REFERENCE, "problem_0.py")
    module = problem.load("problem_0", path, source, tree=ast.Module([], []))
    complete = True
    for statement in ast.parse(source).body:
        try:
            exec(compile(ast.Module([statement], []), path, "exec", dont_inherit=True), module.__dict__)
        except Exception:
            complete = False
    return module, complete


def import_early() -> None:
    """A task that is started ahead of its candidate has time for what compile_extensions needs."""
    importlib.import_module("extensions")
    importlib.import_module("models")


def compile_extensions(path: str, output: str, config: dict[str, Any]) -> None:
    import extensions
    import models
    import torch

    reference = problem.read(os.path.join(problem.REFERENCE, config["source"]))
    models.settle()
    problem.use_reference_folder()
    extensions.skip()  # the reference's build compiles the problem file's own
    sizes = {} if config["function"] else config["cases"][0]
    names, complete = load_what_runs(constants.resize(reference.encode(), sizes))
    extensions.keep_in(os.path.join(output, "extensions"), building=True)
    try:
        module = constants.Candidate(path, reference, names, problem.candidate_entry(config)).module
    except (problem.CompileError, problem.Complaint):
        raise
    except Exception as error:
        # What needs a GPU merely to import is left for the warm-up, as is what may need a name that is missing here.
        if not complete or config["gpu"] and needs_gpu(error):
            return
        raise
    if config["function"]:
        return
    try:
        with torch.device("meta"):  # so that weights take no memory
            module.ModelNew(*names.get_init_inputs())
    except problem.CompileError:
        raise
    except Exception as error:
        print(f"kbench: the constructor did not finish here, and will run again in the warm-up: {error}")


def main(path: str, output: str) -> None:
    shutil.copytree(".", os.path.join(output, "source"))
    config = json.loads(pathlib.Path(problem.HERE, "config.json").read_text())
    inspect_source(path, problem.candidate_entry(config))
    inspect_solution()
    sources = problem.sources_in(".", problem.REFERENCE)  # a candidate need not import what the problem file has
    if problem.mentions("cpp_extension", sources):
        interpreter.prepare(sources)
        compile_extensions(path, output, config)


if __name__ == "__main__":
    problem.run(main)
