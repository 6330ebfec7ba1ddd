"""The elements that an indexing operator really touches. Two streams may use different rows of one tensor."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .calls import Call
from .memory import CPU
from .shadows import SELECTORS

GATHERING = {"index": "self", "index_select": "self", "gather": "self", "take": "self", "embedding": "weight"}
SCATTERING = set("_index_put_impl_ index_copy_ index_fill_ index_add_ scatter_ scatter_add_ put_ masked_fill_".split())


def offsets(tensor: Tensor) -> Tensor:
    """Of each element, from the first."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    return torch.arange(last + 1, dtype=torch.float64, device=CPU).as_strided(tensor.shape, tensor.stride())


def picks(call: Call) -> dict[int, list[int]] | None:
    """By the operand's position. The operator is rehearsed on tensors that hold their own offsets."""
    base = call.operator.base
    key = GATHERING.get(base, "self")
    table: Any = call.arguments.get(key)
    if base not in GATHERING and base not in SCATTERING or id(table) not in call.originals or not table.numel():
        return None
    # No value that the operator puts in or adds leaves an offset as it was.
    own = offsets(table) + torch.pi

    def change(name: str, tensor: Tensor) -> Tensor:
        if name in SELECTORS:
            return tensor
        return own.clone() if name == key else torch.full(tensor.shape, torch.nan, dtype=torch.float64, device=CPU)

    try:
        result = call.rehearse(change)[0]
    except (RuntimeError, IndexError):
        return None
    touched = result if base in GATHERING else own[result != own]
    position = next(index for index, (tensor, _) in enumerate(call.operands) if tensor is call.originals[id(table)])
    return {position: (touched.flatten() - torch.pi).round().long().unique().tolist()}
