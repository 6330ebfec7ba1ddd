"""CUDA source that a script holds in a string."""

from __future__ import annotations

import hashlib
import json
import linecache
import os
import sys
from collections.abc import Iterator

from .settings import is_users, setting


def user_scripts() -> Iterator[str]:
    for module in list(sys.modules.values()):
        path = module.__dict__.get("__file__") if type(module) is type(sys) else None
        if isinstance(path, str) and path.endswith(".py") and is_users(path):
            yield os.path.abspath(path)


def find_in_scripts(source: str) -> tuple[str, int, int] | None:
    """The script in which `source` is written out, and the line and column of its start."""
    for path in user_scripts():
        before, found, _ = "".join(linecache.getlines(path)).partition(source)
        if found:
            return path, before.count("\n") + 1, len(before.rpartition("\n")[2])
    return None


def with_origin(source: str) -> str:
    """Saves CUDA source that would be compiled from a temporary file, and adds a directive that names the copy.

    The copy of a string in a script has each character where the script has it. Findings then name the script.
    """
    found = find_in_scripts(source) if source.strip() else None
    # A fault in one of CuPy's own kernels is shown at the line that called it.
    script, line, column = found or ("/site-packages/cupy" if "__global__ void cupy_" in source else "/kernel", 1, 0)
    text = "\n" * (line - 1) + " " * column + source
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    copy = os.path.join(setting("cache_dir"), "embedded" if found else "sources", digest) + script + ".cu"
    if not os.path.exists(copy):
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        with open(copy, "w", encoding="utf-8") as file:
            file.write(text)
    return f"#line 1 {json.dumps(copy, ensure_ascii=False)}\n{text}"
