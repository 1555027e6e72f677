"""Link a region's variables to the places that they stand for, for one run of its kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import sig_of
from tilery.api.specialise import library
from tilery.fallback.places import Place, restore
from tilery.runtime.journal import CLASSES, Journal, column, new_journal
from tilery.runtime.linker import python_address
from tilery.runtime.native.handover import STALE

_WAS_STORED, _GETTER, _CONVERTERS = map(column, ("was_stored", "getter", "number_converters"))
_NO_ARGUMENTS = ()


class Links:
    """A journal's first rows: the tests, then the places that are read, then those assigned."""

    def __init__(self, tests: int, read: int, assigned: int, *, rows: int) -> None:
        self._first_assigned, self._tests = tests + read, tests
        self._template = new_journal(rows)
        if count := tests + read + assigned:
            self._template[:count, column("staleness")] = STALE
            self._template[:count, _CONVERTERS] = _number_converters()[1]

    def journal(self, tests: Sequence[Callable[[], bool]], places: Sequence[Place]) -> Journal:
        """Return a journal, which is valid for as long as the caller keeps both sequences."""
        journal = self._template.copy()
        for row, test in enumerate(tests):
            call = python_address("PyObject_CallObject")
            journal[row, _GETTER:_CONVERTERS] = call, 0, id(test), id(_NO_ARGUMENTS)
        for row, place in enumerate(places, self._tests):
            holder, is_attribute, key = place.steps[-1]
            getter, setter = _accessors(is_attribute)
            setter *= row >= self._first_assigned
            journal[row, _GETTER:_CONVERTERS] = getter, setter, id(holder), id(key)
        return journal

    def undo(self, journal: Journal, places: Sequence[Place]) -> None:
        """Give each place that the kernel has written back the value that it had before."""
        for row, place in enumerate(places, self._tests):
            if journal[row, _WAS_STORED]:
                restore(place)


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
