"""Each test has one mistake, and passes but for cuwhy. `# ~ KIND` marks the finding's line, and `# says:` its words."""

import contextlib

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch.utils.cpp_extension import load_inline


@triton.jit
def add(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < n
    total = tl.load(x_ptr + offsets, mask=inside) + tl.load(y_ptr + offsets)  # ~ out-of-bounds
    tl.store(x_ptr + offsets, total, mask=inside)


def test_missing_mask():
    # says: loads b[1001]
    # says: offsets = 1,001
    # says: mask=inside
    a, b = torch.rand(1001, device="cuda"), torch.rand(1001, device="cuda")
    add[(2,)](a, b, 1001, BLOCK=512)


@triton.jit
def copy_tiles(x_ptr, out_ptr, M, N, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    cols = tl.arange(0, TILE)
    inside = (rows[:, None] <= M) & (cols[None, :] < N)
    tl.store(out_ptr + rows[:, None] * N + cols[None, :], 1.0, mask=inside)  # ~ out-of-bounds


def test_inclusive_mask():
    # says: stores out[20, 0]
    # says: `<=`
    out = torch.empty(20, 10, device="cuda")
    copy_tiles[(2,)](out, out, 20, 10, TILE=16)


@triton.jit
def row_sums(x_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(out_ptr + row, tl.sum(tl.load(x_ptr + row * cols + col, mask=col < cols, other=0)))  # ~ out-of-bounds


def test_view_read_as_contiguous():
    # says: left[0, 5]
    # says: strides of `left` are (9, 1)
    left = torch.rand(4, 9, device="cuda")[:, :5]
    row_sums[(4,)](left, torch.empty(4, device="cuda"), 5, BLOCK=8)


@triton.jit
def count(total_ptr):
    old = tl.load(total_ptr)
    tl.store(total_ptr, old + tl.program_id(0))  # ~ data-race


def test_lost_update():
    # says: tl.atomic_add(total_ptr, tl.program_id(0))
    count[(8,)](torch.zeros(1, dtype=torch.int32, device="cuda"))


@triton.jit
def accumulate(total_ptr):
    tl.store(total_ptr, 1 + tl.load(total_ptr))  # ~ uninitialized


def test_sum_starts_unwritten():
    # says: torch.zeros
    total = torch.empty(1, device="cuda")
    accumulate[(1,)](total)


@triton.jit
def fill(out_ptr, BLOCK: tl.constexpr):
    tl.store(out_ptr + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1.0)


def test_grid_rounded_down():
    # says: triton.cdiv(n, 64)
    # says: out[64] to out[99]
    n = 100
    out = torch.empty(n, device="cuda")
    grid = (n // 64,)
    fill[grid](out, BLOCK=64)
    shifted = out + 1  # ~ uninitialized
    print(shifted.clone().sum().item())


def test_cache_read_too_far():
    # says: cache[0, 3]
    cache = torch.empty(2, 8, device="cuda")
    cache[:, :3] = 1
    print(cache.softmax(-1).cpu())  # ~ uninitialized


def test_unwritten_result_printed():
    # says: the host is given `result`
    result = torch.empty(4, device="cuda")
    print(result.tolist())  # ~ uninitialized


def test_token_past_the_vocabulary():
    # says: tokens[1, 0] is 10
    tokens, table = torch.tensor([[1, 2], [10, 3]], device="cuda"), torch.nn.Embedding(10, 4).cuda()
    with contextlib.suppress(IndexError):
        table(tokens)  # ~ out-of-bounds


def test_label_past_the_classes():
    # says: labels[2] is 7
    labels = torch.tensor([-100, 0, 7], device="cuda")
    with contextlib.suppress(IndexError):
        F.cross_entropy(torch.rand(3, 5, device="cuda"), labels)  # ~ out-of-bounds


def test_index_on_the_second_axis():
    # says: axis 1 of `x` has size 3
    x, picks = torch.rand(9, 3, device="cuda"), torch.tensor([-3, -4], device="cuda")
    with contextlib.suppress(IndexError):
        x[:, picks]  # ~ out-of-bounds


def test_logits_for_probabilities():
    # says: between 0 and 1
    logits = torch.tensor([2.5], device="cuda")
    with contextlib.suppress(RuntimeError):
        F.binary_cross_entropy(logits, torch.ones_like(logits))  # ~ assert


def test_missing_wait():
    # says: side.wait_stream(torch.cuda.default_stream())
    side, x = torch.cuda.Stream(), torch.rand(100, device="cuda")
    with torch.cuda.stream(side):
        x.sum()  # ~ stream-race
    torch.cuda.synchronize()


def test_missing_record_stream():
    # says: x.record_stream(side)
    side = torch.cuda.Stream()
    x = torch.rand(100, device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        x.sum()
    del x  # ~ stream-race
    torch.zeros(100, device="cuda")
    torch.cuda.synchronize()


def test_host_reads_too_early():
    # says: non_blocking
    host = torch.rand(100, device="cuda").to("cpu", non_blocking=True)
    print(host.sum())  # ~ stream-race
    torch.cuda.synchronize()


CUDA = r"""
__global__ void negate_kernel(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = -x[i];  // ~ out-of-bounds
}

void negate(unsigned long x, int n) { negate_kernel<<<1, 64>>>((float*)x, n); }
"""
CPP = """#include <torch/csrc/utils/pybind.h>
void negate(unsigned long x, int n);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("negate", [](at::Tensor x) { negate((unsigned long)x.data_ptr(), x.numel()); }); }
"""


def test_extension_ignores_strides(tmp_path):
    # says: columns[0, 2]
    extension = load_inline("negate", CPP, CUDA, build_directory=str(tmp_path), no_implicit_headers=True)
    columns = torch.rand(4, 6, device="cuda")[:, :2]
    extension.negate(columns)


@triton.jit
def softmax_rows(x_ptr, out_ptr, COLS: tl.constexpr):
    offsets = tl.program_id(0) * COLS + tl.arange(0, COLS)
    weights = tl.exp(tl.load(x_ptr + offsets))  # ~ invalid-number
    tl.store(out_ptr + offsets, weights / tl.sum(weights))


def test_overflow_in_a_kernel_through_operators():
    # says: overflows
    # says: passes through `mm`
    scores = torch.arange(128.0, device="cuda").view(4, 32)
    weights = torch.empty_like(scores)
    softmax_rows[(4,)](scores, weights, COLS=32)
    (weights @ scores.T).sum().item()


def test_log_of_zero_through_a_kernel():
    # says: `log` makes an infinity
    # says: from 0 in `p`
    p = torch.tensor([0.5, 0.0, 0.25, 0.25], device="cuda")
    logs = p.log()  # ~ invalid-number
    total = torch.zeros(1, device="cuda")
    row_sums[(1,)](logs, total, 4, BLOCK=4)
    total.cpu()


def test_fully_masked_row():
    # says: makes a NaN from an infinity
    scores = torch.ones(3, 3, device="cuda").masked_fill(torch.ones(3, 3, device="cuda").triu().bool(), -torch.inf)
    weights = scores.softmax(-1)  # ~ invalid-number
    weights.tolist()


def test_half_squares_overflow_and_vanish():
    # says: `rsqrt` then gives 0
    x = torch.full((8,), 300.0, dtype=torch.half, device="cuda")
    squares = x * x  # ~ invalid-number
    (x * squares.mean().rsqrt()).cpu()


def test_cast_to_fp8_in_place():
    # says: makes a NaN
    small = torch.zeros(4, device="cuda").to(torch.float8_e4m3fn)
    small.copy_(torch.full((4,), 1000.0, device="cuda"))  # ~ invalid-number
    small.float().cpu()
