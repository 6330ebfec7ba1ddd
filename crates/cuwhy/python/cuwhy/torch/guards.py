"""Keeps PyTorch's upper layers, which have already seen an operator, away from the CPU code that computes it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

Key, KeySet = torch._C.DispatchKey, torch._C.DispatchKeySet
UPPER_LAYERS = (
    KeySet(Key.AutogradFunctionality) | KeySet(Key.ADInplaceOrView) | KeySet(Key.AutocastCPU) | KeySet(Key.AutocastCUDA)
)


class below_autograd:
    def __enter__(self) -> None:
        self.layers, self.functions = torch._C._ExcludeDispatchKeyGuard(UPPER_LAYERS), torch._C.DisableTorchFunction()
        self.layers.__enter__()
        self.functions.__enter__()

    def __exit__(self, *failure: object) -> None:
        self.functions.__exit__(None, None, None)
        self.layers.__exit__(None, None, None)


def hide_from_dynamo(function: Callable[..., Any]) -> None:
    """`torch.compile` would otherwise trace it, and all that it calls, whenever it runs eagerly after a graph break."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
