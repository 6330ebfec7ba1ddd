"""Correct programs. Each must give what the CPU gives, and no finding."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close


def agree_with_cpu(model, *inputs, **tolerance):
    """The first output and all gradients."""
    results = []
    for device in ("cpu", "cuda"):
        own = copy.deepcopy(model).to(device)
        output = own(*(tensor.to(device) for tensor in inputs))
        output = output[0] if isinstance(output, tuple) else output
        output.square().sum().backward()
        results.append([output, *(parameter.grad for parameter in own.parameters())])
    assert results[1][0].is_cuda
    assert_close(results[1], results[0], check_device=False, **(tolerance or {"rtol": 1e-3, "atol": 1e-3}))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent(kind):
    agree_with_cpu(kind(6, 8, num_layers=2, bidirectional=True), torch.randn(5, 3, 6))


def test_convolutions_and_norms():
    layers = [nn.Conv2d(4, 4, 3, groups=4), nn.BatchNorm2d(4), nn.ConvTranspose2d(4, 2, 2), nn.MaxPool2d(2)]
    agree_with_cpu(nn.Sequential(*layers, nn.Flatten(), nn.RMSNorm(18), nn.LayerNorm(18)), torch.randn(3, 4, 8, 8))


def test_transformer():
    agree_with_cpu(nn.TransformerEncoderLayer(32, 2, 16, dropout=0.0, batch_first=True), torch.randn(2, 7, 32))


@pytest.mark.parametrize("backend", [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
@pytest.mark.parametrize("form", ["plain", "causal", "masked", "grouped"])
def test_attention(backend, form):
    if (backend, form) in [(SDPBackend.FLASH_ATTENTION, "masked"), (SDPBackend.EFFICIENT_ATTENTION, "grouped")]:
        pytest.skip("a GPU has no such kernel")
    inputs = [torch.randn(2, heads, 9, 16).half() for heads in ((4, 2, 2) if form == "grouped" else (4, 4, 4))]
    mask = torch.randn(9, 9).half() if form == "masked" else None

    def run(move):
        moved = [move(own).requires_grad_() for own in inputs]
        options = {"is_causal": form == "causal", "enable_gqa": form == "grouped"}
        output = F.scaled_dot_product_attention(*moved, None if mask is None else move(mask), **options)
        return [output, *torch.autograd.grad(output.float().square().sum(), moved)]

    with sdpa_kernel(backend):
        actual = run(torch.Tensor.cuda)
    assert_close(actual, run(torch.Tensor.float), check_device=False, check_dtype=False, rtol=2e-2, atol=2e-2)


def test_attention_drops_the_same_weights_in_both_passes():
    query, key = torch.randn(2, 1, 1, 8, 8, device="cuda")
    value = torch.eye(8, device="cuda").expand(1, 1, 8, 8).clone().requires_grad_()
    weights = F.scaled_dot_product_attention(query, key, value, dropout_p=0.5)
    weights.sum().backward()
    assert (weights == 0).any()
    assert_close(value.grad[0, 0, :, 0], weights[0, 0].sum(0))


@pytest.mark.parametrize("options", [{"foreach": False}, {"foreach": True}, {"fused": True}])
def test_autocast_scaler_and_optimizer(options):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 32), nn.GELU(), nn.LayerNorm(32), nn.Linear(32, 3)).cuda()
    optimizer, scaler = torch.optim.AdamW(model.parameters(), 1e-2, **options), torch.amp.GradScaler(init_scale=64)
    inputs, labels, losses = torch.randn(16, 8, device="cuda"), torch.randint(3, (16,), device="cuda"), []
    for _ in range(20):
        with torch.autocast("cuda"):
            scores = model(inputs)
            loss = F.cross_entropy(scores, labels)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
    assert scores.dtype == torch.float16 and losses[-1] < losses[0] / 2


@pytest.mark.parametrize("workers", [0, 2])
def test_data_loader(workers):
    data = torch.utils.data.TensorDataset(torch.arange(4000.0).view(40, 100))
    total = torch.zeros((), device="cuda")
    for (batch,) in torch.utils.data.DataLoader(data, 4, shuffle=True, num_workers=workers, pin_memory=True):
        total += batch.cuda(non_blocking=True).sum()
    assert total.item() == 3999 * 2000


def test_saving_and_loading():
    model, file = nn.Linear(3, 2).cuda(), io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    loaded = torch.load(file)
    assert loaded["weight"].is_cuda and torch.equal(loaded["weight"], model.weight) and "cuda:0" in str(loaded["bias"])


def test_random_numbers_follow_the_device_generator():
    torch.manual_seed(1)
    host_state, state = torch.get_rng_state(), torch.cuda.get_rng_state()
    first, second = torch.randn(5, device="cuda"), F.dropout(torch.ones(64, device="cuda"))
    assert torch.equal(host_state, torch.get_rng_state()) and not torch.equal(first, torch.randn(5, device="cuda"))
    torch.cuda.set_rng_state(state)
    assert_close([first, second], [torch.randn(5, device="cuda"), F.dropout(torch.ones(64, device="cuda"))])
    own = [torch.rand(3, device="cuda", generator=torch.Generator("cuda").manual_seed(7)) for _ in range(2)]
    assert torch.equal(*own)


def test_what_a_gpu_refuses_raises():
    ones = torch.ones(3, device="cuda")
    with pytest.raises(RuntimeError, match="same device"):
        ones + torch.ones(3)
    with pytest.raises(RuntimeError, match="same device"):
        nn.Linear(3, 1)(ones)
    with pytest.raises(RuntimeError, match="not implemented for 'Long'"):
        ones.long()[None] @ ones.long()[:, None]
    with pytest.raises(RuntimeError, match="must match"):
        ones + torch.ones(4, device="cuda")
    assert (ones + torch.tensor(2))[torch.tensor([0])].tolist() == [3]


def test_outputs_are_resized_and_defaults_kept():
    out = torch.empty(0, device="cuda")
    assert torch.add(torch.ones(5, device="cuda"), 1, out=out) is out and out.tolist() == [2] * 5
    with torch.device("cuda"), torch.inference_mode():
        counted = torch.arange(4) * 2
    assert counted.is_cuda and counted.tolist() == [0, 2, 4, 6]
    before = torch.cuda.memory_allocated()
    del out
    assert torch.cuda.memory_allocated() < before


def test_partly_filled_buffers():
    cache, values = torch.empty(2, 16, 4, device="cuda"), torch.rand(2, 3, 4, device="cuda")
    cache[:, :3] = values
    cache[:, torch.tensor([3, 4, 5], device="cuda")] = values
    cache.index_copy_(1, torch.tensor([6, 7, 8], device="cuda"), values)
    expected = pytest.approx(3 * values.sum().item())
    is_filled = (torch.arange(16, device="cuda") < 9)[:, None]
    assert cache[:, :9].sum().item() == expected
    assert torch.where(is_filled, cache, 0).sum().item() == expected
    assert cache.clone().masked_fill_(~is_filled, 0).sum().item() == expected
    assert torch.cat([cache, cache]).half()[:2, :9].isfinite().all()
    assert (cache * 2)[:, :9].sum().item() / 2 == expected
    assert cache.sum((0, 2))[:9].sum().item() == expected
    assert (cache @ torch.ones(4, 1, device="cuda"))[:, :9].sum().item() == expected
    assert cache.index_select(1, torch.arange(9, device="cuda")).sum().item() == expected
    tokens = torch.empty(8, dtype=torch.long, device="cuda")
    tokens.scatter_(0, torch.tensor([1], device="cuda"), 5)
    assert tokens.flip(0)[6].item() == 5
    unused = torch.empty(2, 3, 3, device="cuda")
    assert_close(torch.baddbmm(unused, values, values.mT, beta=0), values @ values.mT)


def test_streams_in_order():
    side, source = torch.cuda.Stream(), torch.ones(1000, device="cuda")
    for _ in range(3):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            doubled = source * 2
        torch.cuda.current_stream().wait_stream(side)
        source = doubled + 1
        del doubled
    host = source.to("cpu", non_blocking=True)
    torch.cuda.synchronize()
    assert host[0] == 15


def test_two_streams_use_different_rows():
    table, rows = torch.zeros(4, 8, device="cuda"), torch.arange(4, device="cuda")
    torch.cuda.synchronize()
    for part in (0, 1):
        with torch.cuda.stream(torch.cuda.Stream()):
            own = rows[part::2]
            table[own] = table[own] + 1
    torch.cuda.synchronize()
    assert table.sum().item() == 32


def test_a_16_bit_softmax_is_rounded_once():
    x = torch.randn(8, 3000).bfloat16()
    assert torch.equal(x.cuda().log_softmax(1).cpu(), x.float().log_softmax(1).bfloat16())


@triton.jit
def scale(x_ptr, out_ptr, cols, x_stride, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(out_ptr + row * cols + col, 2 * tl.load(x_ptr + row * x_stride + col, mask=col < cols), mask=col < cols)


def test_triton_on_a_view():
    x, out = torch.rand(6, 100, device="cuda")[1:, 20:70], torch.empty(5, 50, device="cuda")
    scale[(5,)](x, out, 50, x.stride(0), BLOCK=64)
    assert torch.equal(out, 2 * x)


@triton.jit
def normalize_in_place(x_ptr, BLOCK: tl.constexpr):
    at = x_ptr + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.sum(tl.load(at).to(tl.float32))
    tl.debug_barrier()
    if total > 0:
        tl.store(at, tl.load(at, cache_modifier=".ca").to(tl.float32) / total)


def test_spare_warps_load_what_they_never_store():
    x = torch.rand(4, 8, device="cuda").bfloat16()
    expected = (x.float() / x.float().sum(1, keepdim=True)).bfloat16()
    normalize_in_place[(4,)](x, BLOCK=8, num_warps=8)
    assert_close(x, expected)


@triton.jit
def subtract_picked(x_ptr, out_ptr, pick, BLOCK: tl.constexpr):
    at = x_ptr + tl.arange(0, BLOCK)
    picked = tl.load(x_ptr + pick)
    total = tl.sum(tl.load(at))
    tl.store(at, tl.extra.cuda.libdevice.tanh(tl.load(at, cache_modifier=".ca")) - total)
    tl.store(out_ptr, picked)


def test_a_read_that_a_shuffle_parts_from_the_store():
    x, out = torch.rand(8, device="cuda"), torch.empty(1, device="cuda")
    before = x.clone()
    subtract_picked[(1,)](x, out, 3, BLOCK=8)
    assert_close((x, out[0]), (before.tanh() - before.sum(), before[3]))


@triton.jit
def weigh(x_ptr, w_ptr, out_ptr, ROWS: tl.constexpr, COLS: tl.constexpr):
    pair, rows, cols = tl.arange(0, 2), tl.arange(0, ROWS), tl.arange(0, COLS)
    x = tl.load(x_ptr + rows[None, :, None] * 2 * COLS + pair[:, None, None] * COLS + cols[None, None, :])
    w = tl.load(w_ptr + rows[None, :] * 2 + pair[:, None])
    tl.store(out_ptr + rows[:, None] * COLS + cols[None, :], tl.sum(x * w[:, :, None], axis=0))


def test_replicas_of_a_sum_that_are_rounded_differently():
    x, w = torch.randn(32, 2, 64, device="cuda"), torch.randn(32, 2, device="cuda")
    weigh[(1,)](x, w, out := torch.empty(32, 64, device="cuda"), ROWS=32, COLS=64, num_warps=2)
    assert_close(out, (x * w[:, :, None]).sum(1))


def test_autotuning():
    tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 64)], ["cols"])(scale)
    x = torch.rand(3, 20, device="cuda")
    expected = 2 * x
    tuned[(3,)](x, out := torch.empty_like(x), 20, 20)
    assert torch.equal(out, expected)


def test_graph_of_operators_and_kernels():
    x, model = torch.zeros(4, 8, device="cuda"), nn.Linear(8, 8).cuda()

    def step():
        scale[(4,)](model(x).relu(), out := torch.empty_like(x), 8, 8, BLOCK=8)
        return out.sum(), torch.rand(2, device="cuda")

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        total, noise = step()
    drawn = []
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_close(total, 2 * model(x).relu().sum())
        drawn.append(noise.tolist())
    assert drawn[0] != drawn[1]


def test_graphed_training():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh()).cuda(), torch.randn(2, 4, device="cuda")
    plain = copy.deepcopy(model)
    graphed = torch.cuda.make_graphed_callables(model, (torch.randn_like(x),))
    for own in (plain, graphed):
        own(x).sum().backward()
    assert_close(model[0].weight.grad, plain[0].weight.grad)


@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_compile(mode):
    def block(x):
        y = (x @ x.T).softmax(-1)
        torch._dynamo.graph_break()
        return y.sin() * y.sum().item()

    x = torch.randn(20, 10, device="cuda")
    torch._dynamo.reset()
    compiled = torch.compile(block, mode=mode)
    for _ in range(3):
        assert_close(compiled(x), block(x))


def test_masks_and_discarded_nans():
    scores, causal = torch.randn(4, 4, device="cuda"), torch.ones(4, 4, device="cuda").tril().bool()
    masked = scores.masked_fill(~causal, -torch.inf)
    assert masked.cpu().isinf().sum() == 6
    assert_close((scores + causal.float().log()).softmax(-1), masked.mul_(1.0).softmax(-1))
    ratios = causal.float() / causal.float()
    assert ratios.isnan().any()
    assert torch.where(causal, ratios, -torch.inf).max().item() == ratios.nan_to_num().max().item() == 1
    assert (torch.tensor([torch.nan, 1.0]).cuda() * 2).cpu().isnan().sum() == 1


def test_scaled_gradients_may_overflow():
    model, scaler = nn.Linear(4, 4).cuda(), torch.amp.GradScaler(init_scale=2.0**20)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with torch.autocast("cuda"):
        loss = model(torch.ones(2, 4, device="cuda")).sum()
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    assert not nn.utils.clip_grad_norm_(model.parameters(), 1.0).cpu().isfinite()
    scaler.step(optimizer)
    scaler.update()
    assert scaler.get_scale() < 2.0**20
