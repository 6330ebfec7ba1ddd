"""The types that a GPU's kernel takes, where the CPU's takes others.

A GPU computes on 16-bit floats in float32. Some CPU kernels refuse them, and others are very slow with them.
"""

from __future__ import annotations

import re
import traceback
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .memory import WRITE, map_tensors, tensors_in

if TYPE_CHECKING:
    from .schema import Operator

WIDER = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.complex32: torch.complex64}
PRODUCTS = set("mm bmm addmm baddbmm addbmm addmv dot vdot _addmm_activation convolution convolution_backward".split())
ALWAYS_WIDENED = PRODUCTS | {"native_layer_norm", "native_layer_norm_backward"}
# A GPU has no 16-bit form of these either.
NEVER_WIDENED = re.compile(r"_?(linalg_|cholesky|lu_|triangular_solve|geqrf|ormqr|special_|polar|histc|bincount)")
REFUSAL = re.compile(r"(not implemented for|Unsupported dtype|not supported).*(Half|BFloat16)")


def compute(operator: Operator, given: list[Any], named: dict[str, Any]) -> Any:
    if operator.base in ALWAYS_WIDENED and given[0].dtype is not torch.float32:
        types = {tensor.dtype for tensor in tensors_in(given)}
        if operator.base in PRODUCTS and not any(own.is_floating_point or own.is_complex for own in types):
            kind = tensors_in(given)[0].type().rpartition(".")[2].replace("Tensor", "")
            raise NotImplementedError(f"\"{operator.base}_cuda\" not implemented for '{kind}'")
        is_uniform = len(types) == 1 or operator.base == "native_layer_norm_backward"
        if is_uniform and types & WIDER.keys() and "out_dtype" not in operator.names:
            return widened(operator, given, named)
    try:
        return operator.kernel(*given, **named)
    except RuntimeError as error:
        if not REFUSAL.search(str(error)) or NEVER_WIDENED.match(operator.base):
            raise
        if not any(tensor.dtype in WIDER for tensor in tensors_in([given, list(named.values())])):
            raise
    return widened(operator, given, named)


def is_from_kernel(error: Exception) -> bool:
    """Whether PyTorch's own CPU code raised it."""
    *_, last = traceback.extract_tb(error.__traceback__)
    return last.filename == __file__ and isinstance(error, TypeError)


def widened(operator: Operator, given: list[Any], named: dict[str, Any]) -> Any:
    originals: dict[int, Tensor] = {}

    def widen(tensor: Tensor) -> Tensor:
        wide = tensor.to(WIDER.get(tensor.dtype, tensor.dtype))
        originals[id(wide)] = tensor
        return wide

    wide_given, wide_named = map_tensors(given, widen), {key: map_tensors(value, widen) for key, value in named.items()}
    result = operator.kernel(*wide_given, **wide_named)
    for key, value in [*zip(operator.names, wide_given), *wide_named.items()]:
        for wide in tensors_in(value) if operator.roles.get(key, 0) & WRITE else []:
            originals[id(wide)].resize_(wide.shape).copy_(wide)
    half = next(tensor.dtype for tensor in originals.values() if tensor.dtype in WIDER)
    narrower = {torch.float32: half.to_real(), torch.complex64: torch.complex32}

    def narrow(tensor: Tensor) -> Tensor:
        return originals[id(tensor)] if id(tensor) in originals else tensor.to(narrower.get(tensor.dtype, tensor.dtype))

    # The mean and the deviation stay in float32.
    return (narrow(result[0]), *result[1:]) if operator.base == "native_layer_norm" else map_tensors(result, narrow)
