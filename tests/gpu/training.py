"""A training loop under `torch.compile`, whose kernels are Triton's. Prints the time of its steps after the first."""

import sys
import time

import torch

WIDTH, WARM_UP, STEPS = 1024, 5, 100
TOKENS = {"small": 16384, "large": 65536}[sys.argv[1]]

torch.manual_seed(0)
torch.set_float32_matmul_precision("high")
layers = []
for _ in range(2):
    layers += [
        torch.nn.LayerNorm(WIDTH),
        torch.nn.Linear(WIDTH, 4 * WIDTH),
        torch.nn.GELU(),
        torch.nn.Linear(4 * WIDTH, WIDTH),
    ]
model = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
x, labels = torch.randn(TOKENS, WIDTH, device="cuda"), torch.randint(WIDTH, (TOKENS,), device="cuda")


@torch.compile
def loss_of(x, labels):
    with torch.autocast("cuda", torch.bfloat16):
        return torch.nn.functional.cross_entropy(model(x), labels)


for step in range(WARM_UP + STEPS):
    if step == WARM_UP:
        torch.cuda.synchronize()
        start = time.perf_counter()
    optimizer.zero_grad()
    loss = loss_of(x, labels)
    loss.backward()
    optimizer.step()
learned = loss.item() < 6.9
print(f"checksum: {learned}\nseconds: {time.perf_counter() - start:.6f}")
