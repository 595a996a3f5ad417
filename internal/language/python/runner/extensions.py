"""Makes load_inline compile in a build task, and only load in a worker."""

from __future__ import annotations

import dataclasses
import glob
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
from problem import CompileError
from torch.utils import cpp_extension


@dataclasses.dataclass
class Store:
    """The extensions of the problem file, or those of the candidate. In its folder, each lies at SOURCES/NUMBER-FLAGS."""

    folder: str
    building: bool
    loaded: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)  # by sources, and then by flags


_stores: dict[str, Store] = {}
_current: Store | None = None  # None while extensions are skipped
_originals: dict[str, Callable[..., Any]] = {}


def keep_in(folder: str, building: bool) -> None:
    """From now on, store each extension in folder, or take it from there, by its sources."""
    _use(_stores.setdefault(folder, Store(folder, building)))


def skip() -> None:
    """From now on, compile nothing, and give out placeholders."""
    _use(None)


def _use(store: Store | None) -> None:
    global _current
    _current = store
    # They are replaced only once, as a candidate starts with the names that the problem file has imported.
    for name in {"load_inline", "load"} - _originals.keys():
        _originals[name] = getattr(cpp_extension, name)
        setattr(cpp_extension, name, _cached(_originals[name]))


def _cached(original: Callable[..., Any]) -> Callable[..., Any]:
    def load(*args: Any, **kwargs: Any) -> Any:
        store = _current
        if store is None:
            from unittest import mock

            return mock.MagicMock()
        given = dict(inspect.signature(original).bind(*args, **kwargs).arguments)
        files = given.get("sources", [])
        file_names = [os.path.basename(file) for file in ([files] if isinstance(files, str) else files)]
        sources = _digest([*(given.get(key) for key in ("name", "cpp_sources", "cuda_sources", "functions")), file_names])
        flags = _digest([given.get(key) for key in ("extra_cflags", "extra_cuda_cflags", "extra_ldflags")])
        loaded = store.loaded.setdefault(sources, {})
        if flags not in loaded:
            folder = os.path.join(store.folder, sources)
            if path := _find(folder, len(loaded), flags):
                loaded[flags] = _import(path, given.get("is_python_module", True))
            else:
                place = os.path.join(folder, f"{len(loaded)}-{flags}")
                loaded[flags] = _compile(original, given, place if store.building else None)
        return loaded[flags]

    return load


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def _find(folder: str, number: int, flags: str) -> str | None:
    """Paths, and flags chosen by asking the GPU, differ between the build and the run. Then their order decides."""
    found = glob.glob(f"{folder}/*-{flags}/*.so") or glob.glob(f"{folder}/{number}-*/*.so")
    return found[0] if found else None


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
    # pybind11 remembers modules by their full names, and the problem file may have one of the same name.
    package = hashlib.sha256(path.encode()).hexdigest()[:16]
    name = os.path.basename(path).removesuffix(".so")
    spec = importlib.util.spec_from_file_location(f"kbench_{package}.{name}", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
