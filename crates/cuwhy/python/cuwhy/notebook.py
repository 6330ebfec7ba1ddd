"""The `%%cuwhy` cell of IPython and Jupyter. It runs `cuwhy run` on the cell, and shows the HTML report inline."""

from __future__ import annotations

import ast
import codecs
import contextlib
import hashlib
import html
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

# A frame keeps the report's styles and the notebook's apart. No script runs inside it.
FRAME = (
    '<iframe title="cuwhy report" sandbox="allow-same-origin" srcdoc="{page}"'
    ' style="width: 100%; height: 40em; border: 0"'
    " onload=\"const page = this.contentDocument.documentElement;"
    " const fit = () => this.style.height = page.offsetHeight + 1 + 'px';"
    ' fit(); new ResizeObserver(fit).observe(page)"></iframe>'
)
MARKS_OF_CUDA = re.compile(r"^\s*#\s*include\b|\b__global__\b|\bint\s+main\s*\(", re.MULTILINE)


def executable() -> str:
    """The one that was installed with this package, whether or not the kernel's PATH has it."""
    installed = []
    with contextlib.suppress(metadata.PackageNotFoundError):
        installed = [Path(str(file.locate())) for file in metadata.files("cuwhy") or [] if file.name == "cuwhy"]
    found = next((str(path) for path in installed if path.is_file()), None) or shutil.which("cuwhy")
    if found is None:
        raise UsageError("the `cuwhy` command is not on PATH; install its wheel into this kernel's environment")
    return found


def is_python(cell: str) -> bool:
    try:
        ast.parse(cell)
    except (SyntaxError, ValueError):
        # A Python cell with a typo should get Python's complaint.
        return bool(re.search(r"^(import|from) \w", cell, re.MULTILINE)) or not MARKS_OF_CUDA.search(cell)
    return True


def split_line(line: str) -> tuple[list[str], list[str]]:
    """The options for cuwhy, and the program's arguments."""
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise UsageError(f"cannot read the options of %%cuwhy: {error}") from None
    end = words.index("--") if "--" in words else len(words)
    return words[:end], words[end + 1 :]


def relay(command: list[str], environment: dict[str, str], hidden: re.Pattern[str]) -> int:
    """Runs the command, and shows its output as it comes, without what `hidden` matches."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    with subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as child:
        assert child.stdout is not None
        while True:
            try:
                chunk = os.read(child.stdout.fileno(), 1 << 16)
                print(hidden.sub("", decoder.decode(chunk, final=not chunk)), end="", flush=True)
                if not chunk:
                    return child.wait()
            except KeyboardInterrupt:
                # As Ctrl-C does on a terminal, so that cuwhy says where the kernel was.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGINT)


def show_report(stem: Path, hidden: re.Pattern[str]) -> None:
    def read(ending: str) -> str:
        return hidden.sub("", stem.with_suffix(ending).read_text("utf-8"))

    # Wrong usage leaves no report.
    if not stem.with_suffix(".json").exists():
        return
    report = json.loads(read(".json"))
    if report["findings"] or report["answers"]:
        # The cell stands for the command, which the page would name.
        page = re.sub("<h1>.*?</h1>", "", read(".html"), count=1, flags=re.DOTALL)
        display({"text/html": FRAME.format(page=html.escape(page)), "text/plain": read(".txt")}, raw=True)


def check_cell(line: str, cell: str, cells: Path) -> int:
    options, arguments = split_line(line)
    # A cell that has not changed keeps its file, and so its build.
    directory = cells / hashlib.sha256(cell.encode()).hexdigest()[:16]
    source = directory / ("cell.py" if is_python(cell) else "cell.cu")
    if not source.exists():
        directory.mkdir(parents=True, exist_ok=True)
        # The first line stands for that of `%%cuwhy`, so that the numbers are the cell's.
        source.write_text("\n" + cell, "utf-8")
    environment = dict(os.environ)
    if source.suffix == ".py":
        words = [*options, sys.executable, "-u", str(source), *arguments]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getcwd(), environment.get("PYTHONPATH")]))
    else:
        words = ["-I.", str(source), *options, "--", *arguments]
    # Findings name the file alone. cuwhy gives a path below the current directory as a relative one.
    hidden = re.compile(f"({re.escape(str(directory))}|{re.escape(os.path.relpath(directory))})/")
    with tempfile.TemporaryDirectory(prefix="cuwhy-report-") as scratch:
        stem = Path(scratch, "report")
        reports = [f"--report={stem}.{ending}".replace("%", "%%") for ending in ("json", "html", "txt")]
        status = relay([executable(), "run", "--quiet", *reports, *words], environment, hidden)
        show_report(stem, hidden)
    return status


def register(shell: Any) -> None:
    cells = tempfile.TemporaryDirectory(prefix="cuwhy-cells-")

    def cuwhy(line: str, cell: str) -> None:
        """Checks a cell of CUDA C++ or Python as a program of its own: `%%cuwhy [OPTIONS] [-- ARGS]`.

        The options are those of `cuwhy run`. Its exit status is left in `_exit_code`.
        """
        shell.user_ns["_exit_code"] = check_cell(line, cell, Path(cells.name).resolve())

    shell.register_magic_function(cuwhy, "cell")
