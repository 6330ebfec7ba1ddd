"""On a real GPU, has the library look through an operator's indexes before PyTorch's own kernel runs."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch

from ..runtime import LIBRARY, name, packed, tensor_words
from .guards import below_subclasses, hide_from_dynamo
from .indexing import OPERATORS, Indexing, indexings

LIBRARIES: list[Any] = []


class Nesting(threading.local):
    """An operator may call another on the same indexes, as `embedding` does `index_select`."""

    is_inside = False


NESTING = Nesting()


def screen(operator: int, indexing: Indexing) -> None:
    indexes, indexed, axis, size, may_be_negative, ignored = indexing
    if not (indexed.is_cuda and size and indexed.numel() and indexes.dtype in (torch.int32, torch.int64)):
        return
    on_device = indexes.to(indexed.device) if indexes.is_cpu else indexes
    words = [operator, torch._C._cuda_getCurrentRawStream(indexed.get_device())]
    # With nothing to ignore, 0 does no harm, since it is in range anyway.
    words += [*tensor_words(on_device), *tensor_words(indexed), axis, -size * may_be_negative, size, ignored or 0]
    LIBRARY.cuwhy_screen_indexes(packed(words))


def kernel_for(qualified_name: str) -> Callable[..., Any]:
    base, _, overload = qualified_name.partition("::")[2].partition(".")
    names = [own.name for own in torch._C._get_schema(f"aten::{base}", overload).arguments]
    original, word = torch.library.get_kernel(qualified_name, "CUDA"), name(base)

    def kernel(keys: Any, *given: Any, **named: Any) -> Any:
        if NESTING.is_inside:
            return original.call_boxed(keys, *given, **named)
        with below_subclasses():
            for indexing in indexings(base, dict(zip(names, given), **named)):
                screen(word, indexing)
        NESTING.is_inside = True
        try:
            return original.call_boxed(keys, *given, **named)
        finally:
            NESTING.is_inside = False

    hide_from_dynamo(kernel)
    return kernel


def install() -> None:
    names = [own for own in torch._C._dispatch_get_all_op_names() if own.startswith("aten::")]
    names = [own for own in names if own[6:].partition(".")[0].rstrip("_") in OPERATORS]
    names = ["aten::embedding", *(own for own in names if torch._C._dispatch_has_kernel_for_dispatch_key(own, "CUDA"))]
    LIBRARIES.append(torch.library.Library("aten", "IMPL"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for qualified_name in names:
            # `Library.impl` would refuse a package of the script's that replaces the same operators.
            LIBRARIES[0].m.impl(qualified_name[6:], "CUDA", kernel_for(qualified_name), True)
