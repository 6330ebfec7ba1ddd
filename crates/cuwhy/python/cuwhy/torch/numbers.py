"""Has the emulator judge the NaNs and infinities in an operator's results."""

from __future__ import annotations

import cmath
import struct
import sys
from traceback import walk_stack
from typing import Any

from torch import Tensor

from ..runtime import LIBRARY, request, tensor_words
from .calls import Call


def numbers_in(value: Any, call: Call) -> list[complex]:
    """Those that come from the script, and not from the device."""
    if isinstance(value, (list, tuple)):
        return [number for item in value for number in numbers_in(item, call)]
    if isinstance(value, Tensor) and id(value) not in call.originals and value.numel() == 1:
        return [value.item()]
    return [value] if isinstance(value, (float, complex)) else []


def given_words(call: Call) -> list[int]:
    """The invalid numbers among the arguments, such as the `-inf` of a mask."""
    invalid = [own for own in numbers_in(list(call.arguments.values()), call) if not cmath.isfinite(own)]
    parts = [part for own in invalid for part in (own.real, own.imag) if not cmath.isfinite(part)]
    return [len(parts), *struct.unpack(f"{len(parts)}q", struct.pack(f"{len(parts)}d", *parts))]


def words_a_mismatch() -> bool:
    """A failing `assert_close` divides by the expected values, zeros and all, only to word its message."""
    return any(frame.f_code.co_name == "make_tensor_mismatch_msg" for frame, _ in walk_stack(sys._getframe()))


def judge(call: Call, outputs: list[Tensor]) -> None:
    floats = [own for own in outputs if (own.is_floating_point() or own.is_complex()) and own.is_cuda and own.numel()]
    if floats and not (call.operator.base == "div" and words_a_mismatch()):
        words = [word for own in floats for word in tensor_words(own)]
        request(LIBRARY.cuwhy_judge_results, [call.operator.word, len(floats), *words, *given_words(call)])
