"""Builds CUDA extensions with PTX and lines, with cuwhy's compiler if the machine has none."""

from __future__ import annotations

import functools
import glob
import os
import shutil
import subprocess
import sys
import types
from collections.abc import Callable
from typing import Any

from ..runtime import launch_described
from ..settings import setting
from ..sources import with_origin


def toolkit() -> str:
    """cuwhy fetches it on first use."""
    nvcc = subprocess.run([setting("executable"), "compiler"], stdout=subprocess.PIPE, text=True, check=True).stdout
    return os.path.dirname(os.path.dirname(os.path.realpath(nvcc.rstrip("\n"))))


def set_up(builder: Any) -> None:
    set_up_toolkit(builder)
    architecture_flags, load_inline, load_module = (
        builder._get_cuda_arch_flags,
        builder.load_inline,
        builder._import_module_from_library,
    )

    def flags_for_checking(*given: Any) -> list[str]:
        flags, own = architecture_flags(*given), str(setting("emulated_architecture"))
        # A GPU would prefer machine code for its own special features to PTX without them.
        if setting("device") == "gpu" and any(flag.endswith(f"sm_{own}a") for flag in flags):
            own += "a"
        return [
            *flags,
            f"-gencode=arch=compute_{own},code=compute_{own}",
            "-lineinfo",
            "-Xcompiler=-g1",
        ]

    @functools.wraps(load_inline)
    def load_with_script_lines(name: str, cpp_sources: Any, cuda_sources: Any = None, *rest: Any, **named: Any) -> Any:
        sources = [cuda_sources] if isinstance(cuda_sources, str) else cuda_sources
        return load_inline(name, cpp_sources, sources and [with_origin(own) for own in sources], *rest, **named)

    def load_and_describe(*given: Any, **named: Any) -> Any:
        module = load_module(*given, **named)
        for name, function in list(vars(module).items()) if isinstance(module, types.ModuleType) else []:
            if isinstance(function, types.BuiltinFunctionType):
                setattr(module, name, describing(function))
        return module

    builder._get_cuda_arch_flags, builder.load_inline = flags_for_checking, load_with_script_lines
    builder._import_module_from_library = load_and_describe


def set_up_toolkit(builder: Any) -> None:
    join, include_paths = builder._join_cuda_home, builder.include_paths

    def join_with_toolkit(*parts: str) -> Any:
        builder.CUDA_HOME = builder.CUDA_HOME or toolkit()
        return join(*parts)

    def paths_with_libraries(*given: Any, **named: Any) -> list[str]:
        """PyTorch's headers include those of cuBLAS and its like, which its own wheels bring along."""
        paths = include_paths(*given, **named)
        own = os.path.join(builder.CUDA_HOME or "", "include")
        if own in paths and not os.path.exists(os.path.join(own, "cusparse.h")):
            packages = os.path.dirname(builder._TORCH_PATH)
            paths += sorted(glob.glob(os.path.join(glob.escape(packages), "nvidia", "*", "include")))
        return paths

    builder._join_cuda_home, builder.include_paths = join_with_toolkit, paths_with_libraries
    # A build script may look at CUDA_HOME itself. Anything else may never compile, so the fetch waits.
    if os.path.basename(sys.argv[0]) in ("setup.py", "_in_process.py"):
        join_with_toolkit()
    if not shutil.which("ninja"):
        os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)])


def describing(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*given: Any, **named: Any) -> Any:
        names = {id(value): name for name, value in sys._getframe(1).f_locals.items()}
        arguments = [(names.get(id(value), ""), 0, value) for value in (*given, *named.values())]
        return launch_described(False, arguments, lambda: function(*given, **named))

    return call
