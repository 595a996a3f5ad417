"""Runs one of the runner's scripts: start.py NAME ARGUMENTS.

Its imports come first, so that a task can do them before it is given a problem.
"""

from __future__ import annotations

import gc
import importlib
import runpy
import sys

import gate


def main(name: str) -> None:
    # torch's import makes little garbage, and looking for it takes a fifth of the time.
    gc.disable()
    script = importlib.import_module(name)
    if gate.lies_ahead() and hasattr(script, "import_early"):
        script.import_early()
    if "numpy" in sys.modules:  # the first seed would import this, under the lease
        importlib.import_module("numpy.random")
    gc.freeze()
    gc.enable()
    gate.wait()
    runpy.run_module(name, run_name="__main__")


if __name__ == "__main__":
    main(sys.argv.pop(1))
