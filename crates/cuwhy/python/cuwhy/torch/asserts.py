"""Finds the value behind a CPU kernel's complaint, where a GPU's kernel would fail a device-side assertion."""

from __future__ import annotations

import re

from ..runtime import LIBRARY, name, request
from .calls import Call
from .indexing import indexings

BAD_VALUES = re.compile(
    "should be between 0 and 1|probability tensor contains|invalid multinomial distribution|Expected p_in"
    "|repeats can not be negative|invalid max index"
)


def report(call: Call, error: Exception) -> None:
    """Makes a finding of an error, unless a GPU's version would have raised it at once too."""
    word = call.operator.word
    if BAD_VALUES.search(str(error)) or call.operator.base == "_assert_async":
        request(LIBRARY.cuwhy_report_bad_values, [word, name(str(error).partition("\n")[0])])
    if not re.search("out of (range|bounds)|Expected idx >= 0|Invalid input", str(error)):
        return
    for indexes, indexed, axis, size, may_be_negative, ignored in indexings(call.operator.base, call.arguments):
        least = -size if may_be_negative else 0
        is_bad = (indexes < least) | (indexes >= size)
        if ignored is not None:
            is_bad &= indexes != ignored
        if size and is_bad.any():
            position = is_bad.nonzero()[0].tolist()
            facts = [len(position), *position, int(is_bad.sum()), int(indexes[tuple(position)]), least, size]
            request(
                LIBRARY.cuwhy_report_bad_index,
                [word, *call.named_words(indexes), *facts, *call.named_words(indexed), axis],
            )
            return
