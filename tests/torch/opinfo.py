"""Holds each operator of PyTorch's OpInfo database, on the emulated device, against the CPU.

    cuwhy run python tests/torch/opinfo.py [--dtype float16] [--samples 5] [--backward] [NAME ...]

An operator agrees if every sample that the CPU can compute gives the same values, or for a random or unwritten result
the same shape and type.
"""

import argparse
import itertools
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

UNPREDICTABLE = ("empty", "rand", "dropout", "bernoulli", "normal", "uniform", "multinomial", "cauchy", "exponential")
UNPREDICTABLE += ("geometric", "rrelu", "lowrank", "fractional_max_pool", "multi_head_attention", "resize_")


def moved(value):
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided or not value.numel():
            return value.detach().cuda().requires_grad_(value.requires_grad)
        # The view keeps its strides and its offset.
        flat = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage()).cuda()
        view = flat.as_strided(value.shape, value.stride(), value.storage_offset())
        return (view.conj() if value.is_conj() else view).requires_grad_(value.requires_grad)
    return "cuda" if isinstance(value, (str, torch.device)) and str(value) == "cpu" else value


def results(op, given, named, backward):
    leaves = [own for own in tree_leaves((given, named)) if isinstance(own, torch.Tensor) and own.requires_grad]
    outputs = tree_leaves(op(*given, **named))
    tracked = [own for own in outputs if isinstance(own, torch.Tensor) and own.requires_grad]
    if backward and tracked:
        outputs += torch.autograd.grad(tracked, leaves, [torch.ones_like(own) for own in tracked], allow_unused=True)
    return outputs


def compare(op, options):
    dtype = getattr(torch, options.dtype)
    if not op.supports_dtype(dtype, "cpu") and options.dtype == "float32":
        dtype = min(op.dtypes, key=str, default=dtype)
    if not op.supports_dtype(dtype, "cpu") or not op.supports_dtype(dtype, "cuda"):
        return False
    backward = options.backward and op.supports_autograd and dtype in op.supported_backward_dtypes("cuda")
    for sample in itertools.islice(op.sample_inputs("cpu", dtype, requires_grad=backward), options.samples):
        given, named = (sample.input, *sample.args), sample.kwargs
        device_given, device_named = tree_map(moved, (given, named))
        if op.name == "tensor_split":
            device_given = (device_given[0], *given[1:])
        try:
            expected = results(op, given, named, backward)
        except Exception:  # noqa: BLE001, S112 (the CPU cannot compute this sample)
            continue
        actual = results(op, device_given, device_named, backward)
        if any(word in op.name for word in UNPREDICTABLE) or named.get("dropout_p"):
            assert [(own.shape, own.dtype) for own in actual if own is not None] == [
                (own.shape, own.dtype) for own in expected if own is not None
            ]
        else:
            tolerance = {"rtol": 1e-4, "atol": 1e-4} if dtype.itemsize >= 4 else {"rtol": 3e-2, "atol": 5e-2}
            tolerance = tolerance if dtype.itemsize > 1 else {}
            torch.testing.assert_close(actual, expected, check_device=False, equal_nan=True, **tolerance)
    return True


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument("--backward", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    agreeing = tried = 0
    for op in op_db:
        if options.names and op.name not in options.names:
            continue
        try:
            applies = compare(op, options)
            agreeing, tried = agreeing + applies, tried + applies
        except Exception as error:  # noqa: BLE001 (any failure is a disagreement)
            tried += 1
            print(f"{op.full_name}: {type(error).__name__}: {' '.join(str(error).split())[:160]}")
    print(f"{agreeing} of {tried} operators agree with the CPU")
    sys.exit(agreeing < 0.98 * tried)


main()
