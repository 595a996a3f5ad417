"""Loads a solution in Python that has several files."""

from __future__ import annotations

import importlib.util
import os
import sys
import types


def import_module(folder: str, entry: str) -> types.ModuleType:
    """SOL-ExecBench puts the folder on the path, and FlashInfer-Bench makes it a package. Both kinds of import work."""
    own = {name.removesuffix(".py") for name in os.listdir(folder)}
    runner = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
    for name, module in list(sys.modules.items()):  # the runner has modules with common names
        if name.partition(".")[0] in own and (getattr(module, "__file__", None) or "").startswith(runner):
            del sys.modules[name]
    sys.path.insert(0, folder)
    package = types.ModuleType("kbench_solution")
    package.__path__ = [folder]
    sys.modules["kbench_solution"] = package
    name = ".".join(["kbench_solution", *entry.removesuffix(".py").split("/")])
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, entry))
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
