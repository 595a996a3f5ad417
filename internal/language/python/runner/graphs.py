"""Notices when a model starts to use CUDA graphs.

torch.compile takes a graph's outputs away at the model's next call, whoever holds them. And
in some versions, a capture allocates from any pool that was already active, and not its own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

# Each is called before every capture, which is before the graph has any output.
listeners: list[Callable[[], None]] = []


def watch() -> None:
    begin = torch.cuda.CUDAGraph.capture_begin

    @functools.wraps(begin)
    def capture_begin(*args: Any, **kwargs: Any) -> Any:
        for listener in listeners:
            listener()
        return begin(*args, **kwargs)

    torch.cuda.CUDAGraph.capture_begin = capture_begin
