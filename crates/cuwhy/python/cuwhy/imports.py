"""Follows the import of some modules with their set-up."""

from __future__ import annotations

import sys

from .settings import SETTINGS, report_failure, setting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

# Each set-up is a function of this package, which takes the module.
ON_ANY_DEVICE = {
    "_pytest.config": "pytest_plugin.register",
    "cupy": "cupy.set_up_memory",
    "cupy.cuda.compiler": "cupy.set_up_compiler",
    "numba.cuda.codegen": "numba.set_up_linking",
    "numba.cuda.cudadrv.devicearray": "numba.set_up_arrays",
    "numba.cuda.cudadrv.nvvm": "numba.set_up_compiler",
    "numba.cuda.debuginfo": "numba.set_up_lines",
    "numba.cuda.dispatcher": "numba.set_up_dispatcher",
    "torch": "torch.set_up",
    "torch._inductor.compile_fx": "torch.inductor.set_up_graphs",
    "torch.utils.cpp_extension": "torch.extensions.set_up",
    "triton.backends.nvidia.compiler": "triton.set_up_compiler",
    "triton.backends.nvidia.driver": "triton.set_up_launcher",
    "triton.compiler.compiler": "triton.set_up_cache",
}
ON_EMULATOR = {
    "cupy.cuda": "questions.set_up",
    "numba.cuda.api": "questions.set_up",
    "numba.cuda.lowering": "numba_variables.set_up",
    "torch._dynamo": "questions.set_up_tracing",
    "torch._inductor.runtime.benchmarking": "torch.inductor.set_up_benchmarks",
    "torch._inductor.runtime.triton_heuristics": "torch.inductor.set_up_autotuning",
    "torch.cuda": "questions.set_up",
    "torch.distributed.distributed_c10d": "torch.set_up_distributed",
    "triton.runtime.autotuner": "triton.set_up_autotuning",
}
BEFORE = {"torch": "torch.prepare_environment", "triton": "triton.prepare_environment"}


def run_set_up(function: str | None, module: Any) -> None:
    from importlib import import_module

    if function is None:
        return
    owner, _, name = function.rpartition(".")
    try:
        getattr(import_module(f"cuwhy.{owner}"), name)(module)
    except Exception as error:  # noqa: BLE001 (the program must go on, whatever a new version has changed)
        report_failure(f"this version of `{module.__name__}` cannot be set up for checking: {error}")


class Watcher:
    """Leaves each import to the other finders."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        after = ON_EMULATOR[name] if name in ON_EMULATOR and setting("device") == "cpu" else ON_ANY_DEVICE.get(name)
        if after is None and name not in BEFORE:
            return None
        others = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        loader: Any = spec and spec.loader
        if getattr(loader, "name", None) != name or "exec_module" in vars(loader):
            return spec
        execute = loader.exec_module

        def execute_and_set_up(module: Any) -> None:
            run_set_up(BEFORE.get(name), module)
            execute(module)
            run_set_up(after, module)

        loader.exec_module = execute_and_set_up
        return spec


def watch() -> None:
    if SETTINGS and not any(isinstance(finder, Watcher) for finder in sys.meta_path):
        sys.meta_path.insert(0, Watcher())
