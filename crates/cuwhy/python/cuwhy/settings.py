"""What the command line tells this process, and what this process tells it. Every interpreter imports this."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A script may clear its environment before it imports anything.
SETTINGS = os.environ.get("CUWHY_SETTINGS")


def setting(name: str) -> Any:
    import json

    return json.loads(SETTINGS or "")[name]


def is_users(path: str) -> bool:
    return "-packages/" not in path and not path.startswith((os.path.dirname(os.__file__) + "/", "<frozen "))


def library() -> Any:
    """The preloaded library."""
    import ctypes

    return ctypes.PyDLL(None)


def report_failure(message: str) -> None:
    """Leaves the run incomplete."""
    library().cuwhy_setup_failed(message.encode())
