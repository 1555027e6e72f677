"""Link a region's variables to the places that they stand for, for one run of its kernel."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from tilery.abi.native.language import OFFSETS
from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import sig_of
from tilery.api.specialise import library
from tilery.fallback.places import Place, load, restore
from tilery.runtime.journal import CLASSES, Journal, column, new_journal
from tilery.runtime.linker import python_address
from tilery.runtime.native.handover import LINK_BYTES, STALE

_ACCESS = struct.Struct("4q")  # These are the fields of a `Link` from `getter` on.
_NO_ARGUMENTS = ()
_HISTORY, _COUNTS = column("history"), column("note_counts")


class History(NamedTuple):
    """What a place has held during one run of a kernel that assigns it."""

    place: Place
    # These are its first value, the kernel's last before another thread changed it, that thread's
    # value, and so on.
    values: list[Any]
    counts: list[int]  # Each of the kernel's values came with its note of this number.

    @property
    def is_contested(self) -> bool:
        """Whether another thread has assigned to it since the kernel first did."""
        if len(self.values) != 2:
            return len(self.values) > 2
        try:
            return load(self.place) is not self.values[1]
        except (AttributeError, LookupError, ValueError):
            return True

    def undo(self) -> None:
        """Give the place the value that it had before the kernel's stores."""
        if len(self.values) > 1:
            restore(self.place._replace(value=self.values[0]))


class Links:
    """A journal's first rows: the tests, then the places that are read, then those assigned."""

    def __init__(self, tests: int, read: int, assigned: int, *, rows: int) -> None:
        self._first_assigned, self._tests = tests + read, tests
        self._template = new_journal(rows)
        if count := tests + read + assigned:
            self._template[:count, column("staleness")] = STALE
            self._template[:count, column("number_converters")] = _number_converters()[1]

    def journal(
        self, tests: Sequence[Callable[[], object]], places: Sequence[Place]
    ) -> tuple[Journal, list[History]]:
        """Return a journal and the histories of the places that are assigned, which come last.

        The journal is valid for as long as the caller keeps those and both sequences.
        """
        journal, histories = self._template.copy(), []
        for row, test in enumerate(tests):
            _fill(journal, row, python_address("PyObject_CallObject"), 0, test, _NO_ARGUMENTS)
        for row, place in enumerate(places, self._tests):
            holder, is_attribute, key = place.steps[-1]
            getter, setter = _accessors(is_attribute)
            setter *= row >= self._first_assigned
            _fill(journal, row, getter, setter, holder, key)
            if setter:
                histories.append(history := History(place, [place.value], []))
                journal[row, _HISTORY] = id(history.values)
                journal[row, _COUNTS] = id(history.counts)
        return journal, histories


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
