"""How the run time and a PTX kernel talk to each other."""

from __future__ import annotations

from enum import IntEnum

OLDEST_CAPABILITY = (7, 0)  # PTX is written for this, and the driver compiles it for any later one.
ENTRY = "kernel"
WORD = 8
WARP_BITS = 5  # A warp has had 32 threads on every GPU.

# Every parameter is a word, and these come before the dispatch's own:
# - the address of a word on the device, which is 0 or the serial number of the launch that failed;
# - the address of the report, which is in the host's memory;
# - this launch's serial number, which is not 0;
# - its first workgroup, for a grid that takes several launches.
HEADER = ("status", "report", "serial", "first_x", "first_y", "first_z")
REPORT_WORDS = 256


class Report(IntEnum):
    """The places of the report's words. The host writes the first, and a failing check the rest."""

    CANCELLED = 0
    SERIAL = 1
    FAILURE = 2  # This is a position in the shader's `failures`.
    VALUES = 3
