"""Tells the run-time library which random generators a kernel borrows for each call."""

from __future__ import annotations

import sys
from collections.abc import Iterable

import numpy as np

from tilery.abi.native.writer import RecordWriter
from tilery.abi.references import Capture
from tilery.errors import CallUndone
from tilery.runtime import draws
from tilery.runtime.library import Library
from tilery.runtime.native import loans


class Terms:
    """The record of that name. It is valid for as long as this object lives."""

    def __init__(self, library: Library, captures: Iterable[Capture], *, may_undo: bool) -> None:
        self._writer = writer = RecordWriter(library.address)
        references = {capture.reference for capture in captures}
        fields: dict[str, int] = {}
        # NumPy's own generator is drawn from in place, so only its spare deviate has to be lent.
        if draws.reference("legacy", "spare") in references:
            fields["legacy_holder"] = id(draws.legacy)
            fields["legacy_spare"] = draws.legacy.spare_address
        if draws.reference("standard", *draws.STATE) in references:
            fields["standard_holder"] = id(draws.standard)
            fields["standard_generator"] = writer.object(draws.standard.original)
            fields["standard_state"] = draws.standard.own_address
        names = map(sys.intern, loans.NAMES)
        rows = ((id(cls), *span) for cls, span in draws.plain_states().items())
        self.address = writer.record(
            loans.Terms,
            attribute_names=writer.words(map(writer.object, names)),
            generator_class=writer.object(np.random.Generator),
            stand_in_class=id(draws.StandIn),
            bit_generator_class=writer.object(np.random.BitGenerator),
            locks_holder=id(draws.locks),
            rewind=writer.object(draws.rewind) if may_undo else 0,
            undone_class=id(CallUndone),
            plain_states=writer.words([*(word for row in rows for word in row), 0]),
            **fields,
        )
