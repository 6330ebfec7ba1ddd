"""Sets CuPy up for checking: line information, PTX and no memory pools."""

from __future__ import annotations

import os
from typing import Any

from .sources import with_origin


def set_up_memory(cupy: Any) -> None:
    runtime, out_of_memory = cupy.cuda.runtime, cupy.cuda.memory.OutOfMemoryError

    def allocate(size: int, _device: int) -> Any:
        try:
            return runtime.malloc(size)
        except runtime.CUDARuntimeError as error:
            if error.status == 2:  # cudaErrorMemoryAllocation
                raise out_of_memory(size, 0) from None
            raise

    def free(address: int, _device: int) -> None:
        try:
            runtime.free(address)
        except runtime.CUDARuntimeError:
            # After a fault every call fails, and a pool would not have said so once for each array.
            return

    # An overflow within a pool's block would go unseen.
    cupy.cuda.set_allocator(cupy.cuda.PythonFunctionAllocator(allocate, free).malloc)
    cupy.cuda.set_pinned_memory_allocator(None)
    if "CUPY_ACCELERATORS" not in os.environ:
        # CuPy's own kernels do the same work as its ready-built CUB, and come with PTX for this device.
        cupy._core.set_routine_accelerators([])
        cupy._core.set_reduction_accelerators([])


def set_up_compiler(compiler: Any) -> None:
    compile_with_cache, compile_using_nvcc = compiler._compile_with_cache_cuda, compiler.compile_using_nvcc

    def compile_with_lines(source: str, options: tuple[str, ...], *rest: Any, **named: Any) -> Any:
        if not {"-G", "--device-debug", "-lineinfo", "--generate-line-info"}.intersection(options):
            options = (*options, "-lineinfo")
        return compile_with_cache(with_origin(source), options, *rest, **named)

    def compile_to_ptx(*given: Any, **named: Any) -> Any:
        if named.get("code_type") == "cubin" and not named.get("separate_compilation"):
            named["code_type"] = "ptx"
        return compile_using_nvcc(*given, **named)

    compiler._compile_with_cache_cuda, compiler.compile_using_nvcc = compile_with_lines, compile_to_ptx
    compiler._use_ptx = True
