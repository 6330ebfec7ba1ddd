"""`workloads.py NAME DEVICE` prints the seconds that each run of a workload takes, and checks its result."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl

Workload = tuple[Callable[[], Any], Callable[[], None]]


@triton.jit
def add_kernel(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, mask=at < n) + tl.load(y + at, mask=at < n), mask=at < n)


def add() -> Workload:
    x, y, out = (torch.rand(1 << 22) for _ in range(3))
    grid = (triton.cdiv(len(x), 1024),)
    return lambda: add_kernel[grid](x, y, out, len(x), BLOCK=1024), lambda: torch.testing.assert_close(out, x + y)


@triton.jit
def softmax_kernel(x: tl.tensor, out: tl.tensor, cols: tl.tensor, BLOCK: tl.constexpr) -> None:
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    row = tl.load(x + at, mask=col < cols, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + at, weights / tl.sum(weights, axis=0), mask=col < cols)


def softmax() -> Workload:
    x, out = torch.randn(1823, 781), torch.empty(1823, 781)
    return lambda: softmax_kernel[(1823,)](x, out, 781, BLOCK=1024), lambda: torch.testing.assert_close(
        out, x.softmax(1)
    )


@triton.jit
def matmul_kernel(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, size: tl.constexpr, TILE: tl.constexpr, DEPTH: tl.constexpr
) -> None:
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    cols = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), dtype=tl.float32)
    for start in range(0, size, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows[:, None] * size + inner[None, :])
        total = tl.dot(left, tl.load(b + inner[:, None] * size + cols[None, :]), total)
    tl.store(c + rows[:, None] * size + cols[None, :], total.to(tl.float16))


def matmul() -> Workload:
    a, b, c = (torch.randn(512, 512).half() for _ in range(3))

    def check() -> None:
        torch.testing.assert_close(c.float(), a.float() @ b.float(), rtol=1e-2, atol=1e-1)

    return lambda: matmul_kernel[(8, 8)](a, b, c, 512, TILE=64, DEPTH=32), check


@triton.jit
def attention_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: tl.constexpr,
    TILE: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    head = tl.program_id(1) * length * WIDTH
    tile = tl.arange(0, TILE)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    own = head + tl.program_id(0) * TILE * WIDTH + tile
    queries = tl.load(q + own)
    peak = tl.full((TILE,), -float("inf"), tl.float32)
    total = tl.zeros((TILE,), tl.float32)
    mixed = tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, length, TILE):
        scores = tl.dot(queries, tl.trans(tl.load(k + head + start * WIDTH + tile))) * 0.125
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fading = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        total = total * fading + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(tl.float16), tl.load(v + head + start * WIDTH + tile), mixed * fading[:, None])
        peak = higher
    tl.store(out + own, (mixed / total[:, None]).to(tl.float16))


def attention() -> Workload:
    q, k, v, out = (torch.randn(1, 4, 512, 64).half() for _ in range(4))

    def check() -> None:
        expected = torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float())
        torch.testing.assert_close(out.float(), expected, rtol=1e-2, atol=1e-2)

    return lambda: attention_kernel[(8, 4)](q, k, v, out, 512, TILE=64, WIDTH=64), check


def training(width: int) -> Workload:
    """Four layers, on 8 sequences of 128 tokens."""
    layer = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.0, batch_first=True)
    layers = [torch.nn.Embedding(1000, width), torch.nn.TransformerEncoder(layer, 4), torch.nn.Linear(width, 1000)]
    model = torch.nn.Sequential(*layers)
    optimizer, tokens = torch.optim.AdamW(model.parameters()), torch.randint(1000, (8, 128))
    losses = []
    torch.set_default_device(None)

    def step() -> None:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    def check() -> None:
        assert losses[-1] < losses[0]

    return step, check


def main() -> None:
    name, device = sys.argv[1:]
    torch.set_default_device(device)
    kernels = {own.__name__: own for own in (add, softmax, matmul, attention)}
    run, check = kernels[name]() if name in kernels else training(int(name.removeprefix("training-")))
    times = []
    for _ in range(4 if name in kernels else 21):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    check()
    print(json.dumps(times[1:]))


if __name__ == "__main__":
    main()
