"""Puts one Python kernel in place of each of PyTorch's CUDA kernels."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ..runtime import LIBRARY, name, refuse, request
from ..settings import report_failure
from . import asserts, footprints, graphs, halves, numbers, randomness
from .calls import HAS_SEVERAL_DEVICES, Call
from .guards import address_of, below_autograd, below_subclasses, hide_from_dynamo
from .memory import CAPTURE, CPU, FOLLOW, WRITE, declare, map_tensors, on_device, on_host, operand_words, raw_stream
from .schema import Operator, has_kernel
from .shadows import COPIED_TO_HOST, Shadows
from .variables import describe_allocation

# These launch no kernel: they allocate, make views, or talk to the allocator.
KEPT = set(
    """empty empty_strided _efficientzerotensor resize_ set_ view as_strided _reshape_alias unfold view_as_real
    view_as_complex _nested_view_from_buffer record_stream is_set_to""".split()
)
# These have no CUDA kernel of their own, but reach one without the dispatcher, or reshape what a finding would show,
# or are quicker in one step.
ALSO_REPLACED = [f"aten::{own}" for own in "convolution convolution_backward _convolution embedding clone".split()]
LIBRARIES: list[Any] = []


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
    operands = (
        operand_words(call.operands, picks) if Streams.are_several and (picks := footprints.picks(call)) else call.words
    )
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
    if isinstance(result, Tensor) and not operator.written and not shadows:
        tensor, is_doubted = on_device(result, device, operator.word, id(result) in call.originals)
        if is_doubted:
            numbers.judge(call, [tensor])
        return tensor
    written = {id(own): call.originals.get(id(own), own) for own in call.written(call.arguments)}
    outputs = list(written.values())
    doubted = outputs.copy()

    def deliver(tensor: Tensor) -> Tensor:
        if id(tensor) not in written:
            written[id(tensor)], is_doubted = on_device(tensor, device, operator.word, id(tensor) in call.originals)
            outputs.append(written[id(tensor)])
            if is_doubted:
                doubted.append(outputs[-1])
        return written[id(tensor)]

    delivered = map_tensors(result, deliver)
    if shadows:
        shadows.apply(outputs)
    numbers.judge(call, doubted)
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
            declare(call.operator.word, call.device, operand_words([*call.operands, (tensor, WRITE)]))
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


def as_kernel(function: Callable[[tuple[Any, ...], dict[str, Any]], Any]) -> Callable[..., Any]:
    def kernel(*given: Any, **named: Any) -> Any:
        try:
            with below_autograd(), below_subclasses():
                return function(given, named)
        except (RuntimeError, IndexError, ValueError) as error:
            # It is the operator's own, and cuwhy's frames would only hide the script's.
            raise error.with_traceback(None) from None
        except Exception as error:
            if not halves.is_from_kernel(error):
                report_failure(f"an operator of PyTorch {torch.__version__} cannot be checked: {error!r}")
            raise

    hide_from_dynamo(kernel)
    return kernel


def kernel_for(qualified_name: str) -> Callable[..., Any]:
    return as_kernel(lambda given, named: run(operator_named(qualified_name), given, named))


def copy_kernel() -> Callable[..., Any]:
    """Between the host and the device, PyTorch's own code makes the `cudaMemcpyAsync` and the wait that it would."""
    original, operator = torch.library.get_kernel("aten::copy_", "CUDA"), operator_named("aten::copy_")
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)

    def copy(target: Tensor, source: Any, non_blocking: bool = False) -> Any:
        if not isinstance(source, Tensor):
            source = torch.tensor(source, dtype=target.dtype, device=CPU)
        if target.is_cuda and source.is_cuda:
            return run(operator, (target, source), {})
        if source.is_cuda and target.is_cpu:
            call = Call(operator, (target, source), {})
            if declare(operator.word, call.device, call.words) == FOLLOW:
                Shadows(call).report(COPIED_TO_HOST)
        return original.call_boxed(keys, target, source, non_blocking)

    return as_kernel(lambda given, named: copy(*given, **named))


def install() -> None:
    if torch.cuda.get_allocator_backend() != "cudaMallocAsync":
        raise RuntimeError("its allocator is not the one that cuwhy asked for")
    request(LIBRARY.cuwhy_serve_pytorch, [name(""), address_of(describe_allocation)])
    names = [
        own for own in torch._C._dispatch_get_all_op_names() if own.startswith("aten::") and has_kernel(own, "CUDA")
    ]
    kernels = {own: kernel_for(own) for own in names + ALSO_REPLACED if own[6:].partition(".")[0] not in KEPT}
    kernels["aten::copy_"] = copy_kernel()
    LIBRARIES.append(torch.library.Library("aten", "IMPL"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for qualified_name, kernel in kernels.items():
            LIBRARIES[0].impl(qualified_name, kernel, "CUDA")
    graphs.install()
    # The backward pass then has the script's line on its stack.
    torch.autograd.set_multithreading_enabled(False)
    # That would overwrite each result as it is handed to the device, and hide what is unwritten.
    torch._C._set_deterministic_fill_uninitialized_memory(False)
