"""What a report says about the parts of a split function, and about the helpers that it follows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tilery.fallback.following import CallSite, Helper
from tilery.fallback.region import JitRegion
from tilery.fallback.scope import Scope
from tilery.fallback.stretches import ResumableRegion
from tilery.location import Location
from tilery.tools.report.notes import Note

_UNREACHED = "it is compiled for the types that it meets: call the function, then ask again"


def notes_on_regions(regions: Sequence[JitRegion], file: str) -> Iterator[Note]:
    covered = 0  # This is the last line of the regions described so far.
    for region in regions:
        first = region.summary.first
        loc = Location(file, first.lineno)
        rest = region.rest
        if isinstance(rest, ResumableRegion) and rest.kernels and not rest.has_given_up:
            text = "the interpreter takes over where it must, and the kernel then goes on"
            yield Note(loc, "compiled", f"as a part of its own; {text}")
            yield from _notes_on_cuts(rest)
            if region.is_beyond_limits:
                yield Note(loc, "partly interpreted", str(region.reason), None)
        elif region.kernels and not region.has_failed:
            text = region.remark or "the code around it is interpreted"
            yield Note(loc, "compiled", f"as a part of its own; {text}")
            yield from _notes_on_cuts(region)
        elif not region.summary.is_loop or first.lineno <= covered:
            continue
        elif region.reason or region.remark:
            is_fine = None if not region.reason else False
            yield Note(loc, "interpreted", region.reason or region.remark, is_fine)
            continue
        else:
            yield Note(loc, "not yet reached", _UNREACHED, None)
        covered = max(covered, first.end_lineno or 0)


def _notes_on_cuts(region: JitRegion) -> Iterator[Note]:
    for (file, line, _), reason in region.cuts.items():
        yield Note(Location(file, line), "interpreted when it is reached", reason, None)


def notes_on_calls(scope: Scope, file: str) -> Iterator[Note]:
    for site in scope.offers:
        for helper in site.helpers if isinstance(site, CallSite) else ():
            text = f"'{helper.kernel.py_func.__qualname__}' {_fate(helper)}"
            yield Note(Location(file, site.line), "followed", text, helper.kernel.has_code or None)  # type: ignore[attr-defined]


def has_section(helper: Helper) -> bool:
    """Return whether there is more to say of a helper than its caller's note does."""
    kernel = helper.kernel
    parts = (x for x in kernel.regions if x.summary.is_loop or x.kernels)
    calls = (x for x in kernel.scope.offers if isinstance(x, CallSite) and x.helpers)
    return kernel.has_code or any(parts) or any(calls)


def _fate(helper: Helper) -> str:
    kernel = helper.kernel
    if kernel.has_code and kernel.runs_whole:
        return "is compiled as a whole"
    if any(region.kernels for region in kernel.regions):
        return "is compiled in part"
    return f"is interpreted: {kernel.why_split()}"
