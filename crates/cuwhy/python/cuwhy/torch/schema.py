"""What an operator does with each of its arguments, and which CPU code computes it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .. import runtime
from . import halves
from .memory import READ, WRITE
from .twins import TWINS

# These replace every element of the arguments that they write, whatever it was.
OVERWRITING = set(
    """copy_ fill_ zero_ normal_ uniform_ random_ bernoulli_ exponential_ cauchy_ geometric_ log_normal_
    _foreach_zero_ _foreach_copy_ _cummax_helper _cummin_helper""".split()
)
# The arguments that may be on the CPU though they have axes.
ON_EITHER_DEVICE = {
    "copy_": {"self", "src"},
    "index": {"indices"},
    "_index_put_impl_": {"indices"},
    **{
        name: {"targets", "input_lengths", "target_lengths"}
        for name in ("_ctc_loss", "_ctc_loss_backward", "_use_cudnn_ctc_loss", "_use_miopen_ctc_loss")
    },
}
has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
WAITING_TAGS = (torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output)


class Operator:
    def __init__(self, qualified_name: str) -> None:
        self.base, _, overload = qualified_name.partition("::")[2].partition(".")
        self.overload = getattr(getattr(torch.ops.aten, self.base), overload or "default")
        self.word = runtime.name(self.base)
        arguments, tags = self.overload._schema.arguments, self.overload.tags
        self.names: list[str] = [argument.name for argument in arguments]
        self.roles = {argument.name: self.role(argument) for argument in arguments if "Tensor" in str(argument.type)}
        self.written = [key for key, role in self.roles.items() if role & WRITE]
        # For any other, PyTorch first resolves a view that is conjugated or negated.
        self.takes_signs = any(has_kernel(qualified_name, key) for key in ("Conjugate", "Negative"))
        self.outputs = {argument.name for argument in arguments if argument.is_out}
        self.is_random = torch.Tag.nondeterministic_seeded in tags or "generator" in self.names
        self.is_pointwise = torch.Tag.pointwise in tags
        self.waits = any(tag in tags for tag in WAITING_TAGS)
        # PyTorch's dispatcher hands a tensor that only wraps a number over as that number.
        self.takes_numbers = torch._C._should_allow_numbers_as_tensors(self.base)
        is_of_lists = self.base.startswith("_foreach_")
        self.on_either_device = set(self.names) if is_of_lists else ON_EITHER_DEVICE.get(self.base, set())
        twin = TWINS.get(f"{self.base}.{overload}") or TWINS.get(self.base)
        self.has_kernel = twin is not None or any(
            has_kernel(qualified_name, key)
            for key in ("CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
        )
        self.has_kernel = self.has_kernel or self.overload._can_decompose()
        self.kernel: Callable[..., Any] = partial(twin, self.overload) if twin else self.overload._op

    def role(self, argument: Any) -> int:
        if argument.alias_info is None or not argument.alias_info.is_write:
            return READ
        return WRITE if argument.is_out or argument.name == "noise" or self.base in OVERWRITING else READ | WRITE

    def compute(self, arguments: dict[str, Any], positional: int) -> Any:
        """Runs it on CPU tensors. The first so many arguments are passed by position."""
        values = list(arguments.values())
        if len(values) == positional:
            return halves.compute(self, values, {})
        return halves.compute(self, values[:positional], dict(list(arguments.items())[positional:]))

    def waits_for(self, arguments: dict[str, Any]) -> bool:
        """Whether a GPU's version waits for its stream, to learn a size or a value."""
        if self.base == "index":
            return any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in arguments["indices"])
        return self.waits and arguments.get("output_size") is None
