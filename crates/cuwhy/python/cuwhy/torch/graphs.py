"""Operators in a CUDA graph. Each is a node that calls back into Python when the graph is replayed."""

from __future__ import annotations

import ctypes
import itertools
import weakref
from typing import Any

import torch
from torch import Tensor

from ..runtime import LIBRARY, request
from . import asserts, numbers, randomness
from .calls import Call
from .guards import address_of, callback
from .memory import WRITE, map_tensors, on_host, operand_words, raw_stream, tensors_in

KEYS = itertools.count()
NODES: weakref.WeakValueDictionary[int, Node] = weakref.WeakValueDictionary()
# The nodes of the capture in progress. Its graph takes them over.
CAPTURED: list[Node] = []
FAILURES: list[tuple[Call, Exception]] = []


class Node:
    def __init__(self, call: Call, results: list[Tensor], seed: int | None) -> None:
        self.call, self.results, self.seed = call, results, seed

    def run(self) -> None:
        if self.seed is None:
            result = self.call.compute()
        else:
            self.seed = hash((self.seed, 1))
            with randomness.seeded(self.seed):
                result = self.call.compute()
        written = len(self.call.written(self.call.arguments))
        for kept, computed in zip(self.results, self.call.outputs(self.call.arguments, result)[written:]):
            kept.copy_(computed)


@callback(None, ctypes.c_uint64)
def replay_node(key: int) -> None:
    try:
        NODES[key].run()
    except Exception as error:  # noqa: BLE001 (it is raised when the replay returns)
        FAILURES.append((NODES[key].call, error))


def capture(call: Call, generator: torch.Generator | None) -> Any:
    """Gives the results, which have no values until the graph is replayed."""
    outputs: dict[int, Tensor] = {}

    def stand_in(key: str, tensor: Tensor) -> Tensor:
        # An index of 0 and a value of 1 suit nearly every operator.
        return torch.full_like(tensor, tensor.is_floating_point() and key != "target")

    arguments = {
        key: map_tensors(value, lambda own, key=key: stand_in(key, own)) for key, value in call.arguments.items()
    }
    with randomness.seeded(0):
        shapes = call.compute(arguments)
    for rehearsed, alias in zip(call.written(arguments), call.written(call.arguments)):
        outputs[id(rehearsed)] = call.originals[id(alias)]
    results = []
    for own in tensors_in(shapes):
        if id(own) not in outputs:
            outputs[id(own)] = torch.empty_strided(own.shape, own.stride(), dtype=own.dtype, device=call.device)
            results.append(outputs[id(own)])

    key, operands = next(KEYS), operand_words([*call.operands, *((own, WRITE) for own in results)])
    given = numbers.given_words(call)
    # A graph holds addresses, and keeps no tensor alive.
    call.operands, call.originals = [], {}
    seed = None if generator is None else hash((generator.initial_seed(), key))
    NODES[key] = node = Node(call, [on_host(own) for own in results], seed)
    CAPTURED.append(node)
    function = address_of(replay_node)
    request(
        LIBRARY.cuwhy_capture_operator,
        [call.operator.word, raw_stream(call.device.index), function, key, *given, len(operands)],
        b"".join(operands),
    )
    return map_tensors(shapes, lambda own: outputs[id(own)])


def install() -> None:
    graph: Any = torch.cuda.CUDAGraph
    end, replay = graph.capture_end, graph.replay

    def end_and_keep_nodes(self: Any, *given: Any, **named: Any) -> None:
        self.cuwhy_nodes = CAPTURED.copy()
        CAPTURED.clear()
        end(self, *given, **named)

    def replay_and_raise(self: Any) -> None:
        replay(self)
        if FAILURES:
            call, error = FAILURES[0]
            FAILURES.clear()
            asserts.report(call, error)
            raise error

    graph.capture_end, graph.replay = end_and_keep_nodes, replay_and_raise
