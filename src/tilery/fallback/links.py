"""Link a region's variables to the places that they stand for, for one run of its kernel."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import cache

from tilery.abi.native.language import OFFSETS
from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import sig_of
from tilery.api.specialise import library
from tilery.fallback.places import Place, restore
from tilery.runtime.journal import CLASSES, Journal, column, new_journal
from tilery.runtime.linker import python_address
from tilery.runtime.native.handover import LINK_BYTES, STALE

_ACCESS = struct.Struct("4q")  # These are the fields of a `Link` from `getter` on.
_NO_ARGUMENTS = ()


class Links:
    """A journal's first rows: the tests, then the places that are read, then those assigned."""

    def __init__(self, tests: int, read: int, assigned: int, *, rows: int) -> None:
        self._first_assigned, self._tests = tests + read, tests
        self._template = new_journal(rows)
        if count := tests + read + assigned:
            self._template[:count, column("staleness")] = STALE
            self._template[:count, column("number_converters")] = _number_converters()[1]

    def journal(self, tests: Sequence[Callable[[], object]], places: Sequence[Place]) -> Journal:
        """Return a journal, which is valid for as long as the caller keeps both sequences."""
        journal = self._template.copy()
        for row, test in enumerate(tests):
            _fill(journal, row, python_address("PyObject_CallObject"), 0, test, _NO_ARGUMENTS)
        for row, place in enumerate(places, self._tests):
            holder, is_attribute, key = place.steps[-1]
            getter, setter = _accessors(is_attribute)
            setter *= row >= self._first_assigned
            _fill(journal, row, getter, setter, holder, key)
        return journal

    def undo(self, journal: Journal, places: Sequence[Place]) -> None:
        """Give each place that the kernel has written back the value that it had before."""
        for row, place in enumerate(places, self._tests):
            if journal[row, column("was_stored")]:
                restore(place)


def _fill(
    journal: Journal, row: int, getter: int, setter: int, holder: object, key: object
) -> None:
    offset = row * LINK_BYTES + OFFSETS["getter"]
    _ACCESS.pack_into(journal.data, offset, getter, setter, id(holder), id(key))


@cache
def _accessors(is_attribute: bool) -> tuple[int, int]:
    kind = "Attr" if is_attribute else "Item"
    return python_address(f"PyObject_Get{kind}"), python_address(f"PyObject_Set{kind}")


@cache
def _number_converters() -> tuple[RecordWriter, int]:
    """Return the address of a link's `number_converters`, and what keeps them alive."""
    writer, slot = RecordWriter(library().address), column("first_slot")
    converters = [sig_of(cls(0)).converter(writer, slot) for cls in CLASSES]
    return writer, writer.words([*converters, 0])
