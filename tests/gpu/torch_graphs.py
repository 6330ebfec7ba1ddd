"""PyTorch's two ways to make a graph. With `unmasked`, the captured kernel runs past its input."""

import sys

import torch
import triton
import triton.language as tl

COUNT, BLOCK = 10_000, 256


@triton.jit
def double(out, x, count, limit, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + index, 2 * tl.load(x + index, mask=index < limit), mask=index < count)


def total(limit):
    out = torch.empty_like(x)
    double[(triton.cdiv(COUNT, BLOCK),)](out, x, COUNT, limit, BLOCK)
    return (out + 1).sum()


x = torch.ones(COUNT, device="cuda")
if sys.argv[1] == "compiled":
    compiled = torch.compile(lambda x: (2 * x + 1).sum(), mode="reduce-overhead")
    sums = [compiled(x).item() for _ in range(4)]
else:
    graph, sums = torch.cuda.CUDAGraph(), []
    total(COUNT)
    with torch.cuda.graph(graph):
        result = total(COUNT + 16 * (sys.argv[1] == "unmasked"))
    for _ in range(4):
        graph.replay()
        sums.append((result + 0).item())
assert sums == [3 * COUNT] * 4, sums
print("ok")
