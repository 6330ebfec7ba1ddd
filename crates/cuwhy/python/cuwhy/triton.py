"""Has Triton hand over its PTX, and say what each launch is given."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from .runtime import launch_described
from .settings import setting

# A launcher takes the grid, the stream, the function, two kinds of metadata and two hooks, and then the arguments.
FIRST_ARGUMENT = 9


def prepare_environment(_: Any) -> None:
    """Triton's usual cache holds machine code."""
    os.environ["TRITON_CACHE_DIR"] = os.path.join(setting("cache_dir"), "triton")


def set_up_compiler(compiler: Any) -> None:
    backend = compiler.CUDABackend
    identify, _ = backend.hash, backend.make_cubin

    def pass_ptx_on(_self: Any, source: str, *_rest: Any) -> bytes:
        # ptxas judges it when Triton loads it and asks for its registers.
        return source.encode() + b"\n// cuwhy: assembled\n"

    backend.make_cubin = pass_ptx_on
    backend.hash = lambda self: f"{identify(self)}-cuwhy"


def set_up_cache(compiler: Any) -> None:
    """Triton knows a kernel by its text, but the PTX names its file. A copy of a script must not get the old one's."""
    identify = compiler.ASTSource.hash

    def identify_with_file(self: Any) -> str:
        path = getattr(getattr(getattr(self.fn, "fn", None), "__code__", None), "co_filename", "")
        return f"{identify(self)}-{path!a}"

    compiler.ASTSource.hash = identify_with_file


def parameters(signature: dict[Any, Any]) -> list[tuple[str, int]]:
    """Each with its number of PTX parameters. After one that takes several, the places of the rest are not known."""
    found, is_placed = [], True
    for name, kind in signature.items():
        is_placed = is_placed and isinstance(kind, str) and not kind.startswith("tensordesc")
        found.append((str(name), int(is_placed and kind != "constexpr")))
    return found


def set_up_launcher(driver: Any) -> None:
    launcher = driver.CudaLauncher
    initialize, launch = launcher.__init__, launcher.__call__

    def initialize_and_note(self: Any, source: Any, metadata: Any) -> None:
        initialize(self, source, metadata)
        self.cuwhy_parameters = parameters(source.signature)
        # Inductor reuses a buffer under other shapes than the one that it passes.
        self.cuwhy_is_generated = metadata.name.startswith(("triton_poi_", "triton_per_", "triton_red_", "triton_tem_"))

    def describe_and_launch(self: Any, *given: Any) -> Any:
        values = given[FIRST_ARGUMENT:]
        is_known = not self.cuwhy_is_generated and len(values) == len(self.cuwhy_parameters)
        arguments = [(*parameter, value) for parameter, value in zip(self.cuwhy_parameters, values)] if is_known else []
        return launch_described(True, arguments, launch, self, *given)

    launcher.__init__, launcher.__call__ = initialize_and_note, describe_and_launch


def run_once(kernel: Callable[[], Any], quantiles: Any = None, **_: Any) -> Any:
    """The emulator's times say nothing of a GPU's. So each configuration is checked once, and the first wins."""
    kernel()
    return [1.0] * len(quantiles) if quantiles else 1.0


def set_up_autotuning(autotuner: Any) -> None:
    measure = autotuner.Autotuner._bench

    def measure_once(self: Any, *given: Any, **named: Any) -> Any:
        self.do_bench = run_once
        return measure(self, *given, **named)

    autotuner.Autotuner._bench = measure_once
