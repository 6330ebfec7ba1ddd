"""CPU tensors and device tensors that share their bytes."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..runtime import LIBRARY, name, request, tensor_words

CPU = torch.device("cpu")
ALIGNMENT = 64
# In place of a number of picked elements.
ALL = -1
READ, WRITE = 1, 2
COMPUTE, FOLLOW, CAPTURE = range(3)

# By the address of an allocation: a CPU tensor that starts at its first byte. That of an operator's result owns the
# bytes, so an entry stays until the emulator says that the allocation is freed.
HOST: dict[int, Tensor] = {}

use_count = torch._C._storage_Use_Count
raw_stream = torch._C._cuda_getCurrentRawStream


def borrowed(address: int, dtype: torch.dtype) -> Tensor:
    """From `address` to the end of its allocation. It cannot be resized."""
    base, size, host = request(LIBRARY.cuwhy_borrow, [name(""), address])[:3]
    storage = torch._C._construct_storage_from_data_pointer(host + address - base, CPU, base + size - address)
    flat = torch.empty(0, dtype=dtype, device=CPU).set_(storage)
    if address == base:
        HOST.setdefault(address, flat)
    return flat


def on_host(tensor: Tensor, is_output: bool = False) -> Tensor:
    """A CPU tensor with a device tensor's bytes. An operator may try to resize an output."""
    address, dtype = tensor.data_ptr(), tensor.dtype
    if not address or not tensor.numel():
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=dtype, device=CPU)
    offset = tensor.storage_offset()
    start = address - offset * dtype.itemsize
    flat = HOST.get(start)
    if flat is None or flat.dtype is not dtype or is_output:
        flat = borrowed(start, dtype)
    alias = flat.as_strided(tensor.shape, tensor.stride(), offset)
    if dtype.is_complex:
        torch._C._set_conj(alias, tensor.is_conj())
    if tensor.is_neg():
        torch._C._set_neg(alias, True)
    return alias


def on_device(result: Tensor, device: torch.device, operator: int) -> Tensor:
    """Makes a device tensor of an operator's result, without a copy if nothing else has its bytes."""
    if result.numel():
        storage = result.untyped_storage()
        is_plain = not (result.storage_offset() or result.is_conj() or result.is_neg())
        # The tensor holds its storage, and so does the Python object that was just made for that.
        if not is_plain or use_count(storage._cdata) > 2 or storage.data_ptr() % ALIGNMENT or not storage.resizable():
            result = result.clone()
            storage = result.untyped_storage()
        request(LIBRARY.cuwhy_offer, [operator, storage.data_ptr(), storage.nbytes()])
    tensor = torch.empty_strided(result.shape, result.stride(), dtype=result.dtype, device=device)
    if result.numel():
        HOST[tensor.data_ptr()] = result
    return tensor


def operand_words(operands: list[tuple[Tensor, int]], picks: dict[int, list[int]] | None = None) -> list[int]:
    """Each operand has its role. `picks` has the offsets that are touched, for the positions where that is not all."""
    words = [0]
    for position, (tensor, role) in enumerate(operands):
        if tensor.numel() and tensor.data_ptr():
            words[0] += 1
            words.append(role)
            words += tensor_words(tensor)
            words += (len(picks[position]), *picks[position]) if picks and position in picks else (ALL,)
    return words


def declare(operator: int, device: torch.device, operands: list[int], waits: bool = False) -> int:
    """Puts an operator in the current stream, and gives the emulator's verdict."""
    answer = request(LIBRARY.cuwhy_declare_operator, [operator, raw_stream(device.index), waits, *operands])
    verdict: int = answer[0]
    for address in answer[2 : 2 + answer[1]]:
        HOST.pop(address, None)
    return verdict


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    return [tensor for item in value for tensor in tensors_in(item)] if isinstance(value, (list, tuple)) else []


def map_tensors(value: Any, change: Any) -> Any:
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map_tensors(item, change) for item in value)
    return value
