"""The storage that a region shares with other code: its places, its globals and its cells."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import partial
from types import FunctionType
from typing import Any

from tilery.abi.exit_tests import has_own_operators
from tilery.abi.models.objects import has_shadows
from tilery.abi.references import Reference
from tilery.abi.signature import UnsupportedTypeError, sig_of
from tilery.fallback.access_paths import AccessPath
from tilery.fallback.bailout import Bailout
from tilery.fallback.places import (
    CELL_KEY,
    MISSING,
    Place,
    check_unaliased,
    follow,
    is_same_storage,
    load,
    steps_of,
)
from tilery.fallback.region_summary import CELLS, RegionSummary
from tilery.runtime.journal import CLASSES


class SharedPlaces:
    """Numbers a variant's places: those of its paths, then its globals, and then its cells."""

    def __init__(self, summary: RegionSummary, depths: Mapping[AccessPath, int]) -> None:
        self._inputs, self._scope = summary.inputs, summary.info.function.__globals__
        self._globals = sorted(summary.globals)
        self._cells = summary.inputs.index(CELLS) if summary.cells else None
        variables = [*self._globals, *sorted(summary.cells)]  # A closure is in this order too.
        self._paths = [*depths, *map(AccessPath, variables)]
        # These are the names that the places have in the outlined function.
        reached = enumerate(depths.items())
        self.numbers = {str(path.prefix(depth)): n for n, (path, depth) in reached if depth}
        self._variables = {name: n for n, name in enumerate(variables, len(depths))}
        self.numbers |= self._variables

    def of_run(self, values: Sequence[Any], places: Sequence[Place]) -> list[Place]:
        """Return all the places, given the region's inputs and the places of its paths."""
        found, scope = list(places), self._scope
        for name in self._globals:
            found.append(Place(((scope, False, name),), scope.get(name, MISSING)))
        if self._cells is not None:
            for cell in values[self._cells].__closure__:
                found.append(Place(((cell, True, CELL_KEY),), _contents(cell)))
        return found

    def check_assignable(
        self, places: Sequence[Place], name: str, read: Callable[[object], Iterable[Reference]]
    ) -> None:
        """Raise Bailout if the kernel may reach a place that it assigns by another way too.

        `read` gives the kernel's own look-ups that involve a key.
        """
        number = self.numbers[name]
        check_unaliased(self._paths, places, number)
        written = places[number].steps[-1]
        for reference in read(written[2]):
            if any(is_same_storage(written, step) for step in steps_of(reference)):
                raise Bailout(f"it assigns to '{name}', which it may also read in another way")

    def test(
        self,
        values: Sequence[Any],
        places: Sequence[Place],
        function: FunctionType,
        copied: Sequence[str],
    ) -> Callable[[], object]:
        """Return what evaluates a flag's test on the latest values of its places.

        That gives None, which undoes the run, if the test fails or if the kernel cannot follow a
        change to one of the `copied` places. Raises Bailout if the test may run the user's code.
        """
        names = function.__code__.co_varnames
        for name in names:
            value = places[self.numbers[name]].value
            if isinstance(value, Enum | str | tuple) and has_own_operators(value):
                raise Bailout(f"it waits on '{name}', which has operators of its own")
            try:
                if has_shadows(sig_of(value)):
                    raise Bailout(f"'{name}' is of type {type(value).__name__}")
            except UnsupportedTypeError as error:
                raise Bailout(f"'{name}' is {error.description}. {error.hint}") from None
        is_first, latest = True, partial(self._latest, values, places)

        def holds() -> bool | None:
            nonlocal is_first
            checked, is_first = () if is_first else copied, False
            with suppress(
                Bailout, ArithmeticError, AttributeError, LookupError, NameError, TypeError
            ):
                if not any(_has_moved(places[self.numbers[x]], latest(x)) for x in checked):
                    return bool(function(*[latest(name).value for name in names]))
            return None

        return holds

    def _latest(self, values: Sequence[Any], places: Sequence[Place], name: str) -> Place:
        if name in self._variables:
            place = places[self.numbers[name]]
            return place._replace(value=load(place))
        variables = dict(zip(self._inputs, values, strict=False))
        for variable, number in self._variables.items():
            with suppress(LookupError, ValueError):  # It is a builtin, or has no value.
                variables[variable] = load(places[number])
        return follow(self._paths[self.numbers[name]], variables)


def _has_moved(old: Place, new: Place) -> bool:
    """Return whether a place has another holder, or another value that is not a number."""
    if type(old.value) in CLASSES:
        return old.steps[-1][0] is not new.steps[-1][0]
    return old.value is not new.value


def _contents(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING
