"""What lets code for a GPU run on a CPU: Triton's interpreter, and the stand-in for "cuda"."""

from __future__ import annotations

import importlib.util
import inspect
import os
import pathlib
from typing import Any

import problem


def prepare(sources: list[pathlib.Path]) -> None:
    """Call it before the sources are imported."""
    replace_cuda(sources)
    allow_autotuning(sources)


def replace_cuda(sources: list[pathlib.Path]) -> None:
    """Code that compiles CUDA cannot take its path for a GPU here. It is told the truth, in case it has another."""
    if os.environ.get("KBENCH_CUDA_ON_CPU") != "1" or not problem.mentions("cuda", sources):
        return
    import nocuda

    nocuda.redirect()
    if not problem.mentions("cuda_sources", sources):
        nocuda.pretend()


def allow_autotuning(sources: list[pathlib.Path]) -> None:
    """Triton can time a configuration only on a GPU. Here they all tie, so it takes the first that is not pruned."""
    is_interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    if not is_interpreted or not problem.mentions("autotune", sources) or not importlib.util.find_spec("triton"):
        return
    tuner = importlib.import_module("triton.runtime.autotuner").Autotuner
    original = tuner.__init__
    if "do_bench" not in inspect.signature(original).parameters:  # this has been done, or Triton is too old
        return

    def untimed(self: Any, *args: Any, **kwargs: Any) -> None:
        for needs_gpu in ("warmup", "rep", "use_cuda_graph", "cache_results"):
            kwargs.pop(needs_gpu, None)
        original(self, *args, **{**kwargs, "do_bench": lambda *_, **__: [1.0] * 3})

    tuner.__init__ = untimed
