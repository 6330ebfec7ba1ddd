"""Runs PyTorch on the emulator.

Its wheels hold no PTX. So tensors live on the emulated device, and `operators` computes each of PyTorch's own operators
with its CPU kernel, in the device's memory. This module is imported before PyTorch is.
"""

from __future__ import annotations

import os
from typing import Any

from ..settings import library, report_failure, setting


def prepare_environment(_: Any) -> None:
    kind = f"{setting('device')}-{setting('emulated_architecture')}"
    os.environ.update(
        # The usual cache holds machine code.
        TORCHINDUCTOR_CACHE_DIR=os.path.join(setting("cache_dir"), "torchinductor", kind),
        # This launcher does not tell what a kernel is given.
        TORCHINDUCTOR_STATIC_LAUNCH_USER_DEFINED_TRITON_KERNELS="0",
    )
    # Without machine code to make, a worker takes longer to start than a kernel to compile.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    if setting("device") == "gpu":
        library().cuwhy_expect_pytorch()
        return
    os.environ.update(
        # Each tensor is then an allocation of its own, so an overflow by one element shows.
        PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync",
        # These two would launch Inductor's own kernels without telling that they are Triton's.
        TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER="0",
        TORCHINDUCTOR_USE_STATIC_TRITON_LAUNCHER="0",
        # These would put kernels for a real GPU in place of some operators.
        TORCH_DISABLE_NATIVE_JIT="1",
        TORCH_DISABLE_NATIVE_AOT="1",
        # NVML asks the driver, which the machine need not have.
        PYTORCH_NVML_BASED_CUDA_CHECK="0",
    )
    for name in ("PYTORCH_ALLOC_CONF", "PYTORCH_NO_CUDA_MEMORY_CACHING"):
        os.environ.pop(name, None)


def set_up(torch: Any) -> None:
    if not torch.backends.cuda.is_built():
        return
    cudnn = torch.backends.cudnn
    cudnn.enabled = False
    type(cudnn).enabled = property(lambda _: False, lambda _self, _value: None)
    torch._C._set_cudnn_enabled = lambda _: None
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.cuda._raw_device_count_nvml = lambda: -1

    def install() -> None:
        try:
            from . import operators

            operators.install()
        except Exception as error:  # noqa: BLE001 (whatever a new version has changed)
            report_failure(f"PyTorch {torch.__version__} cannot be set up for checking: {error}")

    # A script that keeps to the CPU is left as it is.
    torch.cuda._lazy_call(install)


def set_up_distributed(distributed: Any) -> None:
    from ..runtime import refuse

    create = distributed._new_process_group_helper

    def create_without_nccl(size: Any, rank: Any, ranks: Any, backend: Any, *rest: Any, **named: Any) -> Any:
        if "nccl" in str(backend):
            refuse("NCCL")
        return create(size, rank, ranks, backend, *rest, **named)

    distributed._new_process_group_helper = create_without_nccl
