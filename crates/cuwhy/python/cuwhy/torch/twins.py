"""CPU code for operators that have none, or whose own differs from a GPU's. Each takes the operator first."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import attention


def exact(tensor: Tensor) -> Tensor:
    """In the type that a GPU's kernel computes in."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def with_bias(gates: Tensor, bias: Tensor | None) -> Tensor:
    return exact(gates) if bias is None else exact(gates) + bias


def lstm_cell(_: Any, inputs: Tensor, hidden: Tensor, cell: Tensor, *biases: Tensor | None) -> tuple[Tensor, ...]:
    input_bias, hidden_bias, *_ = (*biases, None, None)
    entry, forget, new, exit_ = (with_bias(inputs, input_bias) + with_bias(hidden, hidden_bias)).chunk(4, 1)
    entry, forget, new, exit_ = entry.sigmoid(), forget.sigmoid(), new.tanh(), exit_.sigmoid()
    state = forget * cell + entry * new
    return tuple(own.to(cell.dtype) for own in (exit_ * state.tanh(), state, torch.cat([entry, forget, new, exit_], 1)))


def lstm_cell_backward(
    _: Any,
    of_output: Tensor | None,
    of_state: Tensor | None,
    cell: Tensor,
    state: Tensor,
    gates: Tensor,
    has_bias: bool,
) -> tuple[Tensor | None, ...]:
    entry, forget, new, exit_ = exact(gates).chunk(4, 1)
    squashed = exact(state).tanh()
    outer, inner = (torch.zeros_like(squashed) if own is None else exact(own) for own in (of_output, of_state))
    inner = inner + outer * exit_ * (1 - squashed * squashed)
    parts = [
        inner * new * entry * (1 - entry),
        inner * cell * forget * (1 - forget),
        inner * entry * (1 - new * new),
        outer * squashed * exit_ * (1 - exit_),
    ]
    of_gates = torch.cat(parts, 1).to(cell.dtype)
    return of_gates, (inner * forget).to(cell.dtype), of_gates.sum(0) if has_bias else None


def gru_cell(_: Any, inputs: Tensor, hidden: Tensor, state: Tensor, *biases: Tensor | None) -> tuple[Tensor, ...]:
    input_bias, hidden_bias, *_ = (*biases, None, None)
    given, kept = with_bias(inputs, input_bias).chunk(3, 1), with_bias(hidden, hidden_bias).chunk(3, 1)
    reset, update = (given[0] + kept[0]).sigmoid(), (given[1] + kept[1]).sigmoid()
    new = (given[2] + reset * kept[2]).tanh()
    saved = torch.cat([reset, update, new, exact(state), kept[2]], 1)
    return (new + update * (state - new)).to(state.dtype), saved.to(state.dtype)


def gru_cell_backward(_: Any, of_output: Tensor, saved: Tensor, has_bias: bool) -> tuple[Tensor | None, ...]:
    reset, update, new, state, kept = exact(saved).chunk(5, 1)
    of_new = of_output * (1 - update) * (1 - new * new)
    shared = [of_new * kept * reset * (1 - reset), of_output * (state - new) * update * (1 - update)]
    given, hidden = (torch.cat([*shared, last], 1).to(saved.dtype) for last in (of_new, of_new * reset))
    biases = (given.sum(0), hidden.sum(0)) if has_bias else (None, None)
    return given, hidden, (of_output * update).to(saved.dtype), *biases


def rms_norm(_: Any, values: Tensor, shape: list[int], weight: Tensor | None, eps: float | None) -> tuple[Tensor, ...]:
    wide = exact(values).contiguous()
    mean = wide.square().mean(list(range(-len(shape), 0)), keepdim=True)
    scale = (mean + (torch.finfo(wide.dtype).eps if eps is None else eps)).rsqrt()
    return (wide * scale if weight is None else wide * scale * weight).to(values.dtype), scale


def rms_norm_backward(
    _: Any, gradient: Tensor, values: Tensor, shape: list[int], scale: Tensor, weight: Tensor | None, wanted: list[bool]
) -> tuple[Tensor | None, ...]:
    normed, wide = exact(values).contiguous() * scale, exact(gradient).contiguous()
    weighted = wide if weight is None else wide * weight
    of_values = (weighted - normed * (weighted * normed).mean(list(range(-len(shape), 0)), keepdim=True)) * scale
    of_weight = (wide * normed).sum_to_size(shape).to(weight.dtype) if weight is not None and wanted[1] else None
    return of_values.to(values.dtype) if wanted[0] else None, of_weight


def into(out: Tensor | None, result: Tensor) -> Tensor:
    return result if out is None else out.resize_(result.shape).copy_(result)


def softmax(operator: Any, values: Tensor, axis: int, half_to_float: bool, out: Tensor | None = None) -> Tensor:
    """With 16-bit floats the CPU rounds the sum too, and a GPU only the result."""
    result = operator.overloadpacket(exact(values), axis, False)
    return into(out, result if half_to_float else result.to(values.dtype))


def softmax_backward(operator: Any, gradient: Tensor, output: Tensor, axis: int, dtype: Any, **named: Any) -> Tensor:
    wide = exact(gradient)
    result = operator.overloadpacket(wide, exact(output), axis, wide.dtype)
    return into(next(iter(named.values()), None), result.to(dtype))


def product_into_type(operator: Any, *given: Any, out: Tensor | None = None, **named: Any) -> Tensor:
    *factors, dtype = given
    return into(out, operator.overloadpacket(*map(exact, factors), **named).to(dtype))


def fused_dropout(_: Any, values: Tensor, kept_share: float, _generator: Any = None) -> tuple[Tensor, ...]:
    mask = torch.rand_like(values, dtype=torch.float32) < kept_share
    return values * mask / kept_share, mask.to(torch.uint8)


TWINS: dict[str, Callable[..., Any]] = {
    "_thnn_fused_lstm_cell": lstm_cell,
    "_thnn_fused_lstm_cell_backward_impl": lstm_cell_backward,
    "_thnn_fused_gru_cell": gru_cell,
    "_thnn_fused_gru_cell_backward": gru_cell_backward,
    "_fused_rms_norm": rms_norm,
    "_fused_rms_norm_backward": rms_norm_backward,
    "_softmax": softmax,
    "_log_softmax": softmax,
    "_softmax_backward_data": softmax_backward,
    "_log_softmax_backward_data": softmax_backward,
    "_fused_dropout": fused_dropout,
    "_masked_scale": lambda _, values, mask, scale: values * mask * scale,
    "_use_cudnn_ctc_loss": lambda *_: False,
    "_use_miopen_ctc_loss": lambda *_: False,
    "_scaled_dot_product_flash_attention.": attention.flash,
    "_scaled_dot_product_flash_attention_backward": attention.flash_backward,
    "_scaled_dot_product_efficient_attention": attention.efficient,
    "_scaled_dot_product_efficient_attention_backward": attention.efficient_backward,
    **{
        f"{name}.{form}": product_into_type
        for name in ("mm", "bmm", "addmm", "baddbmm")
        for form in ("dtype", "dtype_out")
    },
}
