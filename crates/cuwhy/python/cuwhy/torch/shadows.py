"""Which elements of an operator's results come from unwritten ones. It is asked only if an input has some.

A shadow is a tensor of booleans, true where an element is unwritten. A pointwise operator joins its inputs' shadows.
Any other is rehearsed with NaN in those places, which arithmetic passes on. One that only moves elements is rehearsed
on floats whatever its type. Where none of this applies, all of the result counts as unwritten.

Nothing is reported until such elements reach the host, an index or a kernel, since a warm-up may compute on anything.

It misses a dependence that a NaN does not show, such as that of a `topk` whose result a zero would not change either.
"""

from __future__ import annotations

import torch
from torch import Tensor

from ..runtime import LIBRARY, request, tensor_words
from .calls import Call
from .memory import CPU, READ, WRITE, tensors_in
from .randomness import seeded

COPIED, COMPUTED, COPIED_TO_HOST = range(3)
# Without the underscore of an in-place form.
MOVING = set(
    """copy clone fill cat _chunk_cat split_with_sizes_copy where masked_fill masked_scatter masked_select index index_select
    index_copy index_fill index_add index_reduce _index_put_impl gather scatter scatter_add scatter_reduce take put
    embedding flip roll tril triu _foreach_copy reflection_pad1d reflection_pad2d replication_pad1d
    replication_pad2d""".split()
)
# The arguments by which those choose.
SELECTORS = {"index", "indices", "mask", "condition"}


def span(tensor: Tensor) -> Tensor:
    """A flag for each element from a tensor's first to its last."""
    length = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    return torch.zeros(length, dtype=torch.bool, device=CPU)


def shadow_of(call: Call, tensor: Tensor) -> Tensor:
    flags = span(tensor)
    request(LIBRARY.cuwhy_read_shadow, [call.operator.word, *tensor_words(tensor), flags.data_ptr(), len(flags)])
    return flags.as_strided(tensor.shape, tensor.stride())


class Shadows:
    """Made before the operator runs, since it may overwrite its input."""

    def __init__(self, call: Call) -> None:
        self.call, operator = call, call.operator
        # By the identity of each input that has unwritten elements.
        self.inputs: dict[int, Tensor] = {}
        suspects = []
        read = {id(tensor) for tensor, role in call.operands if role & READ and tensor.numel()}
        for key, role in operator.roles.items():
            for alias in tensors_in(call.arguments.get(key)) if role & READ else []:
                if id(call.originals.get(id(alias))) in read:
                    shadow = shadow_of(call, call.originals[id(alias)])
                    if shadow.any():
                        self.inputs[id(alias)] = shadow
                        suspects.append((key not in SELECTORS, bool(role & WRITE), alias))
        is_data, _, alias = min(suspects, key=lambda suspect: suspect[:2])
        self.culprit = call.named_words(alias)
        self.fate = COPIED if operator.base.rstrip("_") in MOVING else COMPUTED
        # A result whose size or whose places depend on them cannot be followed.
        self.matters = not is_data or operator.waits and self.fate == COMPUTED
        self.results = None if self.matters else self.follow([own for *_, own in suspects])
        if self.matters:
            self.fate = COPIED_TO_HOST if operator.base == "_local_scalar_dense" else COMPUTED

    def follow(self, suspects: list[Tensor]) -> list[Tensor] | None:
        """The shadow of each output, if that can be told."""
        operator = self.call.operator
        if operator.is_pointwise and self.fate == COMPUTED:
            joined = torch.stack(torch.broadcast_tensors(*self.inputs.values())).any(0)
            return [joined] * max(1, len(operator.overload._schema.returns))
        try:
            if self.fate == COPIED:
                return [own.isnan() for own in self.call.rehearse(self.as_floats)]
            if "nan" in operator.base or not all(own.is_floating_point() for own in suspects):
                return None
            poisoned, cleared = self.rehearse(torch.nan), self.rehearse(0.0)
            shadows = [~torch.isclose(one, other, 0, 0, equal_nan=True) for one, other in zip(poisoned, cleared)]
            # A result such as that of `argmax` need not show a NaN.
            is_blind = not any(own.is_floating_point() for own in poisoned) and not any(own.any() for own in shadows)
            return None if is_blind else shadows
        except (RuntimeError, IndexError):
            return None

    def rehearse(self, value: float) -> list[Tensor]:
        def filled(_: str, tensor: Tensor) -> Tensor:
            shadow = self.inputs.get(id(tensor))
            return tensor.clone() if shadow is None else tensor.clone().masked_fill_(shadow, value)

        with seeded(0):
            return self.call.rehearse(filled)

    def as_floats(self, key: str, tensor: Tensor) -> Tensor:
        if key in SELECTORS:
            return tensor
        ones = torch.ones(tensor.shape, dtype=torch.float32, device=CPU)
        return ones.masked_fill_(self.inputs[id(tensor)], torch.nan) if id(tensor) in self.inputs else ones

    def report(self, fate: int) -> None:
        request(LIBRARY.cuwhy_report_unwritten, [self.call.operator.word, *self.culprit, fate])

    def apply(self, outputs: list[Tensor]) -> None:
        """Marks the operator's outputs, unless the unwritten elements have come to matter."""
        results = self.results
        if self.matters:
            self.report(self.fate)
        if results is None or len(results) != len(outputs):
            results = [torch.tensor(not self.matters, device=CPU)] * len(outputs)
        for tensor, shadow in zip(outputs, results):
            if not tensor.is_cuda:
                self.report(COPIED_TO_HOST)
            elif tensor.numel():
                flags = span(tensor)
                is_fitting = shadow.shape == tensor.shape or self.call.operator.is_pointwise
                flags.as_strided(tensor.shape, tensor.stride()).copy_(shadow if is_fitting else shadow.any())
                words = [*tensor_words(tensor), flags.data_ptr(), len(flags), *self.culprit, self.fate]
                request(LIBRARY.cuwhy_write_shadow, [self.call.operator.word, *words])
