"""The storage that a region shares with other code: its places, its globals and its cells."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any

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


class SharedPlaces:
    """The places of one run, by the names that they have in the outlined function."""

    def __init__(
        self,
        summary: RegionSummary,
        paths: Mapping[str, AccessPath],
        values: Sequence[Any],
        places: Sequence[Place],
    ) -> None:
        self._inputs, self._values, self._paths = summary.inputs, values, paths
        self._by_path = by_path = dict(zip(summary.paths, places, strict=True))
        scope = summary.info.function.__globals__
        for name in summary.globals:
            by_path[AccessPath(name)] = Place(((scope, False, name),), scope.get(name, MISSING))
        if summary.cells:
            closure: FunctionType = values[summary.inputs.index(CELLS)]
            for name, cell in zip(
                closure.__code__.co_freevars, closure.__closure__ or (), strict=True
            ):
                by_path[AccessPath(name)] = Place(((cell, True, CELL_KEY),), _contents(cell))

    def __getitem__(self, name: str) -> Place:
        return self._by_path[self._path(name)]

    def _path(self, name: str) -> AccessPath:
        return self._paths.get(name) or AccessPath(name)

    def check_assignable(self, name: str, read: Callable[[object], Iterable[Reference]]) -> None:
        """Raise Bailout if the kernel may reach a place that it assigns by another way too.

        `read` gives the kernel's own look-ups that involve a key.
        """
        check_unaliased(self._by_path, self._path(name))
        written = self[name].steps[-1]
        for reference in read(written[2]):
            if any(is_same_storage(written, step) for step in steps_of(reference)):
                raise Bailout(f"it assigns to '{name}', which it may also read in another way")

    def test(self, function: FunctionType) -> Callable[[], bool]:
        """Return what evaluates a flag's test on the latest values of its places.

        Raises Bailout if the test may run code of the user's, which Python would run each time.
        """
        for name in function.__code__.co_varnames:
            try:
                sig_of(self[name].value)
            except UnsupportedTypeError as error:
                raise Bailout(f"'{name}' is {error.description}. {error.hint}") from None
        return partial(self._holds, function)

    def _holds(self, test: FunctionType) -> bool:
        return bool(test(*map(self._latest, test.__code__.co_varnames)))

    def _latest(self, name: str) -> object:
        if name not in self._paths:
            return load(self[name])
        variables = dict(zip(self._inputs, self._values, strict=False))
        for variable in variables:
            if place := self._by_path.get(AccessPath(variable)):
                with suppress(LookupError):  # It may be a builtin.
                    variables[variable] = load(place)
        return follow(self._paths[name], variables).value


def _contents(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING
