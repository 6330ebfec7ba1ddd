"""Prints the PTX of a pipelined product for Hopper. It needs no GPU."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def product(a, b, c, size):
    rows, inner = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, size, 64):
        left = tl.load(a + rows[:, None] * size + start + inner[None, :], mask=rows[:, None] < size)
        total = tl.dot(left, tl.load(b + (start + inner[:, None]) * 64 + inner[None, :]), total)
    tl.store(c + rows[:, None] * 64 + inner[None, :], total.to(tl.bfloat16), mask=rows[:, None] < size)


signature = {"a": "*fp16", "b": "*fp16", "c": "*bf16", "size": "i32"}
aligned = {(index,): [["tt.divisibility", 16]] for index in range(4)}
source = triton.compiler.ASTSource(product, signature, attrs=aligned)
print(triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["ptx"])
