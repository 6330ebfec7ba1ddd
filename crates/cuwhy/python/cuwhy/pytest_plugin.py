"""Makes an error that cuwhy finds fail the test that caused it, and says why a kernel's output is not as expected."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Generator
from typing import Any

from .settings import library, setting


def register(config: Any) -> None:
    """Adds this module to the plugins that pytest always loads, so that nothing has to be installed."""
    config.default_plugins = (*config.default_plugins, __name__)


def recent_errors() -> str:
    if setting("device") == "gpu":
        library().cuwhy_catch_up()
    texts: list[bytes] = []
    take = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)
    library().cuwhy_recap(take(lambda start, length: texts.append(ctypes.string_at(start, length))))
    return b"".join(texts).decode(errors="replace").rstrip()


def pytest_collection_finish() -> None:
    """What happened while modules were imported is no test's doing."""
    recent_errors()


def pytest_runtest_logstart() -> None:
    if setting("device") == "cpu":
        library().cuwhy_expect_questions()


def add_answer(report: Any, failure: Any) -> None:
    from .torch import mismatches

    try:
        mismatches.explain(failure.tb)
        answer = recent_errors()
    except Exception as error:  # noqa: BLE001 (the test's own failure must still be reported)
        answer = f"cuwhy could not look into the mismatch: {error}"
    if answer and hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("cuwhy", answer)
    elif answer:
        report.sections.append(("cuwhy", answer))


def pytest_runtest_makereport(call: Any) -> Generator[None, Any, None]:
    report = (yield).get_result()
    errors = recent_errors()
    if report.failed and call.excinfo and not errors and setting("device") == "cpu" and "torch.testing" in sys.modules:
        add_answer(report, call.excinfo)
    if errors:
        if report.failed:
            report.sections.append(("the test failed by itself too", report.longreprtext))
        report.outcome, report.longrepr = "failed", errors
        vars(report).pop("wasxfail", None)


def pytest_runtest_logfinish() -> None:
    """On a GPU a kernel's failure would fail every later test too."""
    library().cuwhy_recover()


# What `pytest.hookimpl` would set. This module is imported before pytest has finished importing.
vars(pytest_runtest_makereport)["pytest_impl"] = {"hookwrapper": True, "tryfirst": True}
