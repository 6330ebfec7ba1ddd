"""Asks why the worst element of a failed `assert_close` is wrong, and maps where the others lie."""

from __future__ import annotations

from collections.abc import Iterator
from types import FrameType, TracebackType

import torch
from torch import Tensor

from ..runtime import LIBRARY, name, request, tensor_words
from ..settings import is_users
from .variables import is_plain, is_same

MAP_ROWS, MAP_COLUMNS = 12, 64
MOST_LISTED = 4


def frames(traceback: TracebackType | None) -> Iterator[FrameType]:
    while traceback:
        yield traceback.tb_frame
        traceback = traceback.tb_next


def spread(indexes: list[int], size: int, noun: str) -> str:
    """Words for some of the places along an axis, or "" if they follow no rule."""
    first, last, count = indexes[0], indexes[-1], len(indexes)
    steps = {later - earlier for earlier, later in zip(indexes, indexes[1:])}
    if count == size:
        return ""
    if count == 1:
        return f"{noun} {first}" + (", the last" if last == size - 1 else "")
    if steps == {1}:
        end = f", the last {count}" if last == size - 1 else f", the first {count}" if first == 0 else ""
        # Tiles have a power of two for their size, so a partial one is shorter than one that divides its start.
        tile = ", as in a last, partial tile" if last == size - 1 and count < first & -first >= 8 else ""
        return f"{noun}s {first} to {last}{end}{tile}"
    if len(steps) == 1 and count > 2:
        return f"every {ordinal(steps.pop())} {noun} from {first} to {last}"
    marked = set(indexes)
    for period in (1 << power for power in range(1, (size // 2).bit_length())):
        phases = sorted({index % period for index in indexes})
        if all((index in marked) == (index % period in phases) for index in range(size)):
            within = spread(phases, period, noun)
            return f"{within}, of every {period}" if within else ""
    return f"{noun}s {', '.join(map(str, indexes))}" if count <= MOST_LISTED else ""


def ordinal(number: int) -> str:
    return f"{number}{'th' if 10 < number % 100 < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def pattern(wrong: Tensor) -> str:
    nouns = {1: ["element"], 2: ["row", "column"]}.get(wrong.dim(), [f"axis-{axis} position" for axis in range(wrong.dim())])
    rules = []
    for axis, noun in enumerate(nouns):
        along = wrong.movedim(axis, 0).reshape(wrong.shape[axis], -1).any(1)
        rules.append(spread(along.nonzero().flatten().tolist(), len(along), noun))
    count, where = int(wrong.sum()), " and in ".join(filter(None, rules))
    return f"{count:,} of {wrong.numel():,} elements mismatch" + (f", all in {where}" if where else "")


def picture(wrong: Tensor) -> str:
    """Each character stands for a box of elements. The leading axes count as rows."""
    table = wrong.reshape(-1, wrong.shape[-1])
    height, width = -(-len(table) // MAP_ROWS), -(-table.shape[1] // MAP_COLUMNS)
    lines = [f"where they lie, {height} by {width} elements to a character (# all, + some, . none):"]
    for index, band in enumerate(table.split(height)):
        boxes = "".join("#" if box.all() else "+" if box.any() else "." for box in band.split(width, 1))
        lines.append(f"{index * height:>{len(str(len(table)))}} {boxes}")
    return "\n".join(lines)


def on_device(tensor: Tensor, variables: list[tuple[str, Tensor]]) -> Iterator[tuple[str, Tensor]]:
    """The tensor by the test's name for it, and then the variables that it may be a copy of."""
    if tensor.is_cuda:
        yield next((text for text, own in variables if is_same(own, tensor)), "actual"), tensor
    values = tensor.detach().cpu()
    for text, own in variables:
        if own.shape == tensor.shape and own.detach().cpu().to(values.dtype).allclose(values, 0, 0, equal_nan=True):
            yield text, own


def explain(traceback: TracebackType | None) -> None:
    """Sends an answer if the failure is that of an `assert_close` on what a kernel wrote."""
    stack = list(frames(traceback))
    given = next((own.f_locals for own in stack if own.f_code is torch.testing.assert_close.__code__), {})
    actual, expected = given.get("actual"), given.get("expected")
    if not (isinstance(actual, Tensor) and isinstance(expected, Tensor) and is_plain(actual) and is_plain(expected)):
        return
    if actual.shape != expected.shape or actual.is_complex() or not torch.cuda.is_initialized():
        return
    rtol, atol = torch.testing._comparison.get_tolerances(actual, expected, rtol=given["rtol"], atol=given["atol"])
    left, right = (own.detach().cpu().double() for own in (actual, expected))
    wrong = ~torch.isclose(left, right, rtol, atol, given["equal_nan"])
    if not wrong.any():
        return
    errors = (left - right).abs().nan_to_num(torch.inf, torch.inf).where(wrong, -1)
    index = [int(own) for own in torch.unravel_index(errors.argmax(), wrong.shape)]
    scopes = [own.f_locals for own in reversed(stack) if is_users(own.f_code.co_filename)]
    variables = [(text, own) for scope in scopes for text, own in scope.items() if is_plain(own) and own.is_cuda]
    for suspect, other in ((actual, right), (expected, left)):
        notes = [f"it is the worst mismatch: the other tensor has {other[tuple(index)].item():.8g}"]
        notes += [pattern(wrong), picture(wrong)] if wrong.numel() > 1 else []
        for text, tensor in on_device(suspect, variables):
            words = [name(""), name(text), *tensor_words(tensor), len(index), *index, len(notes), *map(name, notes)]
            if request(LIBRARY.cuwhy_answer_for_test, words)[0]:
                return
