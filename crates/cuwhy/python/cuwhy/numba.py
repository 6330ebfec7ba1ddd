"""Sets Numba up for checking: line information and PTX."""

from __future__ import annotations

import warnings
from typing import Any

from .settings import setting


def set_up_dispatcher(dispatcher: Any) -> None:
    # The script did not ask for the line information that this is about.
    warnings.filterwarnings("ignore", "Could not find source for function")
    initialize, index_key = dispatcher.CUDADispatcher.__init__, dispatcher.CUDACache._index_key

    def initialize_with_lines(self: Any, *given: Any, **named: Any) -> None:
        initialize(self, *given, **named)
        if setting("is_debugged"):
            self.targetoptions.update(debug=True, opt=False, lineinfo=False)
        elif not self.targetoptions.get("debug"):
            self.targetoptions["lineinfo"] = True

    def own_index_key(self: Any, *given: Any) -> tuple[Any, ...]:
        """Keeps what `cache=True` saves under cuwhy apart from machine code."""
        return (*index_key(self, *given), "cuwhy", setting("device"), setting("is_debugged"))

    dispatcher.CUDADispatcher.__init__, dispatcher.CUDACache._index_key = initialize_with_lines, own_index_key


def set_up_linking(codegen: Any) -> None:
    get_cubin = codegen.CUDACodeLibrary.get_cubin

    def link_plainly(self: Any, *given: Any, **named: Any) -> Any:
        """The emulator links PTX itself, which is quicker and keeps the lines of linked CUDA files."""
        optimizes = self._lto
        names = (getattr(file, "default_name", file) for file in self._linking_files)
        self._lto = optimizes and any(str(name).endswith((".ltoir", "ltoir>")) for name in names)
        try:
            return get_cubin(self, *given, **named)
        finally:
            self._lto = optimizes

    if setting("device") == "cpu" and hasattr(codegen.CUDACodeLibrary, "get_ltoir"):
        codegen.CUDACodeLibrary.get_cubin = link_plainly


def set_up_compiler(nvvm: Any) -> None:
    compile_ir = nvvm.compile_ir

    def compile_for_linking(modules: str | list[str], **options: Any) -> Any:
        """Link-time optimization refuses Numba's line information unless it is flagged as NVRTC flags its own."""
        if "gen-lto" in options:
            texts = [modules] if isinstance(modules, str) else modules
            modules = [text.replace('i32 2, !"Debug Info Version"', 'i32 1, !"Debug Info Version"') for text in texts]
        return compile_ir(modules, **options)

    nvvm.compile_ir = compile_for_linking


def set_up_lines(debuginfo: Any) -> None:
    describe = debuginfo.DIBuilder._var_type

    def describe_even_if_empty(self: Any, lltype: Any, size: int, datamodel: Any = None) -> Any:
        """Numba divides by the size of a tuple's elements, so line information alone would break such a kernel."""
        if size == 0:
            lltype, datamodel = debuginfo.ir.LiteralStructType([]), None
        return describe(self, lltype, size, datamodel)

    debuginfo.DIBuilder._var_type = describe_even_if_empty


def set_up_arrays(arrays: Any) -> None:
    core_of = arrays.array_core

    def core_without_reading(array: Any) -> Any:
        """To learn the layout of a broadcast scalar, Numba fetches its element, even before it has written it."""
        is_fetched = isinstance(array, arrays.DeviceNDArray) and array.size and not array.dtype.names
        return arrays.np.zeros(1, array.dtype)[0] if is_fetched and set(array.strides) == {0} else core_of(array)

    arrays.array_core = core_without_reading
