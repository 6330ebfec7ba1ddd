"""Sets `torch.compile` up for cuwhy's allocator, and for the emulator, whose times say nothing of a GPU's."""

from __future__ import annotations

import os
from typing import Any


def same_time(*_given: Any, **_named: Any) -> float:
    return 1.0


def set_up_autotuning(heuristics: Any) -> None:
    _ = heuristics.CachingAutotuner.bench
    heuristics.CachingAutotuner.bench = same_time


def set_up_benchmarks(benchmarking: Any) -> None:
    kinds: list[Any] = [own for own in vars(benchmarking).values() if isinstance(own, type)]
    for kind in (own for own in kinds if issubclass(own, benchmarking.Benchmarker)):
        kind.benchmark_gpu = same_time


def set_up_graphs(compiler: Any) -> None:
    """`mode="reduce-overhead"` needs the caching allocator. Its graphs only save time, so the kernels run without."""
    _ = compiler.cudagraphify
    if "cudaMallocAsync" in os.environ.get("PYTORCH_CUDA_ALLOC_CONF", ""):
        compiler.cudagraphify = lambda model, *_given, **_named: model
