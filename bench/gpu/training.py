"""Training loops with Triton's kernels. Prints the time of the steps after the first few.

`small` and `large` run under `torch.compile`. `by-hand` is as large as `small`, and calls its own kernels.
"""

import sys
import time
from typing import Any

import torch
import triton  # type: ignore[import-untyped]
import triton.language as tl  # type: ignore[import-untyped]

WIDTH, WARM_UP, STEPS, BLOCK = 1024, 5, 100, 2048
FORM = sys.argv[1]
TOKENS = {"small": 16384, "by-hand": 16384, "large": 65536}[FORM]


@triton.jit
def silu(out: tl.tensor, x: tl.tensor, count: tl.int32, BLOCK: tl.constexpr) -> None:
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + index, mask=index < count).to(tl.float32)
    tl.store(out + index, value * tl.sigmoid(value), mask=index < count)


@triton.jit
def silu_gradient(out: tl.tensor, x: tl.tensor, gradient: tl.tensor, count: tl.int32, BLOCK: tl.constexpr) -> None:
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + index, mask=index < count).to(tl.float32)
    gate = tl.sigmoid(value)
    slope = gate * (1 + value * (1 - gate))
    tl.store(out + index, tl.load(gradient + index, mask=index < count) * slope, mask=index < count)


class Silu(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(x)
        out = torch.empty_like(x)
        silu[(triton.cdiv(x.numel(), BLOCK),)](out, x, x.numel(), BLOCK)
        return out

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> torch.Tensor:
        (x,) = context.saved_tensors
        out = torch.empty_like(x)
        silu_gradient[(triton.cdiv(x.numel(), BLOCK),)](out, x, gradients[0].contiguous(), x.numel(), BLOCK)
        return out


class OwnSilu(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> Any:
        return Silu.apply(x)


def loss_of(x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    with torch.autocast("cuda", torch.bfloat16):
        return torch.nn.functional.cross_entropy(model(x), labels)


torch.manual_seed(0)
torch.set_float32_matmul_precision("high")
layers: Any = []
for _ in range(2):
    layers += [
        torch.nn.LayerNorm(WIDTH),
        torch.nn.Linear(WIDTH, 4 * WIDTH),
        OwnSilu() if FORM == "by-hand" else torch.nn.GELU(),
        torch.nn.Linear(4 * WIDTH, WIDTH),
    ]
model = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
x, labels = torch.randn(TOKENS, WIDTH, device="cuda"), torch.randint(WIDTH, (TOKENS,), device="cuda")
step_loss = loss_of if FORM == "by-hand" else torch.compile(loss_of)

for step in range(WARM_UP + STEPS):
    if step == WARM_UP:
        torch.cuda.synchronize()
        start = time.perf_counter()
    optimizer.zero_grad()
    loss = step_loss(x, labels)
    loss.backward()
    optimizer.step()
learned = loss.item() < 6.9
print(f"checksum: {learned}\nseconds: {time.perf_counter() - start:.6f}")
