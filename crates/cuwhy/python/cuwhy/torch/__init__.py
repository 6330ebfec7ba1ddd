"""Sets PyTorch up for checking. This module is imported before PyTorch is.

Its wheels hold no PTX. So on the emulator, `operators` computes each of PyTorch's own operators with its CPU kernel, in
the device's memory. On a GPU they run as they are, and `index_screen` watches their indexes.
"""

from __future__ import annotations

import os
from importlib import import_module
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


def on_first_use(torch: Any, module: str) -> None:
    """Installs one of this package's modules when the script first uses CUDA. One that keeps to the CPU is left as it is."""

    def install() -> None:
        try:
            import_module(f"{__name__}.{module}").install()
        except Exception as error:  # noqa: BLE001 (whatever a new version has changed)
            report_failure(f"PyTorch {torch.__version__} cannot be set up for checking: {error}")

    torch.cuda._lazy_call(install)


def set_up(torch: Any) -> None:
    if not torch.backends.cuda.is_built():
        return
    if setting("device") == "gpu":
        # Without this, which came in 2.9, an operator's failed assertion only leaves the run incomplete.
        if hasattr(torch.library, "get_kernel"):
            on_first_use(torch, "index_screen")
        return
    cudnn = torch.backends.cudnn
    cudnn.enabled = False
    type(cudnn).enabled = property(lambda _: False, lambda _self, _value: None)
    torch._C._set_cudnn_enabled = lambda _: None
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.cuda._raw_device_count_nvml = lambda: -1
    on_first_use(torch, "operators")


def set_up_distributed(distributed: Any) -> None:
    from ..runtime import refuse

    create = distributed._new_process_group_helper

    def create_without_nccl(size: Any, rank: Any, ranks: Any, backend: Any, *rest: Any, **named: Any) -> Any:
        if "nccl" in str(backend):
            refuse("NCCL")
        return create(size, rank, ranks, backend, *rest, **named)

    distributed._new_process_group_helper = create_without_nccl
