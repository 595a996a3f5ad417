"""A spec and its files, as bytes."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .errors import RequestError


@dataclass(frozen=True)
class Problem:
    """`files` has relative names with slashes, and `spec` is one of them."""

    files: Mapping[str, str | bytes] = field(repr=False)
    spec: str = "kbench.yaml"
    executables: frozenset[str] = frozenset()

    @classmethod
    def torch(cls, reference: str, **keys: object) -> Problem:
        """Takes the source of a problem in KernelBench's form, and any keys of a spec, such as device="gpu"."""
        spec = {"version": 1, "language": "torch", "reference": "reference.py", **keys}
        return cls({"kbench.yaml": json.dumps(spec, ensure_ascii=False), "reference.py": reference})  # JSON is YAML

    @classmethod
    def read(cls, spec: str | os.PathLike[str], *names: str) -> Problem:
        """Reads a spec, and the files or folders beside it that are named. In folders, it skips what is hidden."""
        top, paths = Path(spec).parent, [Path(spec)]
        for name in names:
            if os.path.isabs(name) or ".." in Path(name).parts:
                raise RequestError(f"{name!r} lies outside the spec's folder", "use Problem(files, spec)")
            paths += _files_in(top / name) if (top / name).is_dir() else [top / name]
        named = {path.relative_to(top).as_posix(): path for path in paths}
        executables = frozenset(name for name, path in named.items() if path.stat().st_mode & 0o111)
        return cls({name: path.read_bytes() for name, path in named.items()}, Path(spec).name, executables)


def _files_in(folder: Path) -> list[Path]:
    def is_shown(path: Path) -> bool:
        return not any(part.startswith(".") or part == "__pycache__" for part in path.relative_to(folder).parts)

    return sorted(path for path in folder.rglob("*") if path.is_file() and is_shown(path))


def encode_file(content: str | bytes, executable: bool = False) -> object:
    if isinstance(content, str):
        if not executable:
            return content
        content = content.encode()
    return {"base64": base64.b64encode(content).decode(), "executable": executable}
