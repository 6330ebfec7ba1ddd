"""One call of an operator, with CPU tensors in place of the device's."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from .. import runtime
from ..settings import is_users
from .memory import CPU, WRITE, map_tensors, on_host, tensors_in
from .schema import Operator


class Call:
    def __init__(self, operator: Operator, given: tuple[Any, ...], named: dict[str, Any]) -> None:
        self.operator, self.positional = operator, len(given)
        # The device's tensors, each with its role.
        self.operands: list[tuple[Tensor, int]] = []
        # By the identity of each CPU tensor that stands in for one.
        self.originals: dict[int, Tensor] = {}
        self.arguments = arguments = dict(zip(operator.names, given), **named)
        self.device: Any = None
        strays = []
        for key, role in operator.roles.items():
            value = arguments.get(key)
            if isinstance(value, Tensor):
                arguments[key] = self.stand_in(value, key, role, strays)
            elif isinstance(value, (list, tuple)):
                arguments[key] = [self.stand_in(own, key, role, strays) if isinstance(own, Tensor) else own for own in value]
        if "device" in arguments:
            self.device, arguments["device"] = self.device or arguments["device"], CPU
        if self.device is None or self.device.index is None:
            self.device = torch.device("cuda", torch.cuda.current_device())
        if strays:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but found at least two devices, {self.device} and {strays[0]}!"
            )

    def stand_in(self, tensor: Tensor, key: str, role: int, strays: list[torch.device]) -> Tensor:
        device = tensor.device
        if not tensor.is_cuda:
            if (tensor.dim() or role & WRITE) and key not in self.operator.on_either_device:
                strays.append(device)
            return tensor
        if self.device is None:
            self.device = device
        elif device != self.device and key not in self.operator.on_either_device:
            strays.append(device)
        alias = on_host(tensor, key in self.operator.outputs)
        self.operands.append((tensor, role))
        self.originals[id(alias)] = tensor
        return alias

    def compute(self, arguments: dict[str, Any] | None = None) -> Any:
        return self.operator.compute(arguments or self.arguments, self.positional)

    def written(self, arguments: dict[str, Any]) -> list[Tensor]:
        roles = self.operator.roles
        return [own for key, value in arguments.items() if roles.get(key, 0) & WRITE for own in tensors_in(value)]

    def outputs(self, arguments: dict[str, Any], result: Any) -> list[Tensor]:
        """The arguments that were written, and then the new tensors."""
        written = self.written(arguments)
        return written + [own for own in tensors_in(result) if all(own is not other for other in written)]

    def rehearse(self, change: Callable[[str, Tensor], Tensor]) -> list[Tensor]:
        """The outputs, with other tensors for arguments. `change` must give new ones for those that are written."""
        arguments = {
            key: map_tensors(value, lambda own, key=key: change(key, own)) if key in self.operator.roles else value
            for key, value in self.arguments.items()
        }
        return self.outputs(arguments, self.compute(arguments))

    def named_words(self, alias: Tensor) -> list[int]:
        """Describes an argument, with what the script calls it."""
        tensor = self.originals.get(id(alias), alias)
        names = (text for text, own in variables() if is_same(own, tensor))
        # The script may have moved it to the device in the call itself.
        copies = (text for text, own in variables() if is_copy(own, alias))
        return [runtime.name(next(names, None) or next(copies, "")), *runtime.tensor_words(tensor)]


def is_same(one: Tensor, other: Tensor) -> bool:
    return one.data_ptr() == other.data_ptr() and one.shape == other.shape and one.stride() == other.stride()


def is_copy(own: Tensor, alias: Tensor) -> bool:
    return own.is_cpu and own.dtype == alias.dtype and not own.is_floating_point() and own.numel() > 1 and own.equal(alias)


def variables() -> Iterator[tuple[str, Tensor]]:
    """The tensors that the user's own frames can name, the innermost first."""
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        for text, value in list(frame.f_locals.items()) if is_users(frame.f_code.co_filename) else []:
            members = [(text, value)]
            if isinstance(value, torch.nn.Module) and "_parameters" in vars(value):
                members = [*value.named_parameters(text), *value.named_buffers(text)]
            for path, own in members:
                if type(own) in (Tensor, torch.nn.Parameter) and own.layout == torch.strided and torch._C._has_storage(own):
                    yield path, own
