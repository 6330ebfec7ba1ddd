"""Random numbers for the device. They come from the CPU's algorithm, but follow the device's generator.

So seeding, saving and restoring that generator work as on a GPU, and the CPU's own sequence is left alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

# A generator's offset must be a multiple of this.
STEP = 4


def generator_of(arguments: dict[str, Any], device: torch.device) -> torch.Generator:
    """Takes the generator out of an operator's arguments."""
    generator: torch.Generator | None = arguments.get("generator")
    if generator is None:
        return torch.cuda.default_generators[device.index]
    if generator.device.type != "cuda":
        raise RuntimeError(f"Expected a 'cuda' device type for generator but found '{generator.device.type}'")
    arguments["generator"] = None
    return generator


def next_seed(generator: torch.Generator) -> int:
    offset = generator.get_offset()
    generator.set_offset(offset + STEP)
    return hash((generator.initial_seed(), offset))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        torch.default_generator.set_state(state)
