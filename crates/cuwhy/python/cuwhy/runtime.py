"""Requests to the preloaded library. Each is a row of 64-bit words, which a `model::Words` reads."""

from __future__ import annotations

import ctypes
import threading
from array import array
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from .settings import library

LIBRARY = library()
ANSWER_WORDS = 256
OTHER, INTEGER, TENSOR = range(3)


class Buffers(threading.local):
    def __init__(self) -> None:
        self.answer = (ctypes.c_int64 * ANSWER_WORDS)()


BUFFERS = Buffers()


@lru_cache(maxsize=None)
def name(text: str) -> int:
    """The word that stands for a text."""
    return int(LIBRARY.cuwhy_name(text.encode()))


@lru_cache(maxsize=None)
def type_words(dtype: Any) -> tuple[int, int]:
    return name(str(dtype).rpartition(".")[2]), dtype.itemsize


def tensor_words(tensor: Any) -> list[int]:
    shape = tensor.shape
    return [tensor.data_ptr(), *type_words(tensor.dtype), len(shape), *shape, *tensor.stride()]


def packed(words: list[int]) -> bytes:
    return array("q", words).tobytes()


def request(function: Any, words: list[int], more: bytes = b"") -> Any:
    """Gives the answer's words, which hold until this thread's next request."""
    answer = BUFFERS.answer
    status = function(array("q", words).tobytes() + more, answer)
    if status:
        LIBRARY.cudaGetErrorString.restype = ctypes.c_char_p
        raise RuntimeError(f"CUDA error: {LIBRARY.cudaGetErrorString(status).decode()}")
    return answer


def refuse(what: str) -> None:
    """Leaves the run incomplete, and raises."""
    try:
        request(LIBRARY.cuwhy_refuse, [name(what), name(what)])
    except RuntimeError:
        raise NotImplementedError(f"cuwhy cannot run {what}") from None


def value_words(value: Any) -> list[int]:
    if isinstance(value, int) and abs(value) < 1 << 63:
        return [INTEGER, value]
    if getattr(value, "is_cuda", False) and hasattr(value, "storage_offset") and not value.is_sparse and value.numel():
        return [TENSOR, *tensor_words(value)]
    return [OTHER]


@lru_cache(maxsize=None)
def no_description() -> bytes:
    return packed([name(""), False, 0])


def launch_described(is_triton: bool, arguments: list[tuple[str, int, Any]], launch: Callable[..., Any], *given: Any) -> Any:
    """Describes the launches that a call makes. Each argument has its name, its number of PTX parameters, and its value."""
    words = [name(""), is_triton, len(arguments)]
    for text, slots, value in arguments:
        words += (name(text), slots, *value_words(value))
    request(LIBRARY.cuwhy_describe_launches, words)
    try:
        return launch(*given)
    finally:
        LIBRARY.cuwhy_describe_launches(no_description(), BUFFERS.answer)
