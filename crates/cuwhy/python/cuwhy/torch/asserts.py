"""Finds the value behind a CPU kernel's complaint, where a GPU's kernel would fail a device-side assertion."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..runtime import LIBRARY, name, request
from .calls import Call

ALONG_AXIS = set("index_select gather scatter scatter_add scatter_reduce index_add index_copy index_reduce".split())
LOSSES = {"nll_loss_forward", "nll_loss2d_forward", "multi_margin_loss"}
BAD_VALUES = re.compile(
    "should be between 0 and 1|probability tensor contains|invalid multinomial distribution|Expected p_in"
    "|repeats can not be negative|invalid max index"
)


class Indexing(NamedTuple):
    indexes: Tensor
    indexed: Tensor
    axis: int
    size: int
    may_be_negative: bool = False
    ignored: int | None = None


def along(indexes: Tensor, indexed: Tensor, axis: int, **options: Any) -> Indexing:
    return Indexing(
        indexes, indexed, axis % max(indexed.dim(), 1), indexed.size(axis) if indexed.dim() else 1, **options
    )


def indexings(call: Call) -> Iterator[Indexing]:
    base, arguments = call.operator.base.rstrip("_"), call.arguments
    if base in ALONG_AXIS or base == "index_fill":
        if -arguments["self"].dim() <= arguments["dim"] < arguments["self"].dim():
            yield along(arguments["index"], arguments["self"], arguments["dim"], may_be_negative=base == "index_fill")
    elif base in ("embedding", "_embedding_bag", "_embedding_bag_forward_only"):
        yield along(arguments["indices"], arguments["weight"], 0)
    elif base == "embedding_renorm":
        yield along(arguments["indices"], arguments["self"], 0, may_be_negative=True)
    elif base in LOSSES:
        scores = arguments["self"]
        yield along(arguments["target"], scores, min(1, scores.dim() - 1), ignored=arguments.get("ignore_index"))
    elif base in ("take", "put"):
        yield Indexing(arguments["index"], arguments["self"], 0, arguments["self"].numel(), True)
    elif base in ("index", "_index_put_impl"):
        axis = 0
        for indexes in arguments["indices"]:
            is_mask = indexes is not None and indexes.dtype in (torch.bool, torch.uint8)
            if indexes is not None and not is_mask and axis < arguments["self"].dim():
                yield along(indexes, arguments["self"], axis, may_be_negative=True)
            axis += indexes.dim() if is_mask else 1


def report(call: Call, error: Exception) -> None:
    """Makes a finding of an error, unless a GPU's version would have raised it at once too."""
    word = call.operator.word
    if BAD_VALUES.search(str(error)) or call.operator.base == "_assert_async":
        request(LIBRARY.cuwhy_report_bad_values, [word, name(str(error).partition("\n")[0])])
    if not re.search("out of (range|bounds)|Expected idx >= 0|Invalid input", str(error)):
        return
    for indexes, indexed, axis, size, may_be_negative, ignored in indexings(call):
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
