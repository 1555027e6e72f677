"""What a report says about the loops of a split function that are not compiled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tilery.fallback.region import JitRegion
from tilery.location import Location
from tilery.tools.report.notes import Note

_UNREACHED = "it is compiled for the types that it meets: call the function, then ask again"


def notes_on_regions(regions: Sequence[JitRegion], file: str) -> Iterator[Note]:
    covered = 0  # This is the last line of the regions described so far.
    for region in regions:
        first = region.summary.first
        loc = Location(file, first.lineno)
        if region.kernels:
            yield Note(loc, "compiled", "as a part of its own; the code around it is interpreted")
        elif not region.summary.is_loop or first.lineno <= covered:
            continue
        elif region.reason:
            yield Note(loc, "interpreted", region.reason, False)
            continue
        else:
            yield Note(loc, "not yet reached", _UNREACHED, None)
        covered = max(covered, first.end_lineno or 0)
