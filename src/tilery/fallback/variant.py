"""A region compiled for one way in which its access paths lead to places."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from enum import Enum
from functools import partial
from types import NoneType
from typing import Any

import numpy as np

from tilery.abi.models.tuples import TupleSig
from tilery.abi.references import Reference
from tilery.abi.signature import all_parts
from tilery.errors import CallUndone, DeviceError
from tilery.fallback.bailout import Bailout, NeedsObjects
from tilery.fallback.bailout_kernel import BailoutKernel
from tilery.fallback.links import History, Links
from tilery.fallback.list_uses import copied
from tilery.fallback.outlining import outline
from tilery.fallback.places import MISSING, Place, steps_of, store
from tilery.fallback.region_summary import RegionSummary
from tilery.fallback.resuming import resume
from tilery.fallback.scope import Scope
from tilery.fallback.shared_places import SharedPlaces
from tilery.options import Options
from tilery.runtime.draws import StandIn
from tilery.runtime.entries import Entry
from tilery.runtime.foreign_arrays import target_of
from tilery.runtime.journal import attach, last_noted, latest, note
from tilery.runtime.printing import skip_printed

_ATTEMPTS = 4  # Another thread may change a global while the compiler is at work.


class _ReadsMore(Exception):
    """A kernel has been compiled, and has not run: it may read a place that it assigns."""


class _RegionKernel(BailoutKernel):
    _keys: frozenset[object] = frozenset()  # Its captures are found under these.

    def reads(self, key: object) -> Iterable[Reference]:
        """Return its own look-ups, unless none of them involves this key."""
        entries = self._entries if key in self._keys else ()
        own = {capture.reference for entry in entries for capture in entry.captures}
        twins = (twin for twin in self._twins.values() if isinstance(twin, _RegionKernel))
        return own.union(*(twin.reads(key) for twin in twins))

    def _takes_foreign(self, arrays: list[Any]) -> bool:
        """It takes the kinds that its function has been given."""
        with suppress(ValueError, DeviceError):  # The function has made them, and may go on.
            is_given = self.scope.foreign_classes.issuperset(map(type, arrays))
            return is_given and not self.scope.has_device and bool(target_of(arrays))
        return False

    def _new_twin(self, options: Options) -> _RegionKernel:
        twin = _RegionKernel(self.py_func, options, cache=self._cache)
        twin.scope = self.scope
        return twin

    def _after_undo(self) -> None:
        return None

    def _compile(self, values: tuple[object, ...], known: tuple[Entry, ...]) -> None:
        super()._compile(values, known)
        raise _ReadsMore

    def _check_entry(self, entry: Entry) -> None:
        super()._check_entry(entry)
        if any(isinstance(sig, TupleSig) and sig.cls is StandIn for sig in all_parts(entry.result)):
            raise Bailout("it assigns a random generator to a variable")
        steps = (step for capture in entry.captures for step in steps_of(capture.reference))
        self._keys = self._keys.union(key for _, _, key in steps)


class Variant:
    """Its methods take as `values` the region's inputs, and then one value for each path."""

    def __init__(
        self,
        summary: RegionSummary,
        depths: Sequence[int],
        kinds: Sequence[type | None],
        options: Options,
        scope: Scope,
    ) -> None:
        self._summary, self._options = summary, options
        reached = dict(zip(summary.paths, depths, strict=True))
        self._shared = shared = SharedPlaces(summary, reached)
        names = [*summary.inputs, *(str(path.prefix(depth)) for path, depth in reached.items())]
        self._outlined = outlined = outline(summary, reached, dict(zip(names, kinds, strict=True)))

        if outlined.linked and summary.has_limits_of_its_own:  # `resume` would skip those branches.
            error = NeedsObjects if outlined.stored else Bailout
            raise error(f"it assigns to '{outlined.linked[0]}', and a branch cannot be compiled")
        names += outlined.tests
        self._sources = [names.index(name) for name in outlined.parameters]
        # For each output that is handed on here: its position in the outcome, and where it goes.
        positions = {name: position for position, name in enumerate(outlined.outputs, 1)}
        self._stores = [(positions[name], shared.numbers[name]) for name in outlined.stored]
        self._assigned = (*outlined.stored, *sorted(summary.shared))
        self._appends = [(positions[name], names.index(name)) for name in summary.collected]
        self._operands = [
            (names.index(name), dropped) for name, dropped in summary.operands if name in names
        ]
        self.kernel = _RegionKernel(outlined.function, options, cache=scope.cache)
        self.kernel.scope = scope
        self.kernel._takes_objects = summary.takes_objects
        read_only = set(shared.numbers).intersection(outlined.parameters).difference(self._assigned)
        self._read_only = sorted(read_only)
        self._linked = [shared.numbers[name] for name in (*outlined.watched, *outlined.linked)]
        counts = map(len, (outlined.tests, outlined.watched, outlined.linked))
        self._links = Links(*counts, rows=len(outlined.journalled))

    def largest_operand(self, values: Sequence[Any]) -> int:
        """Return the most elements that an array has on which its operators may work whole."""
        size = 0
        for source, dropped in self._operands:
            if isinstance(array := values[source], np.ndarray) and array.ndim > dropped:
                size = max(size, array.size)
        return size

    def run(self, values: Sequence[Any], places: Sequence[Place]) -> tuple[Any, ...]:
        """Run the kernel, store its outputs in their places, and return the outcome.

        Raises Bailout or CallUndone if the interpreter must run the region. The last argument
        of the latter is the last value of a resumable loop's counter.
        """
        for _ in range(_ATTEMPTS):
            try:
                return self._run(values, places)
            except _ReadsMore:
                continue
        raise Bailout("a global that it uses is different each time it is read")

    def _run(self, values: Sequence[Any], places: Sequence[Place]) -> tuple[Any, ...]:
        outlined = self._outlined
        tests: Sequence[Callable[[], object]] = ()
        if self._assigned or outlined.journalled:
            places = self._shared.of_run(values, places)
            self._check(places)
            make_test = partial(self._shared.test, values, places, copied=self._read_only)
            tests = list(map(make_test, outlined.tests.values()))
            values = (*values, *[False] * len(tests))  # The kernel loads each before it uses it.
        arguments = list(map(values.__getitem__, self._sources))
        for name, is_traversed in outlined.lists.items():
            position = outlined.parameters.index(name)
            if any(
                places[number].steps[-1][0] is arguments[position] for _, number in self._stores
            ):
                raise NeedsObjects(f"it changes the list '{name}'")
            arguments[position] = copied(name, arguments[position], is_traversed=is_traversed)

        outcome: tuple[Any, ...] = self._call(arguments, tests, places)
        for position, number in self._stores:
            if outcome[position] is not MISSING:
                store(places[number], outcome[position])
        for position, source in self._appends:
            if outcome[position] is not MISSING:
                values[source].extend(outcome[position])
        try:
            return outcome
        finally:
            del outcome  # It may hold an exception, whose traceback leads back to this frame.

    def _check(self, places: Sequence[Place]) -> None:
        """Raise Bailout unless the kernel's variables can stand for these places."""
        for name in self._assigned:
            self._shared.check_assignable(places, name, self._reads)
        for name in self._outlined.flags:
            if isinstance(places[self._shared.numbers[name]].value, NoneType | str | Enum):
                raise Bailout(f"it waits for other code to change '{name}', which is no number")

    def _reads(self, key: object) -> Iterable[Reference]:
        return (*self.kernel.reads(key), *self._outlined.tested)

    def _call(
        self, arguments: list[Any], tests: Sequence[Callable[[], object]], places: Sequence[Place]
    ) -> Any:
        """Return the kernel's outcome. After an exception, the outputs come from the journal."""
        outlined = self._outlined
        extras: tuple[Any, ...] = ()
        linked = [places[number] for number in self._linked]
        histories: Sequence[History] = ()
        if outlined.journalled:
            journal, histories = self._links.journal(tests, linked)
            extras = (note, attach, latest, journal)
        try:
            return self.kernel.__call__(*arguments, MISSING, *extras)
        except (Bailout, _ReadsMore):
            raise
        except CallUndone as undone:
            if not any(history.is_contested for history in histories):
                for history in histories:
                    history.undo()
                if (counter := self._summary.counter) in outlined.journalled:
                    row = outlined.journalled.index(counter)
                    undone.args += (last_noted(extras[-1], row, None),)
                raise
            skip_printed(undone, sys._getframe())
        except BaseException as error:
            rows = list(enumerate(outlined.journalled))[len(tests) + len(linked) :]
            noted = {name: last_noted(extras[-1], index, MISSING) for index, name in rows}
            return error, *(noted.get(name, MISSING) for name in outlined.outputs)
        shared = {name: places[number] for name, number in self._shared.numbers.items()}
        return resume(self._summary, outlined, self._options, arguments, shared, histories)
