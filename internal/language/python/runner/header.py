"""The precompiled torch/extension.h, which is most of the work of a load_inline.

`header.py OUTPUT FLAG...` makes one, in a task that has no candidate in it.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import pathlib
import re
import subprocess
import sys
from collections.abc import Callable
from typing import Any

# The start of the path of each stored header, and where to ask for one that is missing.
STORED, ASK_AT = os.environ.get("KBENCH_HEADERS"), os.environ.get("KBENCH_WANTED_HEADER")
# Failures that the header could have caused. They count only if they also happen without it.
SUSPECT = r"error: .*(PCH|precompiled header|after instantiation)|internal compiler error|undefined (symbol|reference)"


def includes_header(given: dict[str, Any]) -> bool:
    """load_inline adds the header itself. The files of a load must name it, and nvcc's gain nothing from it."""
    if "cpp_sources" in given:
        return not given.get("no_implicit_headers")
    sources = given.get("sources", [])
    paths = map(pathlib.Path, [sources] if isinstance(sources, str) else sources)
    return any(p.suffix != ".cu" and p.is_file() and b"torch/extension.h" in p.read_bytes() for p in paths)


def compile_with(load: Callable[..., Any], given: dict[str, Any]) -> Any:
    """Call load with the header that was made with the same flags, so that the code comes out the same."""
    extra = given.get("extra_cflags") or []
    if not STORED or not includes_header(given) or not isinstance(extra, list):
        return load(**given)
    # GCC itself passes over a header that one of these would have changed.
    flags = " ".join(flag for flag in " ".join(extra).split() if not re.match(r"-([IWw]|D(?!NDEBUG$))", flag))
    folder = STORED + hashlib.sha256(flags.encode()).hexdigest()[:16]
    if os.path.isdir(folder):
        try:
            return load(**{**given, "extra_cflags": [*extra, f"-I{folder}"]})
        except (RuntimeError, ImportError) as error:
            if not re.search(SUSPECT, str(error)):
                raise
    elif ASK_AT:
        pathlib.Path(ASK_AT).write_text(flags)
        os._exit(0)  # the build is run again once the header is there
    return load(**given)


def make(output: str, *flags: str) -> None:
    compiler = os.environ.get("CXX", "c++")
    if b"__clang__" in subprocess.check_output(f"{compiler} -dM -E -x c++ /dev/null", shell=True):
        sys.exit("only GCC finds a precompiled header by itself")
    from torch.utils.cpp_extension import load_inline

    # Only load_inline knows all its flags. It is stopped once it has written them, and main.cpp.
    source = "#pragma kbench instantiate"
    with contextlib.suppress(RuntimeError):
        load_inline("header", source, extra_cflags=[*flags, "--stop-here"], build_directory=os.getcwd())
    rules = pathlib.Path("build.ninja")
    text = rules.read_text().replace("-DTORCH_EXTENSION_NAME=header", "")
    rules.write_text(text.replace("--stop-here", "-x c++-header -fplugin=./instantiate.so"))
    plugin = pathlib.Path(__file__).with_name("instantiate.cpp")
    if subprocess.call(f"{compiler} -shared -fPIC {plugin} -o instantiate.so && ninja main.o", shell=True) != 0:
        rules.write_text(text.replace("--stop-here", "-x c++-header"))
        subprocess.run(["ninja", "main.o"], check=True)
    folder = pathlib.Path(output, "torch")
    folder.mkdir()
    os.rename("main.o", folder / "extension.h.gch")
    (folder / "extension.h").write_text("#include_next <torch/extension.h>\n")  # for a second #include


if __name__ == "__main__":
    make(*sys.argv[1:])
