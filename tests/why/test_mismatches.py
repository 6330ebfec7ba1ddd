"""Each test fails, and its report holds the text of each `# says:` line, and of no `# never:` line."""

import torch
import triton
import triton.language as tl


@triton.jit
def double(source, target, count, faulty_from, period, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + offsets, offsets < count)
    is_faulty = (offsets >= faulty_from) & (offsets % period == period - 1)
    tl.store(target + offsets, values * tl.where(is_faulty, 3.0, 2.0), offsets < count)


def doubled(x, faulty_from, period):
    out = torch.empty_like(x)
    double[(triton.cdiv(x.numel(), 128),)](x, out, x.numel(), faulty_from, period, BLOCK=128)
    return out


def test_last_tile():
    # says: out[299] = 897.0 was last written by
    # says: the other tensor has 598
    # says: 44 of 300 elements mismatch, all in elements 256 to 299, the last 44, as in a last, partial tile
    x = torch.arange(300.0, device="cuda")
    out = doubled(x, 256, 1)
    torch.testing.assert_close(out, x * 2)


def test_one_column():
    # says: out[5, 9] = 177.0 was last written by
    # says: all in column 9, the last
    # says: 0 .........#
    x = torch.arange(60.0, device="cuda").reshape(6, 10)
    out = doubled(x, 0, 10)
    torch.testing.assert_close(out.cpu(), x.cpu() * 2)


def test_every_32nd():
    # says: every 32nd element from 31 to 255
    x = torch.arange(256.0, device="cuda")
    torch.testing.assert_close(x * 2, doubled(x, 0, 32))


def test_no_kernel():
    # never: cuwhy
    x = torch.arange(8.0, device="cuda")
    torch.testing.assert_close(x + 1, x)
