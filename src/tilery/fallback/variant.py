"""A region compiled for one way in which its access paths lead to places."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tilery.abi.models.choices import ChoiceSig
from tilery.abi.models.lists import ListSig
from tilery.abi.models.tuples import TupleSig
from tilery.abi.signature import Sig
from tilery.errors import UnsupportedValueError
from tilery.fallback.cautious import CautiousKernel
from tilery.fallback.extract import extract
from tilery.fallback.lists import copied
from tilery.fallback.outline import Outline
from tilery.fallback.places import MISSING, Place, check_unaliased, store
from tilery.fallback.refusal import Refusal
from tilery.fallback.repeatable import is_repeatable
from tilery.options import Options
from tilery.runtime.draws import StandIn
from tilery.runtime.entries import Entry
from tilery.runtime.journal import last_noted, new_journal, note
from tilery.syntax.names import Names

MIN_ELEMENTS = 256  # of an operand, for array statements to gain from being compiled


class _RegionKernel(CautiousKernel):
    promoted: Names  # the globals, cells and attributes that it keeps in variables until it ends
    collected: int  # how many of its last outputs are lists of items to append

    def _check_entry(self, entry: Entry) -> None:
        super()._check_entry(entry)
        for capture in entry.captures:
            for name in self.promoted & {capture.reference.name, *capture.reference.attributes}:
                raise Refusal(f"it assigns to '{name}', which it may also read in another way")
        if any(isinstance(sig, TupleSig) and sig.cls is StandIn for sig in _parts(entry.result)):
            raise Refusal("it assigns a random generator to a variable")
        # Each list leaves as a copy, so two names for one list would become two lists.
        if _lists_in(entry.result) > self.collected + 1:
            raise Refusal("it makes several lists that are used after it")


def _parts(sig: Sig) -> Iterator[Sig]:
    yield sig
    match sig:
        case TupleSig(inner) | ChoiceSig(inner):
            for part in inner:
                yield from _parts(part)
        case ListSig(item):
            yield from _parts(item)


def _lists_in(sig: Sig) -> int:
    """Return how many lists a value may hold. Lists in a list count as several."""
    match sig:
        case ListSig(item):
            return 1 + 2 * _lists_in(item)
        case TupleSig(items):
            return sum(map(_lists_in, items))
        case ChoiceSig(options):
            return max(map(_lists_in, options))
    return 0


class Variant:
    """Its methods take as `values` the region's inputs, and then one value for each path."""

    def __init__(
        self,
        outline: Outline,
        depths: Sequence[int],
        kinds: Sequence[type | None],
        options: Options,
        cache: bool,
    ) -> None:
        self._scope, self._paths = outline.scope, list(outline.paths)
        reached = dict(zip(self._paths, depths, strict=True))
        names = [*outline.inputs, *(str(path.prefix(depth)) for path, depth in reached.items())]
        self._parts = parts = extract(outline, reached, dict(zip(names, kinds, strict=True)))

        self._sources = [names.index(name) for name in parts.parameters]
        # For each output that is handed on here: its position in the outcome, and where it goes.
        positions = {name: position for position, name in enumerate(parts.outputs, 1)}
        spellings = [str(path) for path in self._paths]
        self._stores = [(positions[name], spellings.index(name)) for name in parts.stored]
        self._appends = [(positions[name], names.index(name)) for name in outline.collected]
        self._operands = [
            (names.index(name), dropped) for name, dropped in outline.operands if name in names
        ]
        self.kernel = _RegionKernel(parts.function, options, cache=cache)
        steps = (self._paths[index].steps[-1] for _, index in self._stores)
        self.kernel.promoted = outline.shared.union(s.key for s in steps if s.is_attribute)
        self.kernel.collected = len(outline.collected)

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

        Raises Refusal if the interpreter must run the region, which has then had no effect.
        """
        for _, index in self._stores:
            check_unaliased(self._paths, places, index)
        arguments = list(map(values.__getitem__, self._sources))
        for name, is_traversed in self._parts.lists.items():
            position = self._parts.parameters.index(name)
            if any(places[index].steps[-1][0] is arguments[position] for _, index in self._stores):
                raise Refusal(f"it changes the list '{name}'")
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
            del outcome  # it may hold an exception, whose traceback leads back to this frame

    def _call(self, arguments: list[Any]) -> Any:
        """Return the kernel's outcome. After an exception, the outputs come from the journal."""
        parts = self._parts
        extras: tuple[Any, ...] = ()
        if parts.journalled:
            extras = (note, new_journal(len(parts.journalled)))
        try:
            return self.kernel.__call__(*arguments, MISSING, *extras)
        except Refusal:
            raise
        except BaseException as error:
            if isinstance(error, OverflowError | UnsupportedValueError):
                named = dict(zip(parts.parameters, arguments, strict=True))
                if is_repeatable(self._scope, parts.body, named):
                    raise Refusal(f"compiled code stopped with {error!r}") from None
            noted = {
                name: last_noted(extras[-1], index, MISSING)
                for index, name in enumerate(parts.journalled)
            }
            return error, *(noted.get(name, MISSING) for name in parts.outputs)
