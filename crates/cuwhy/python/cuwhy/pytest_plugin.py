"""Makes an error that cuwhy finds fail the test that caused it."""

from __future__ import annotations

import ctypes
from collections.abc import Generator
from typing import Any

from .settings import library, setting


def register(config: Any) -> None:
    """Adds this module to the plugins that pytest always loads, so that nothing has to be installed."""
    config.default_plugins = (*config.default_plugins, __name__)


def recent_errors() -> str:
    texts: list[bytes] = []
    take = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)
    library().cuwhy_recap(take(lambda start, length: texts.append(ctypes.string_at(start, length))))
    return b"".join(texts).decode(errors="replace").rstrip()


def pytest_collection_finish() -> None:
    """What happened while modules were imported is no test's doing."""
    recent_errors()


def pytest_runtest_makereport() -> Generator[None, Any, None]:
    report = (yield).get_result()
    errors = recent_errors()
    if errors:
        if report.failed:
            report.sections.append(("the test failed by itself too", report.longreprtext))
        report.outcome, report.longrepr = "failed", errors
        vars(report).pop("wasxfail", None)


def pytest_runtest_logfinish() -> None:
    """On a GPU a kernel's failure would fail every later test too."""
    if setting("device") == "cpu":
        library().cuwhy_recover()


# What `pytest.hookimpl` would set. This module is imported before pytest has finished importing.
vars(pytest_runtest_makereport)["pytest_impl"] = {"hookwrapper": True, "tryfirst": True}
