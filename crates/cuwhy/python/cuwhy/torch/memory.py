"""CPU tensors and device tensors that share their bytes."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..runtime import LIBRARY, name, packed, request, tensor_words, type_words

CPU = torch.device("cpu")
ALIGNMENT = 64
# In place of a number of picked elements.
ALL = -1
READ, WRITE = 1, 2
ROLE_WORDS = [packed([role]) for role in range(4)]
COMPUTE, FOLLOW, CAPTURE = range(3)

# An allocation with more views than this is being sliced anew all the time.
MOST_VIEWS = 8

# By the address of an allocation: a CPU tensor that starts at its first byte, and the keys of its `VIEWS`. That of an
# operator's result owns the bytes, so an entry stays until the emulator says that the allocation is freed.
HOST: dict[int, tuple[Tensor, list[Any]]] = {}
# By address, shape, strides and type: the CPU tensor, and its words as an operand. Making these takes longer than many
# an operator.
VIEWS: dict[Any, tuple[Tensor, bytes]] = {}

use_count = torch._C._storage_Use_Count
raw_stream = torch._C._cuda_getCurrentRawStream


def borrowed(address: int, dtype: torch.dtype) -> Tensor:
    """From `address` to the end of its allocation. It cannot be resized."""
    base, size, host = request(LIBRARY.cuwhy_borrow, [name(""), address])[:3]
    storage = torch._C._construct_storage_from_data_pointer(host + address - base, CPU, base + size - address)
    flat = torch.empty(0, dtype=dtype, device=CPU).set_(storage)
    if address == base:
        HOST.setdefault(address, (flat, []))
    return flat


def view_of(tensor: Tensor, is_private: bool = False) -> tuple[Tensor, bytes]:
    """A CPU tensor with a device tensor's bytes, and its words if it has any. A private one may be changed."""
    key = address, shape, strides, dtype = tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
    if not is_private and (known := VIEWS.get(key)):
        return known
    if not address or 0 in shape:
        return torch.empty_strided(shape, strides, dtype=dtype, device=CPU), b""
    offset = tensor.storage_offset()
    start = address - offset * dtype.itemsize
    flat, keys = HOST.get(start) or (None, None)
    if flat is None or flat.dtype is not dtype or is_private:
        flat = borrowed(start, dtype)
    view = (
        flat.as_strided(shape, strides, offset),
        packed([address, *type_words(dtype), len(shape), *shape, *strides, ALL]),
    )
    if keys is not None and len(keys) < MOST_VIEWS and not is_private:
        keys.append(key)
        VIEWS[key] = view
    return view


def on_host(tensor: Tensor) -> Tensor:
    return view_of(tensor)[0]


def on_device(result: Tensor, device: torch.device, operator: int, is_operand: bool) -> tuple[Tensor, bool]:
    """Makes a device tensor of an operator's result, without a copy if nothing else has its bytes.

    Also says whether that may hold a NaN or an infinity.
    """
    if result.layout is not torch.strided:
        return result.to(device), False
    shape, dtype = result.shape, result.dtype
    if 0 in shape:
        return torch.empty_strided(shape, result.stride(), dtype=dtype, device=device), False
    storage, start = result.untyped_storage(), result.data_ptr()
    # The tensor holds its storage, and so does the Python object that was just made for that.
    is_alone = use_count(storage._cdata) <= 2 and storage.resizable() and not is_operand
    if not is_alone or start != storage.data_ptr() or start % ALIGNMENT or result.is_conj() or result.is_neg():
        result = result.clone()
        storage, start = result.untyped_storage(), result.data_ptr()
    kind = type_words(dtype)
    is_doubted = bool(request(LIBRARY.cuwhy_offer, [operator, start, storage.nbytes(), kind[0]])[0])
    strides = result.stride()
    tensor = torch.empty_strided(shape, strides, dtype=dtype, device=device)
    address = tensor.data_ptr()
    key = address, shape, strides, dtype
    HOST[address] = result, [key]
    VIEWS[key] = result, packed([address, *kind, len(shape), *shape, *strides, ALL])
    return tensor, is_doubted


def operand_words(operands: list[tuple[Tensor, int]], picks: dict[int, list[int]] | None = None) -> list[bytes]:
    """Each operand has its role. `picks` has the offsets that are touched, for the positions where that is not all."""
    chosen = picks or {}
    return [
        packed(
            [
                role,
                *tensor_words(tensor),
                *([len(chosen[position]), *chosen[position]] if position in chosen else [ALL]),
            ]
        )
        for position, (tensor, role) in enumerate(operands)
        if tensor.numel() and tensor.data_ptr()
    ]


def declare(operator: int, device: torch.device, operands: list[bytes], waits: bool = False) -> int:
    """Puts an operator in the current stream, and gives the emulator's verdict."""
    answer = request(
        LIBRARY.cuwhy_declare_operator, [operator, raw_stream(device.index), waits, len(operands)], b"".join(operands)
    )
    verdict: int = answer[0]
    for address in answer[2 : 2 + answer[1]]:
        for key in HOST.pop(address, (None, ()))[1]:
            VIEWS.pop(key, None)
    return verdict


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    return [tensor for item in value for tensor in tensors_in(item)] if isinstance(value, (list, tuple)) else []


def map_tensors(value: Any, change: Any) -> Any:
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)([map_tensors(item, change) for item in value])
    return value
