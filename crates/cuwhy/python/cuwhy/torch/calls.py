"""One call of an operator, with CPU tensors in place of the device's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import runtime
from ..settings import setting
from .memory import CPU, ROLE_WORDS, WRITE, map_tensors, tensors_in, view_of
from .schema import Operator
from .variables import name_of

HAS_SEVERAL_DEVICES = setting("emulated_devices") > 1


class Call:
    def __init__(self, operator: Operator, given: tuple[Any, ...], named: dict[str, Any]) -> None:
        self.operator, self.positional = operator, len(given)
        # The device's tensors, each with its role.
        self.operands: list[tuple[Tensor, int]] = []
        self.words: list[bytes] = []
        # By the identity of each CPU tensor that stands in for one.
        self.originals: dict[int, Tensor] = {}
        self.arguments = arguments = dict(zip(operator.names, given), **named)
        self.device: Any = None
        strays: list[torch.device] = []
        for key, role in operator.roles.items():
            value = arguments.get(key)
            if named and key == "self" and named.get("beta") == 0 and operator.base.startswith(("add", "badd")):
                role &= WRITE
            if isinstance(value, Tensor):
                arguments[key] = self.stand_in(value, key, role, strays)
            elif isinstance(value, (list, tuple)):
                arguments[key] = [
                    self.stand_in(own, key, role, strays) if isinstance(own, Tensor) else own for own in value
                ]
            elif isinstance(value, (int, float, complex)) and not operator.takes_numbers:
                dtype = torch.result_type(next(iter(tensors_in(given))), value)
                arguments[key] = torch.scalar_tensor(value, dtype=dtype, device=CPU)
        if "device" in arguments:
            self.device, arguments["device"] = self.device or arguments["device"], CPU
        if self.device is None or self.device.index is None:
            self.device = torch.device("cuda", torch.cuda.current_device())
        if strays:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but found at least two devices, {self.device} and {strays[0]}!"
            )

    def stand_in(self, tensor: Tensor, key: str, role: int, strays: list[torch.device]) -> Tensor:
        operator = self.operator
        if not tensor.is_cuda:
            if (tensor.dim() or role & WRITE) and key not in operator.on_either_device:
                strays.append(tensor.device)
            return tensor
        if self.device is None:
            self.device = tensor.device
        elif HAS_SEVERAL_DEVICES and tensor.device != self.device and key not in operator.on_either_device:
            strays.append(tensor.device)
        has_signs = operator.takes_signs and (tensor.is_conj() or tensor.is_neg())
        # An operator may resize its output. One tensor may stand for two arguments only if they are one on the device.
        alias, words = view_of(tensor, has_signs or key in operator.outputs)
        if self.originals.get(id(alias), tensor) is not tensor:
            alias = alias.detach()
        if has_signs:
            torch._C._set_conj(alias, tensor.is_conj())
            torch._C._set_neg(alias, tensor.is_neg())
        self.operands.append((tensor, role))
        self.originals[id(alias)] = tensor
        if words:
            self.words.append(ROLE_WORDS[role] + words)
        return alias

    def compute(self, arguments: dict[str, Any] | None = None) -> Any:
        return self.operator.compute(arguments or self.arguments, self.positional)

    def written(self, arguments: dict[str, Any]) -> list[Tensor]:
        return [own for key in self.operator.written for own in tensors_in(arguments.get(key))]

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
        return [runtime.name(name_of(tensor, alias)), *runtime.tensor_words(tensor)]
