"""The build of a reference: describe.py SOURCE OUTPUT.

It writes each case's problem file, and signature.json: the types and shapes of the
inputs, outputs and weights. Large problems are described without allocating them.

A build has no GPU. If the reference seems to need one, the build leaves its source in OUTPUT
instead, and `describe.py SOURCE OUTPUT gpu` does the rest in a task that has one.
"""

from __future__ import annotations

import contextlib
import json
import pathlib
import shutil
from typing import Any

import constants
import interpreter
import models
import problem
import shrinking
import signature
import tracing

# The source of a reference that is yet to be described. Package python has this name too.
UNDESCRIBED = "undescribed.py"


def describe_case(text: bytes, index: int, config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    sizes = config["cases"][index]
    if config["function"]:  # its variables are arguments, and the file stays as it is
        return text.decode(errors="replace"), tracing.describe("", {**config, "index": index})
    if config["shrink"]:
        return shrinking.shrink(text, sizes, config)
    source = constants.resize(text, sizes)
    return source, tracing.describe(source, config)


def is_own_fault(error: Exception) -> bool:
    """Whether a GPU would plainly not have helped."""
    return isinstance(error, (problem.Complaint, problem.CompileError, SyntaxError, NameError, ModuleNotFoundError))


def main(path: str, folder: str, mode: str = "build") -> None:
    config = json.loads(pathlib.Path(problem.HERE, "config.json").read_text())
    config["device"] = "cuda" if mode == "gpu" else "cpu"
    config["variables"] = config["cases"]  # as signature.json calls them
    text, output = pathlib.Path(path).read_bytes(), pathlib.Path(folder)
    models.settle()
    problem.use_reference_folder()
    sources = problem.sources_in(problem.REFERENCE)
    interpreter.prepare(sources)
    if problem.mentions("cpp_extension", sources):
        import extensions

        if mode == "gpu":
            with contextlib.suppress(FileNotFoundError):
                shutil.copytree(pathlib.Path(problem.HERE, "extensions"), output / "extensions")
        extensions.keep_in(str(output / "extensions"), building=True)
    described = []
    for index in range(len(config["cases"])):  # each is tried, as it may have extensions of its own
        try:
            described.append(describe_case(text, index, config))
        except Exception as error:
            if not config["gpu"] or mode == "gpu" or is_own_fault(error):
                raise
            print(f"kbench: the reference will be described on the GPU, because: {error}")
    if len(described) == len(config["cases"]):
        signature.write(described, config, output)
        if config["shrink"]:  # package run reads this file
            changes = [shrinking.shrunk_constants(text, source) for source, _ in described]
            (output / "shrunk.json").write_text(json.dumps(changes))
    else:
        (output / UNDESCRIBED).write_bytes(text)


if __name__ == "__main__":
    problem.run(main)
