"""Puts one Python kernel in place of each of PyTorch's CUDA kernels."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ..runtime import LIBRARY, name, refuse, request
from ..settings import setting
from . import asserts, footprints, graphs, randomness
from .calls import Call
from .guards import below_autograd, hide_from_dynamo
from .memory import CAPTURE, CPU, FOLLOW, WRITE, declare, map_tensors, on_device, on_host, operand_words, raw_stream
from .schema import Operator
from .shadows import COPIED_TO_HOST, Shadows

# These launch no kernel: they allocate, make views, or talk to the allocator.
KEPT = set(
    """empty empty_strided _efficientzerotensor resize_ set_ view as_strided _reshape_alias unfold view_as_real
    view_as_complex _nested_view_from_buffer record_stream is_set_to""".split()
)
# These have no CUDA kernel of their own, but reach one without the dispatcher, or reshape what a finding would show.
ALSO_REPLACED = ["aten::convolution", "aten::convolution_backward", "aten::_convolution", "aten::embedding"]
HAS_SEVERAL_DEVICES = setting("emulated_devices") > 1
LIBRARIES = []


class Streams:
    """Until an operator runs in another stream than the default one, none can race by what it picks."""

    are_several = False


def run(operator: Operator, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
    call = Call(operator, given, named)
    if not operator.has_kernel:
        refuse(f"PyTorch's operator `{operator.base}`, which has no CPU kernel")
    if HAS_SEVERAL_DEVICES:
        with torch.cuda.device(call.device):
            return run_on_device(call)
    return run_on_device(call)


def run_on_device(call: Call) -> Any:
    operator, device = call.operator, call.device
    generator = randomness.generator_of(call.arguments, device) if operator.is_random else None
    Streams.are_several = Streams.are_several or raw_stream(device.index) != 0
    operands = operand_words(call.operands, footprints.picks(call) if Streams.are_several else None)
    verdict = declare(operator.word, device, operands, operator.waits and operator.waits_for(call.arguments))
    if verdict == CAPTURE:
        return graphs.capture(call, generator)
    shadows = Shadows(call) if verdict == FOLLOW else None
    try:
        if generator is None:
            result = compute(call)
        else:
            with randomness.seeded(randomness.next_seed(generator)):
                result = compute(call)
    except (RuntimeError, IndexError) as error:
        asserts.report(call, error)
        raise
    written = {id(own): call.originals.get(id(own), own) for own in call.written(call.arguments)}
    outputs = list(written.values())

    def deliver(tensor: Tensor) -> Tensor:
        if id(tensor) not in written:
            written[id(tensor)] = on_device(tensor, device, operator.word)
            outputs.append(written[id(tensor)])
        return written[id(tensor)]

    delivered = map_tensors(result, deliver)
    if shadows:
        shadows.apply(outputs)
    return delivered


def compute(call: Call) -> Any:
    """Also gives each `out=` tensor the shape that the CPU's kernel has given to its stand-in."""
    if not call.operator.outputs:
        return call.compute()
    try:
        result = call.compute()
    except RuntimeError as error:
        if "not resizable" not in str(error):
            raise
        for key in call.operator.outputs:
            call.arguments[key] = map_tensors(call.arguments[key], lambda own: resizable(call, own))
        result = call.compute()
    for alias in call.written(call.arguments):
        tensor = call.originals[id(alias)]
        if alias.shape != tensor.shape:
            values = alias.clone()
            tensor.resize_(alias.shape)
            declare(call.operator.word, call.device, operand_words([(tensor, WRITE)]))
            on_host(tensor).copy_(values)
        elif alias.numel() and alias.untyped_storage().resizable():
            on_host(tensor).copy_(alias)
    return result


def resizable(call: Call, alias: Tensor) -> Tensor:
    empty = torch.empty(0, dtype=alias.dtype, device=CPU)
    call.originals[id(empty)] = call.originals[id(alias)]
    return empty


@lru_cache(maxsize=None)
def operator_named(qualified_name: str) -> Operator:
    return Operator(qualified_name)


def kernel_for(qualified_name: str) -> Callable[..., Any]:
    def kernel(*given: Any, **named: Any) -> Any:
        with below_autograd():
            return run(operator_named(qualified_name), given, named)

    return kernel


def copy_kernel() -> Callable[..., Any]:
    """Between the host and the device, PyTorch's own code makes the `cudaMemcpyAsync` and the wait that it would."""
    original, operator = torch.library.get_kernel("aten::copy_", "CUDA"), operator_named("aten::copy_")
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)

    def copy(target: Tensor, source: Any, non_blocking: bool = False) -> Any:
        with below_autograd():
            if not isinstance(source, Tensor) or target.is_cuda and source.is_cuda:
                return run(operator, (target, torch.as_tensor(source, device=getattr(source, "device", CPU))), {})
            if source.is_cuda and target.is_cpu:
                call = Call(operator, (target, source), {})
                if declare(operator.word, call.device, operand_words(call.operands)) == FOLLOW:
                    Shadows(call).report(COPIED_TO_HOST)
            return original.call_boxed(keys, target, source, non_blocking)

    return copy


def install() -> None:
    if torch.cuda.get_allocator_backend() != "cudaMallocAsync":
        raise RuntimeError("its allocator is not the one that cuwhy asked for")
    request(LIBRARY.cuwhy_serve_pytorch, [name("")])
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    names = [own for own in torch._C._dispatch_get_all_op_names() if own.startswith("aten::") and has_kernel(own, "CUDA")]
    kernels = {own: kernel_for(own) for own in names + ALSO_REPLACED if own[6:].partition(".")[0] not in KEPT}
    kernels["aten::copy_"] = copy_kernel()
    LIBRARIES.append(torch.library.Library("aten", "IMPL"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for qualified_name, kernel in kernels.items():
            hide_from_dynamo(kernel)
            LIBRARIES[0].impl(qualified_name, kernel, "CUDA")
    graphs.install()
    # The backward pass then has the script's line on its stack.
    torch.autograd.set_multithreading_enabled(False)
    # That would overwrite each result as it is handed to the device, and hide what is unwritten.
    torch._C._set_deterministic_fill_uninitialized_memory(False)
