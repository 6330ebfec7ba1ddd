"""Loads cuwhy's package, which sets CUDA's Python packages up for checking as they are imported.

cuwhy puts this directory on PYTHONPATH, so the file runs at the start of every interpreter. It imports little. In an
interpreter that ignores PYTHONPATH, the preloaded library runs it.
"""

from __future__ import annotations

import os
import sys


def load_package() -> None:
    sys.path.insert(0, os.path.dirname(__file__))
    try:
        from cuwhy import imports
    finally:
        del sys.path[0]
    imports.watch()


def run_hidden_sitecustomize() -> None:
    """Steps aside for the file of this name that the interpreter would have run."""
    own = sys.modules.pop("sitecustomize")
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != os.path.dirname(__file__)]
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", own)


load_package()
if __name__ == "sitecustomize":
    run_hidden_sitecustomize()
