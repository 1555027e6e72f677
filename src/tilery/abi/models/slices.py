"""`slice` as an argument, a global and a result."""

from __future__ import annotations

from tilery.abi.models.records import RecordSig


class SliceSig(RecordSig):
    cls = slice
    fields = ("start", "stop", "step")
