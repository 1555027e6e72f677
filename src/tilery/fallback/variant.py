"""A region compiled for one way in which its access paths lead to places."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilery.abi.models.tuples import TupleSig
from tilery.abi.signature import all_parts
from tilery.errors import CallUndone
from tilery.fallback.bailout import Bailout
from tilery.fallback.bailout_kernel import BailoutKernel
from tilery.fallback.list_uses import copied
from tilery.fallback.outlining import outline
from tilery.fallback.places import MISSING, Place, check_unaliased, store
from tilery.fallback.region_summary import RegionSummary
from tilery.options import Options
from tilery.runtime.draws import StandIn
from tilery.runtime.entries import Entry
from tilery.runtime.journal import last_noted, new_journal, note
from tilery.syntax.names import Names

MIN_ELEMENTS = 256  # Array statements gain from being compiled once an operand has this many.


class _RegionKernel(BailoutKernel):
    promoted: Names  # It keeps these globals, cells and attributes in variables until it ends.

    def _after_undo(self) -> None:
        return None

    def _check_entry(self, entry: Entry) -> None:
        super()._check_entry(entry)
        for capture in entry.captures:
            for name in self.promoted & {capture.reference.name, *capture.reference.attributes}:
                raise Bailout(f"it assigns to '{name}', which it may also read in another way")
        if any(isinstance(sig, TupleSig) and sig.cls is StandIn for sig in all_parts(entry.result)):
            raise Bailout("it assigns a random generator to a variable")


class Variant:
    """Its methods take as `values` the region's inputs, and then one value for each path."""

    def __init__(
        self,
        summary: RegionSummary,
        depths: Sequence[int],
        kinds: Sequence[type | None],
        options: Options,
        cache: bool,
    ) -> None:
        self._paths = list(summary.paths)
        reached = dict(zip(self._paths, depths, strict=True))
        names = [*summary.inputs, *(str(path.prefix(depth)) for path, depth in reached.items())]
        self._outlined = outlined = outline(summary, reached, dict(zip(names, kinds, strict=True)))

        self._sources = [names.index(name) for name in outlined.parameters]
        # For each output that is handed on here: its position in the outcome, and where it goes.
        positions = {name: position for position, name in enumerate(outlined.outputs, 1)}
        spellings = [str(path) for path in self._paths]
        self._stores = [(positions[name], spellings.index(name)) for name in outlined.stored]
        self._appends = [(positions[name], names.index(name)) for name in summary.collected]
        self._operands = [
            (names.index(name), dropped) for name, dropped in summary.operands if name in names
        ]
        self.kernel = _RegionKernel(outlined.function, options, cache=cache)
        steps = (self._paths[index].steps[-1] for _, index in self._stores)
        self.kernel.promoted = summary.shared.union(s.key for s in steps if s.is_attribute)

    def has_large_operand(self, values: Sequence[Any]) -> bool:
        for source, dropped in self._operands:
            array = values[source]
            if (
                isinstance(array, np.ndarray)
                and array.ndim > dropped
                and array.size >= MIN_ELEMENTS
            ):
                return True
        return False

    def run(self, values: Sequence[Any], places: Sequence[Place]) -> tuple[Any, ...]:
        """Run the kernel, store its outputs in their places, and return the outcome.

        Raises Bailout or CallUndone if the interpreter must run the region.
        """
        for _, index in self._stores:
            check_unaliased(self._paths, places, index)
        arguments = list(map(values.__getitem__, self._sources))
        for name, is_traversed in self._outlined.lists.items():
            position = self._outlined.parameters.index(name)
            if any(places[index].steps[-1][0] is arguments[position] for _, index in self._stores):
                raise Bailout(f"it changes the list '{name}'")
            arguments[position] = copied(name, arguments[position], is_traversed=is_traversed)

        outcome: tuple[Any, ...] = self._call(arguments)
        for position, index in self._stores:
            if outcome[position] is not MISSING:
                store(places[index], outcome[position])
        for position, source in self._appends:
            if outcome[position] is not MISSING:
                values[source].extend(outcome[position])
        try:
            return outcome
        finally:
            del outcome  # It may hold an exception, whose traceback leads back to this frame.

    def _call(self, arguments: list[Any]) -> Any:
        """Return the kernel's outcome. After an exception, the outputs come from the journal."""
        outlined = self._outlined
        extras: tuple[Any, ...] = ()
        if outlined.journalled:
            extras = (note, new_journal(len(outlined.journalled)))
        try:
            return self.kernel.__call__(*arguments, MISSING, *extras)
        except (Bailout, CallUndone):
            raise
        except BaseException as error:
            noted = {
                name: last_noted(extras[-1], index, MISSING)
                for index, name in enumerate(outlined.journalled)
            }
            return error, *(noted.get(name, MISSING) for name in outlined.outputs)
