"""A compiled shader, and how the run time and a shader talk to each other."""

from __future__ import annotations

import struct
from dataclasses import dataclass

from tilery.runtime.artifact import Failure

# The push constants, all words: the device's addresses of the parameters, of the status and of the
# cancel flag; the dispatch's serial number in its batch, from 1; and its first workgroup.
PUSHED = ("parameters", "status", "cancel", "serial", "first_x", "first_y", "first_z")
PUSH_FORMAT = struct.Struct(f"{len(PUSHED)}Q")
# The status is words too: the serial number of the dispatch that failed, or 0; the number of its
# failure; and the values for the message.
STATUS_WORDS = 256
WORD = 8


@dataclass(frozen=True, eq=False)
class Shader:
    code: bytes  # SPIR-V, not yet adapted to a device
    name: str  # for people: the function and the line
    abilities: frozenset[str]  # that it needs; see `adapters`
    writes: tuple[bool, ...]  # for each of the first parameters, which are addresses of arrays
    failures: tuple[Failure, ...]
