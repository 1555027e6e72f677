"""The memory through which the run time and a SPIR-V shader talk to each other."""

from __future__ import annotations

import struct

WORD = 8

# The push constants are all words: the device addresses of the parameters, of the status and of the
# cancel flag; the dispatch's serial number in its batch, from 1; and its first workgroup.
PUSHED = ("parameters", "status", "cancel", "serial", "first_x", "first_y", "first_z")
PUSH_FORMAT = struct.Struct(f"{len(PUSHED)}Q")

# The status is words too: the serial number of the dispatch that failed, or 0; the number of its
# failure; and the values for the message.
STATUS_WORDS = 256
