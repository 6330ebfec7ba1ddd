"""Sets Numba and CuPy up for checking as they are imported: line information, PTX and no memory pools.

cuwhy puts this directory on PYTHONPATH, so the file runs at the start of every interpreter. It imports little. In an
interpreter that ignores PYTHONPATH, the preloaded library runs it.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from importlib.machinery import ModuleSpec
    from typing import Any

# A script may clear its environment before it imports anything.
SETTINGS = os.environ.get("CUWHY_SETTINGS")


def setting(name: str) -> Any:
    import json

    return json.loads(SETTINGS or "")[name]


def user_scripts() -> Iterator[str]:
    installed = ("-packages/", os.path.dirname(os.__file__) + "/")
    for module in list(sys.modules.values()):
        path = module.__dict__.get("__file__") if type(module) is type(sys) else None
        if isinstance(path, str) and path.endswith(".py") and not any(part in path for part in installed):
            yield os.path.abspath(path)


def find_in_scripts(source: str) -> tuple[str, int, int] | None:
    """The script in which `source` is written out, and the line and column of its start."""
    import linecache

    for path in user_scripts():
        before, found, _ = "".join(linecache.getlines(path)).partition(source)
        if found:
            return path, before.count("\n") + 1, len(before.rpartition("\n")[2])
    return None


def with_origin(source: str) -> str:
    """Saves CUDA source that CuPy would compile from a temporary file, and adds a directive that names the copy.

    The copy of a string in a script has each character where the script has it. Findings then name the script.
    """
    import hashlib
    import json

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


def set_up_cupy(cupy: Any) -> None:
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


def set_up_cupy_compiler(compiler: Any) -> None:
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


def set_up_numba(dispatcher: Any) -> None:
    import warnings

    # The script did not ask for the line information that this is about.
    warnings.filterwarnings("ignore", "Could not find source for function")
    initialize, index_key = dispatcher.CUDADispatcher.__init__, dispatcher.CUDACache._index_key

    def initialize_with_lines(self: Any, *given: Any, **named: Any) -> None:
        initialize(self, *given, **named)
        if not self.targetoptions.get("debug"):
            self.targetoptions["lineinfo"] = True

    def own_index_key(self: Any, *given: Any) -> tuple[Any, ...]:
        """Keeps what `cache=True` saves under cuwhy apart from machine code."""
        return (*index_key(self, *given), "cuwhy", setting("device"))

    dispatcher.CUDADispatcher.__init__, dispatcher.CUDACache._index_key = initialize_with_lines, own_index_key


def set_up_numba_linking(codegen: Any) -> None:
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


def set_up_numba_compiler(nvvm: Any) -> None:
    compile_ir = nvvm.compile_ir

    def compile_for_linking(modules: str | list[str], **options: Any) -> Any:
        """Link-time optimization refuses Numba's line information unless it is flagged as NVRTC flags its own."""
        if "gen-lto" in options:
            texts = [modules] if isinstance(modules, str) else modules
            modules = [text.replace('i32 2, !"Debug Info Version"', 'i32 1, !"Debug Info Version"') for text in texts]
        return compile_ir(modules, **options)

    nvvm.compile_ir = compile_for_linking


def set_up_numba_lines(debuginfo: Any) -> None:
    describe = debuginfo.DIBuilder._var_type

    def describe_even_if_empty(self: Any, lltype: Any, size: int, datamodel: Any = None) -> Any:
        """Numba divides by the size of a tuple's elements, so line information alone would break such a kernel."""
        if size == 0:
            lltype, datamodel = debuginfo.ir.LiteralStructType([]), None
        return describe(self, lltype, size, datamodel)

    debuginfo.DIBuilder._var_type = describe_even_if_empty


def set_up_numba_arrays(arrays: Any) -> None:
    core_of = arrays.array_core

    def core_without_reading(array: Any) -> Any:
        """To learn the layout of a broadcast scalar, Numba fetches its element, even before it has written it."""
        is_fetched = isinstance(array, arrays.DeviceNDArray) and array.size and not array.dtype.names
        return arrays.np.zeros(1, array.dtype)[0] if is_fetched and set(array.strides) == {0} else core_of(array)

    arrays.array_core = core_without_reading


SET_UPS: dict[str, Callable[[Any], None]] = {
    "cupy": set_up_cupy,
    "cupy.cuda.compiler": set_up_cupy_compiler,
    "numba.cuda.codegen": set_up_numba_linking,
    "numba.cuda.cudadrv.devicearray": set_up_numba_arrays,
    "numba.cuda.cudadrv.nvvm": set_up_numba_compiler,
    "numba.cuda.debuginfo": set_up_numba_lines,
    "numba.cuda.dispatcher": set_up_numba,
}


def report_failure(message: str) -> None:
    """Leaves the run incomplete."""
    import ctypes

    ctypes.CDLL(None).cuwhy_setup_failed(message.encode())


class CuwhyWatcher:
    """Leaves each import to the other finders, and follows some with their set-up."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in SET_UPS or not SETTINGS:
            return None
        others = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        loader: Any = spec and spec.loader
        if getattr(loader, "name", None) != name or "exec_module" in vars(loader):
            return spec
        execute = loader.exec_module

        def execute_and_set_up(module: Any) -> None:
            execute(module)
            try:
                SET_UPS[name](module)
            except AttributeError as error:
                report_failure(f"this version of `{name}` cannot be set up for checking: {error}")

        loader.exec_module = execute_and_set_up
        return spec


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


if all(type(finder).__name__ != CuwhyWatcher.__name__ for finder in sys.meta_path):
    sys.meta_path.insert(0, CuwhyWatcher())
if __name__ == "sitecustomize":
    run_hidden_sitecustomize()
