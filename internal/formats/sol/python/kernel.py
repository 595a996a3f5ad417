"""The reference of a SOL-ExecBench or FlashInfer-Bench problem. Its own source is kbench_definition.py."""

from typing import Any

import kbench_calls
import kbench_definition
import kbench_inputs

run = kbench_calls.returning(kbench_definition.run)


def make_inputs(workload: str, **axes: int) -> tuple[Any, ...]:
    return kbench_inputs.draw(workload, axes, kbench_definition)
