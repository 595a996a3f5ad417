"""Loads kbench's traces with a suite's own pydantic model: load_traces.py PACKAGE FILE...

PACKAGE is src/sol_execbench/core/data or flashinfer_bench/data, in a checkout. It needs pydantic, and not torch.
"""

import collections
import importlib
import pathlib
import sys
import types


def main(folder: str, *files: str) -> None:
    package = types.ModuleType("data")  # in place of its __init__.py, which imports torch
    package.__path__ = [folder]
    sys.modules["data"] = package
    model = importlib.import_module("data.trace").Trace
    lines = [line for file in files for line in pathlib.Path(file).read_text().splitlines()]
    statuses = collections.Counter(model.model_validate_json(line).evaluation.status.value for line in lines)
    print(f"{len(lines)} traces loaded: {dict(statuses)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
