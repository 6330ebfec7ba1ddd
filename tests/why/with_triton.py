import torch
import triton
import triton.language as tl


@triton.jit
def scale(source, target, factor, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + offsets)
    tl.store(target + offsets, values * factor)


matrix = torch.arange(64.0, device="cuda").reshape(8, 8)
out = torch.empty_like(matrix)
scale[(2,)](matrix, out, 6.0, BLOCK=32)
doubled = out * 2
print(out[3, 5].item())
