"""Makes load_inline compile in the build task, and only load in a worker."""

from __future__ import annotations

import hashlib
import importlib.util
import inspect
import os
import shutil
import sys
from collections.abc import Callable
from typing import Any

import header
import torch
from torch.utils import cpp_extension


class CompileError(Exception):
    """An extension did not build."""


def keep_in(folder: str, building: bool) -> None:
    """Store each extension in folder, or take it from there, by its sources."""
    for name in ("load_inline", "load"):
        setattr(cpp_extension, name, _cached(getattr(cpp_extension, name), folder, building))


def _cached(original: Callable[..., Any], folder: str, building: bool) -> Callable[..., Any]:
    loaded: dict[str, Any] = {}

    def load(*args: Any, **kwargs: Any) -> Any:
        given = dict(inspect.signature(original).bind(*args, **kwargs).arguments)
        # Paths, and flags chosen by asking the GPU, differ between the build and the run.
        identity = [given.get(key) for key in ("name", "cpp_sources", "cuda_sources", "functions")]
        key = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        if key not in loaded:
            place = os.path.join(folder, key)
            if os.path.isdir(place):
                loaded[key] = _import(os.path.join(place, os.listdir(place)[0]), given.get("is_python_module", True))
            else:
                loaded[key] = _compile(original, given, place if building else None)
        return loaded[key]

    return load


def _compile(original: Callable[..., Any], given: dict[str, Any], place: str | None) -> Any:
    if place is None:
        print(f"kbench: {given['name']} is compiling in the warm-up, as the build did not reach it", file=sys.stderr)
    scratch = os.path.join("/tmp/extensions", given["name"])
    os.makedirs(scratch, exist_ok=True)
    try:
        return header.compile_with(original, {**given, "build_directory": scratch})
    except RuntimeError as error:
        raise CompileError(str(error)) from None
    finally:  # it may have been built and yet not load without a GPU
        built = sorted((e for e in os.scandir(scratch) if e.name.endswith(".so")), key=lambda e: e.stat().st_mtime)
        if place and built:
            os.makedirs(place)
            shutil.copy(built[-1].path, place)


def _import(path: str, is_python_module: bool) -> Any:
    if not is_python_module:
        torch.ops.load_library(path)
        return path
    spec = importlib.util.spec_from_file_location(os.path.basename(path).removesuffix(".so"), path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
