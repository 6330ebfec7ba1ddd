"""Keeps PyTorch's upper layers, which have already seen an operator, away from the CPU code that computes it."""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

Key, KeySet = torch._C.DispatchKey, torch._C.DispatchKeySet
UPPER_LAYERS = (
    KeySet(Key.AutogradFunctionality) | KeySet(Key.ADInplaceOrView) | KeySet(Key.AutocastCPU) | KeySet(Key.AutocastCUDA)
)


# Both are for a `with` statement.
below_autograd = partial(torch._C._ExcludeDispatchKeyGuard, UPPER_LAYERS)
below_subclasses = torch._C.DisableTorchFunction


def callback(*signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes a function for the emulator to call. That is inside a CUDA call, so not even a finalizer may make one."""

    def decorate(function: Callable[..., Any]) -> Any:
        def guarded(*given: Any) -> Any:
            collects = gc.isenabled()
            gc.disable()
            try:
                with below_autograd(), below_subclasses():
                    return function(*given)
            finally:
                if collects:
                    gc.enable()

        hide_from_dynamo(guarded)
        return ctypes.CFUNCTYPE(*signature)(guarded)

    return decorate


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def hide_from_dynamo(function: Callable[..., Any]) -> None:
    """`torch.compile` would otherwise trace it, and all that it calls, whenever it runs eagerly after a graph break."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
