"""What the script calls a tensor."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .. import runtime
from ..settings import is_users
from .guards import callback


def is_plain(value: Any) -> bool:
    is_dense = type(value) in (Tensor, torch.nn.Parameter) and value.layout == torch.strided and not value.is_nested
    return is_dense and torch._C._has_storage(value) and not torch._C._functorch.is_functorch_wrapped_tensor(value)


def variables() -> Iterator[tuple[str, Tensor]]:
    """The tensors that the user's own frames can name, the innermost first."""
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        for text, value in list(frame.f_locals.items()) if is_users(frame.f_code.co_filename) else []:
            members = [(text, value)]
            if issubclass(type(value), torch.nn.Module) and "_parameters" in vars(value):
                members = [*value.named_parameters(text), *value.named_buffers(text)]
            yield from (member for member in members if is_plain(member[1]))


def is_same(one: Tensor, other: Tensor) -> bool:
    return one.data_ptr() == other.data_ptr() and one.shape == other.shape and one.stride() == other.stride()


def name_of(tensor: Tensor, values: Tensor) -> str:
    """The script may have moved indexes to the device in the call itself, so those are also known by their values."""
    names = (text for text, own in variables() if is_same(own, tensor))
    is_index = values.dtype in (torch.int32, torch.int64) and values.numel() > 1
    copies = (
        text for text, own in variables() if is_index and own.is_cpu and own.dtype == values.dtype and own.equal(values)
    )
    return next(names, None) or next(copies, "")


@callback(ctypes.c_bool, ctypes.c_uint64, ctypes.c_uint64, ctypes.POINTER(ctypes.c_uint64))
def describe_allocation(base: int, size: int, answer: Any) -> bool:
    """Answers with the largest of the variables in an allocation."""
    inside = [(text, own) for text, own in variables() if 0 <= own.data_ptr() - base < size and own.dim() <= 64]
    if not inside:
        return False
    text, tensor = max(inside, key=lambda variable: variable[1].numel())
    for index, word in enumerate([runtime.name(text), *runtime.tensor_words(tensor)]):
        answer[index] = word
    return True
