"""Batches go through pinned memory, and their sums come back the same way. With `early`, one is read before its wait."""

import sys

import torch
import triton
import triton.language as tl
from torch.utils.data import DataLoader

ROWS, WIDTH = 64, 1024


@triton.jit
def row_sums(out, x, WIDTH: tl.constexpr):
    tl.store(out + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH))))


side, total = torch.cuda.Stream(), 0.0
for batch in DataLoader(torch.ones(40 * ROWS, WIDTH), batch_size=ROWS, num_workers=2, pin_memory=True):
    with torch.cuda.stream(side):
        sums = torch.empty(ROWS, device="cuda")
        row_sums[(ROWS,)](sums, batch.to("cuda", non_blocking=True), WIDTH)
        on_host = sums.to("cpu", non_blocking=True)
        arrived = side.record_event()
    if sys.argv[1] == "early":
        on_host.sum()
    arrived.synchronize()
    total += on_host.sum().item()
assert total == 40 * ROWS * WIDTH
print("ok")
