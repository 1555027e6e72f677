"""`range` as an argument, a global and a result."""

from __future__ import annotations

from tilery.abi.models.records import RecordSig


class RangeSig(RecordSig):
    cls = range
    fields = ("start", "stop", "step")
