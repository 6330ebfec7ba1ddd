"""The fused kernels behind `scaled_dot_product_attention`, with the results and the layouts that they have on a GPU."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

# The memory-efficient kernel pads its log-sum-exp to a multiple of this.
PADDED_ROWS = 32


@dataclass
class Attention:
    """Tensors are (batch, head, position, feature)."""

    query: Tensor
    key: Tensor
    value: Tensor
    bias: Tensor | None
    dropout: float
    # For causal attention: the last key that the first query sees.
    diagonal: int | None
    scale: float | None
    seed: int

    def __post_init__(self) -> None:
        self.query, self.key, self.value = self.query.float(), self.key.float(), self.value.float()
        self.bias = None if self.bias is None else self.bias.float()
        self.factor = self.query.shape[-1] ** -0.5 if self.scale is None else self.scale
        self.group = self.query.shape[1] // self.key.shape[1]

    def suits_cpu_kernel(self) -> bool:
        is_plain = self.group == 1 and self.query.shape[-1] == self.value.shape[-1]
        return is_plain and not self.dropout and not self.diagonal and self.bias is None

    def for_each_head(self, tensor: Tensor) -> Tensor:
        return tensor.repeat_interleave(self.group, 1)

    def weights(self) -> tuple[Tensor, Tensor, Tensor]:
        """The softmax, what dropout multiplies it by, and the log-sum-exp."""
        scores = self.query @ self.for_each_head(self.key).mT * self.factor
        if self.bias is not None:
            scores += self.bias
        if self.diagonal is not None:
            scores.masked_fill_(
                scores.new_ones(scores.shape[-2:], dtype=torch.bool).triu(self.diagonal + 1), -torch.inf
            )
        kept = scores.new_ones(())
        if self.dropout:
            draws = torch.rand(scores.shape, generator=torch.Generator().manual_seed(self.seed), device=scores.device)
            kept = (draws >= self.dropout) / max(1 - self.dropout, torch.finfo(torch.float32).tiny)
        return torch._safe_softmax(scores, -1), kept, scores.logsumexp(-1)

    def forward(self) -> tuple[Tensor, Tensor]:
        if self.suits_cpu_kernel():
            kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
            output, sums = kernel(self.query, self.key, self.value, 0.0, self.diagonal == 0, scale=self.scale)
            return output, sums.contiguous()
        weights, kept, sums = self.weights()
        return (weights * kept) @ self.for_each_head(self.value), sums

    def backward(self, gradient: Tensor, output: Tensor, sums: Tensor) -> tuple[Any, ...]:
        """The gradients of the query, the key, the value and the bias."""
        gradient = gradient.float()
        if self.suits_cpu_kernel():
            kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward
            inputs = (self.query, self.key, self.value, output.float(), by_position(sums[..., : output.shape[2]]))
            return *kernel(gradient, *inputs, 0.0, self.diagonal == 0, scale=self.scale), None
        weights, kept, _ = self.weights()
        of_weights = gradient @ self.for_each_head(self.value).mT * kept
        of_scores = weights * (of_weights - (of_weights * weights).sum(-1, keepdim=True))
        of_key, of_value = of_scores.mT @ self.query * self.factor, (weights * kept).mT @ gradient
        of_key, of_value = (own.unflatten(1, (-1, self.group)).sum(2) for own in (of_key, of_value))
        return of_scores @ self.for_each_head(self.key) * self.factor, of_key, of_value, of_scores


def by_position(tensor: Tensor) -> Tensor:
    """Laid out with the position outside the head."""
    return tensor.transpose(1, 2).contiguous().transpose(1, 2)


def new_seed(shape: tuple[int, ...]) -> Tensor:
    return torch.randint(1 << 62, shape, device="cpu")


def flash_diagonal(query: Tensor, key: Tensor, is_causal: bool) -> int | None:
    return key.shape[2] - query.shape[2] if is_causal else None


def flash(
    _: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    is_causal: bool = False,
    _has_debug_mask: bool = False,
    scale: float | None = None,
) -> tuple[Any, ...]:
    seed, diagonal = new_seed((2,)), flash_diagonal(query, key, is_causal)
    output, sums = Attention(query, key, value, None, dropout, diagonal, scale, int(seed[0])).forward()
    state = (seed.to(torch.uint64), seed.new_zeros((), dtype=torch.uint64))
    return (
        torch.empty_like(query).copy_(output),
        sums,
        None,
        None,
        query.shape[2],
        key.shape[2],
        *state,
        query.new_empty(0),
    )


def flash_backward(_: Any, gradient: Tensor, *saved: Any, scale: float | None = None) -> tuple[Tensor, ...]:
    query, key, value, output, sums, *_, dropout, is_causal, seed, _ = saved
    attention = Attention(query, key, value, None, dropout, flash_diagonal(query, key, is_causal), scale, int(seed[0]))
    gradients = attention.backward(gradient, output, sums)
    return tuple(torch.empty_like(own).copy_(its) for own, its in zip((query, key, value), gradients))


def efficient(
    _: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    has_sums: bool,
    dropout: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    seed = new_seed(())
    output, sums = Attention(query, key, value, bias, dropout, 0 if is_causal else None, scale, int(seed)).forward()
    padded = torch.nn.functional.pad(sums, (0, -sums.shape[-1] % PADDED_ROWS)) if has_sums else sums[..., :0].clone()
    return by_position(output).to(query.dtype), padded, seed, torch.zeros_like(seed)


def efficient_backward(_: Any, gradient: Tensor, *saved: Any, scale: float | None = None) -> tuple[Tensor | None, ...]:
    query, key, value, bias, output, sums, seed, _, dropout, wanted, *is_causal = saved
    attention = Attention(query, key, value, bias, dropout, 0 if any(is_causal) else None, scale, int(seed))
    *gradients, of_bias = attention.backward(gradient, output, sums)
    of_bias = of_bias.sum_to_size(bias.shape).to(bias.dtype) if bias is not None and wanted[3] else None
    return *(by_position(own).to(query.dtype) for own in gradients), of_bias
