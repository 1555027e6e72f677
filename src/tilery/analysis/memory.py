"""Which buffers may share memory."""

from __future__ import annotations

from collections.abc import Iterable

from tilery.analysis.effects import effects
from tilery.ir.expressions import Buffer
from tilery.ir.statements import Allocate, Function
from tilery.ir.types import OWNER

Region = Buffer | None  # a private buffer, or None for all that are bound or have escaped


class Memory:
    def __init__(self, function: Function) -> None:
        self.effects = found = effects(function.body)
        self.private = {
            buffer
            for buffer, declaration in found.declares.items()
            if isinstance(declaration, Allocate) and buffer not in found.escapes
        }
        # Storing an owner changes reference counts, so those are not plain scalars.
        self.cells = {b for b in self.private if not b.rank and b.type != OWNER}

    def region(self, buffer: Buffer) -> Region:
        """Buffers of different regions never overlap."""
        return buffer if buffer in self.private else None

    def regions(self, buffers: Iterable[Buffer]) -> set[Region]:
        return {self.region(buffer) for buffer in buffers}
