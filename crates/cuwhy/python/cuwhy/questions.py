"""Tells the emulator which array a name in `--why` stands for."""

from __future__ import annotations

import atexit
import ctypes
import gc
import sys
from typing import Any

from .runtime import LIBRARY, name, tensor_words, type_words
from .settings import is_users, setting

MOST_AXES = 64
CALLBACKS: list[Any] = []


def array_words(array: Any) -> list[int] | None:
    """`__cuda_array_interface__` would do, but reading it may make a CUDA call, and this runs inside one."""
    kinds = {kind.__module__.partition(".")[0] for kind in type(array).__mro__}
    if "torch" in kinds:
        return tensor_words(array) if array.is_cuda else None
    if "cupy" in kinds:
        address = array.data.ptr
    elif "numba" in kinds:
        address = array.device_ctypes_pointer.value
    else:
        return None
    strides = [stride // array.dtype.itemsize for stride in array.strides]
    return [address, *type_words(array.dtype), array.ndim, *array.shape, *strides]


def scopes() -> list[Any]:
    """Those of the user's own frames, the innermost first, and then the script's."""
    found = []
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if is_users(frame.f_code.co_filename) and not frame.f_globals.get("__name__", "").startswith("cuwhy."):
            found += [frame.f_locals, frame.f_globals]
    return [*found, vars(sys.modules["__main__"])]


def look_up(path: str) -> list[int] | None:
    first, *attributes = path.split(".")
    for scope in scopes():
        try:
            value = scope[first]
            for attribute in attributes:
                value = getattr(value, attribute)
            words = array_words(value)
        except Exception:  # noqa: BLE001, S112 (a variable may hold anything)
            continue
        if words and len(value.shape) <= MOST_AXES:
            return words
    return None


def describe(path: bytes, answer: Any) -> bool:
    # A finalizer could make a CUDA call.
    collects = gc.isenabled()
    gc.disable()
    try:
        words = look_up(path.decode())
        for index, word in enumerate([name(""), *words] if words else []):
            answer[index] = word
        return bool(words)
    finally:
        if collects:
            gc.enable()


def set_up(_: Any) -> None:
    if setting("questions") and not CALLBACKS:
        CALLBACKS.append(ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_char_p, ctypes.POINTER(ctypes.c_int64))(describe))
        LIBRARY.cuwhy_serve_questions(CALLBACKS[0])
        atexit.register(LIBRARY.cuwhy_record_variables)


def set_up_tracing(_: Any) -> None:
    from .torch.guards import hide_from_dynamo

    hide_from_dynamo(describe)
