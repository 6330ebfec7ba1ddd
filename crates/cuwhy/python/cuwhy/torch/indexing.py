"""Which of PyTorch's operators take indexes, and what each allows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

# All names are without the underscore of an in-place form.
ALONG_AXIS = set(
    "index_select gather scatter scatter_add scatter_reduce index_add index_copy index_reduce index_fill".split()
)
TABLES = {"embedding", "_embedding_bag", "_embedding_bag_forward_only"}
LOSSES = {"nll_loss_forward", "nll_loss2d_forward", "multi_margin_loss"}
FLATTENED = {"take", "put"}
SUBSCRIPTED = {"index", "_index_put_impl"}
OPERATORS = ALONG_AXIS | TABLES | LOSSES | FLATTENED | SUBSCRIPTED | {"embedding_renorm"}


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


def indexings(operator: str, arguments: dict[str, Any]) -> Iterator[Indexing]:
    base = operator.rstrip("_")
    if base in ALONG_AXIS:
        if -arguments["self"].dim() <= arguments["dim"] < arguments["self"].dim():
            yield along(arguments["index"], arguments["self"], arguments["dim"], may_be_negative=base == "index_fill")
    elif base in TABLES:
        yield along(arguments["indices"], arguments["weight"], 0)
    elif base == "embedding_renorm":
        yield along(arguments["indices"], arguments["self"], 0, may_be_negative=True)
    elif base in LOSSES:
        scores = arguments["self"]
        yield along(arguments["target"], scores, min(1, scores.dim() - 1), ignored=arguments.get("ignore_index"))
    elif base in FLATTENED:
        yield Indexing(arguments["index"], arguments["self"], 0, arguments["self"].numel(), True)
    elif base in SUBSCRIPTED:
        axis = 0
        for indexes in arguments["indices"]:
            is_mask = indexes is not None and indexes.dtype in (torch.bool, torch.uint8)
            if indexes is not None and not is_mask and axis < arguments["self"].dim():
                yield along(indexes, arguments["self"], axis, may_be_negative=True)
            axis += indexes.dim() if is_mask else 1
