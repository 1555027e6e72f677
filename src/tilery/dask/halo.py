"""Derives from a kernel's accesses how much of its neighbours a chunk needs."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tilery import frontend
from tilery.abi.binding import parameter_names
from tilery.abi.decorated import Decorated
from tilery.abi.models.arrays import ArraySig
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.long_tuples import LongTupleSig
from tilery.abi.models.objects import has_shadows
from tilery.abi.models.scalars import ScalarSig
from tilery.abi.models.tuples import TupleSig
from tilery.abi.references import resolve
from tilery.abi.signature import Sig
from tilery.api.kernel import argument_sig
from tilery.api.specialise import COMPILER_LOCK
from tilery.dask.facts import Fact, Storage, Validity, exactly
from tilery.dask.margins import Margins
from tilery.errors import CompileError
from tilery.location import Location
from tilery.passes.arrays.remove_dead_allocations import remove_dead_allocations
from tilery.passes.scalar.simplify import simplify
from tilery.passes.scalar.uniquify_names import uniquify_names


class Halo(NamedTuple):
    depth: int
    least_chunk: int


class Stencil:
    """Holds a kernel and its arguments. Those that have `dtypes` are cut along `split`."""

    def __init__(
        self,
        kernel: Decorated,
        values: Sequence[object],
        dtypes: Mapping[int, np.dtype[Any]],
        shape: tuple[int, ...],
        split: Collection[int],
    ) -> None:
        function, options = kernel.py_func, kernel.options
        self._code, self._shape, self._split, self._cut = function.__code__, shape, split, dtypes
        self._values = [
            np.empty([min(size, 2) for size in shape], dtypes[n]) if n in dtypes else value
            for n, value in enumerate(values)
        ]
        named = zip(parameter_names(self._code), self._values, strict=True)
        arguments = tuple(argument_sig(self._code, name, value) for name, value in named)
        if any(map(has_shadows, arguments)):
            self._refuse(
                "is given a list or another mutable object",
                "Convert it with np.array(...) or tuple(...) first.",
            )
        with COMPILER_LOCK:
            program = frontend.translate(
                function,
                arguments,
                fastmath=options.fastmath,
                error_model=options.error_model,
                dialect=options.dialect,
                signatures=options.signatures,
                sees_threads=False,
                lapack_calls=frontend.LapackCalls.NOWHERE,
            )
        plain = simplify(uniquify_names(program.functions[0]))
        self._function = remove_dead_allocations(plain, [])
        self._sigs = [*arguments, *(capture.sig for capture in program.captures)]
        captured = {found.reference: resolve(found.reference) for found in program.captures}
        self._values += captured.values()
        self._assumed = {reference: _summary(value) for reference, value in captured.items()}

        margins, storages = self._follow(None)
        self.written = frozenset(n for n in dtypes if storages[n] <= margins.written)
        if any(found & margins.written for n, found in enumerate(storages) if n not in dtypes):
            self._refuse(
                "writes to an array that is not a Dask array", "Return the result instead."
            )
        self.output = None
        if isinstance(program.result, ArraySig):
            self.dtype = program.result.dtype
        elif program.result == ConstantSig(None) and len(self.written) == 1:
            (self.output,) = self.written
            self.dtype = dtypes[self.output]
        else:
            hint = "Make it return one array, or else write to just one of its arguments."
            self._refuse("has no single array as its result", hint)
        if not split:
            self._results(margins, storages, None)

    def is_current(self) -> bool:
        """Return whether the globals, cells and helpers are still as the analysis found them."""
        try:
            return all(_summary(resolve(place)) == was for place, was in self._assumed.items())
        except (NameError, AttributeError):
            return False

    def halo(self, axis: int) -> Halo:
        margins, storages = self._follow(axis)
        depth = max(
            max(margins.margin(result)) for result in self._results(margins, storages, axis)
        )
        return Halo(int(depth), math.ceil(margins.operators.least_extent))

    def _extents(self, axis: int | None) -> tuple[Fact, ...]:
        return tuple(
            Fact(0, 0, n=1) if n == axis else Fact(1 if n in self._split else size, size)
            for n, size in enumerate(self._shape)
        )

    def _follow(self, axis: int | None) -> tuple[Margins, list[set[Storage]]]:
        """Return the margins along an axis, and the arrays in each argument and capture."""
        facts = [
            list(_array_facts(self._extents(axis)) if n in self._cut else _facts(sig, value))
            for n, (sig, value) in enumerate(zip(self._sigs, self._values, strict=True))
        ]
        margins = Margins(self._function, [fact for group in facts for fact in group], axis)
        return margins, [{fact.storage for fact in group if fact.storage} for group in facts]

    def _results(
        self, margins: Margins, storages: Sequence[set[Storage]], axis: int | None
    ) -> set[Storage]:
        if self.output is not None:
            return storages[self.output]
        results = set()
        for _, address, *layout in margins.returned:
            storage, shape = address.storage, tuple(layout[: len(layout) // 2])
            is_plain = storage and storage.axis == axis and address.needs == Validity()
            if not storage or not is_plain or shape != self._extents(axis):
                hint = "Return a whole array of the same shape as the arguments."
                self._refuse("may return an array of another shape, or a part of one", hint)
            results.add(storage)
        if not results:
            self._refuse("never returns", "Call it on one NumPy array to see why.")
        return results

    def _refuse(self, what: str, hint: str) -> NoReturn:
        loc = Location(self._code.co_filename, self._code.co_firstlineno)
        raise CompileError(f"'{self._code.co_name}' {what}, so it cannot run by chunks", loc, hint)


def _summary(value: object) -> object:
    """Return all that the analysis may have used of a value."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape
    if isinstance(value, tuple):
        return type(value), *map(_summary, value)
    if isinstance(value, np.integer | np.bool):
        return type(value), value.item()
    return type(value) if isinstance(value, float | complex | np.inexact) else ConstantSig(value)


def _array_facts(shape: tuple[Fact, ...]) -> Iterator[Fact]:
    yield from (Fact(), Fact(storage=Storage(shape)), *shape, *[Fact()] * len(shape))


def _facts(sig: Sig, value: Any) -> Iterator[Fact]:
    match sig:
        case ArraySig():
            yield from _array_facts(tuple(map(exactly, value.shape)))
        case LongTupleSig(_, length):
            yield Fact(storage=Storage((exactly(length),)))
        case TupleSig():
            for item, part in zip(sig.parts, sig.parts_of(value), strict=True):
                yield from _facts(item, part)
        case ScalarSig(dtype) if dtype.kind in "biu":
            yield exactly(int(value))
        case _:
            yield from [Fact()] * len(sig.slots)
