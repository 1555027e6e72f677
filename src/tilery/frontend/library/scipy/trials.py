"""Finds the types of a call's result by searching for small arguments that SciPy accepts.

Many of its functions want more than types: a matrix that is positive definite, sizes that conform,
a frequency below another. The first trials make all sizes equal, and each square matrix regular.
Later ones choose at random, the same way each time. No index is ever out of range, since LAPACK
and the sparse routines trust theirs.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Hashable, Iterator
from itertools import count
from random import Random
from typing import Any

import numpy as np

from tilery.abi import delegation
from tilery.abi.models.held import Group, group_of, parts_of
from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Record, Scalar, Static, Tuple, Value, alternatives
from tilery.frontend.library.arrays.conversion import is_sequence, sample_item
from tilery.frontend.library.arrays.delegation import MAX_FORMS, Example
from tilery.frontend.library.scalars.inner_loops import OUTSIDE
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.held import Held
from tilery.ir.expressions import Const, Expr

_SIZES = (3, 4, 2, 5, 6, 9, 33)
_FLOATS = (0.1, 0.3, 0.7, 2.0, 5.0, 30.0, 1000.0)
_SECTIONS = [[1, 0, 0, 1, 0, 0]] * 2  # No search would find a filter in this form.
_SMALL = 64  # A larger constant may be a size, so it is kept only if nothing else works.
_MAX_ELEMENTS = 1 << 18
_ENOUGH = 12  # After so many results, or after the trials below, no further types are looked for.
# From these trials on, the sizes differ; large constants are kept; and a size may be 0 or 1.
_MIXED, _LITERAL, _DEGENERATE, _LAST = len(_SIZES), 32, 160, 320


def examples_of(
    b: Builder, name: str, function: Callable[..., object], arguments: Tuple, names: tuple[str, ...]
) -> list[Example]:
    """Return one result of each type that trials give. Raise CompileError if there is none."""
    found: dict[Hashable, Example] = {}
    failures: list[Exception] = []
    has_flags = any(_is_flag(x) for x in arguments.items)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for number in range(_LAST):
            if found and (number >= _LITERAL or number - len(failures) >= _ENOUGH):
                break
            given = _Trial(b, name, number, arguments).sample(arguments)
            leaves: list[Any] = []
            before = _contents(given)
            try:
                result = delegation.apply(function, given, names)
            except Exception as error:
                failures.append(error)
                continue
            if _contents(given) != before:
                b.refuse(f"{name}() cannot be compiled where it changes an argument", OUTSIDE)
            found.setdefault(delegation.take_apart(result, given, leaves), Example(result, given))
            if not has_flags and any(group_of(x) not in (None, Group.SPARSE) for x in leaves):
                break
    if not found:
        b.refuse(f"{name}() cannot be compiled with these arguments: {failures[0]}", OUTSIDE)
    if len(found) > MAX_FORMS:
        b.refuse(f"the type of the result of {name}() depends on values", OUTSIDE)
    return list(found.values())


def _contents(arguments: tuple[object, ...]) -> list[bytes]:
    return [x.tobytes() for x in arguments if isinstance(x, np.ndarray)]


def _is_flag(value: Value) -> bool:
    return isinstance(value, Scalar) and value.dtype.kind == "b" and value.constant is None


def _sizes_in(value: Value) -> Iterator[int]:
    """Yield the numbers that a size may have to equal."""
    match value:
        case Scalar() if value.is_integral and value.constant is not None:
            yield from (int(value.constant), int(value.constant) + 1)
        case Array():
            yield from (int(n.value) for n in value.shape if isinstance(n, Const))
        case Held(sig):
            yield from (n for part in parts_of(sig.specimen()) for n in np.shape(part))
        case Record(items):
            yield len(items)
            yield from (n for item in items for n in _sizes_in(item))


class _Trial:
    """Makes one set of arguments."""

    def __init__(self, b: Builder, name: str, number: int, arguments: Tuple) -> None:
        self._b, self._name, self._number = b, name, number
        self._random, self._floats, self._flags = Random(number), count(1), count()
        self._largest = _MAX_ELEMENTS if number >= _LITERAL and number % 2 else _SMALL
        known = (n for n in _sizes_in(arguments) if 2 <= n <= self._largest)
        self._sizes = [*_SIZES, *sorted(set(known)), *((0, 1) * 2 if number >= _DEGENERATE else ())]
        self._usual = _SIZES[number] if number < _MIXED else self._random.choice(self._sizes)
        self._has_sections = False
        self._chosen: dict[Expr, int] = {}  # One expression has one value, wherever it stands.

    def sample(self, value: Value) -> Any:
        match value := convert.plain(value):
            case Scalar():
                return value.cls(self._scalar(value))
            case Array() if value.rank == 2 and "sos" in self._name and not self._has_sections:
                self._has_sections = True
                return np.array(_SECTIONS, value.dtype)
            case Array():
                shape = [self._size(n) for n in value.shape]
                ordered = self._elements(shape, value.dtype).transpose(value.order).copy()
                array = ordered.transpose(np.argsort(value.order).astype(int))
                array.flags.writeable = value.writeable
                return array
            case Held():
                return self._held(value)
            case Tuple(items) if value.cls is slice:
                return slice(*(self._bound(x, n) for n, x in enumerate(items)))
            case Tuple(items):
                samples = map(self.sample, items)
                return list(samples) if value.cls is list else tuple.__new__(value.of, samples)
            case Static(known) if known in (None, ...) or isinstance(known, str | np.dtype):
                return known
            case Static(type() as known) if known.__module__ in ("builtins", "numpy"):
                return known
            case _ if value.cls is range:
                return range(self._size())
            case _ if is_sequence(value):
                return self._list(value)
        self._b.refuse(f"{self._name}() of a {value.describe()} cannot be compiled", OUTSIDE)

    def _size(self, expr: Expr | None = None) -> int:
        if isinstance(expr, Const) and abs(expr.value) <= self._largest:
            return int(expr.value)
        is_usual = self._number < _MIXED or self._random.random() < 0.5
        size = self._usual if is_usual else self._random.choice(self._sizes)
        return size if expr is None else self._chosen.setdefault(self._b.definition(expr), size)

    def _scalar(self, number: Scalar) -> Any:
        if number.dtype.kind == "b" and number.constant is None:
            return self._number >> next(self._flags) & 1
        if number.dtype.kind in "iu":
            return min(self._size(number.expr), np.iinfo(number.dtype).max)
        if number.constant is not None:
            return number.constant
        # At first floats rise in turn, since a pair may be the ends of a range.
        rising = 1 - 0.5 ** next(self._floats)
        return rising if self._number < _MIXED else self._random.choice(_FLOATS)

    def _bound(self, bound: Value, position: int) -> Any:
        is_known = not isinstance(bound, Scalar) or bound.constant is not None
        return self.sample(bound) if is_known else (0, 2, 1)[position]

    def _list(self, sequence: Value) -> list[Any]:
        item = sample_item(self._b, sequence)
        cases, length = alternatives(item) if item else [], min(self._size(), _SMALL)
        if len(cases) == 1 and isinstance(cases[0], Scalar):
            return list(map(cases[0].cls, self._elements([length], cases[0].dtype)))
        return [self.sample(cases[n % len(cases)]) for n in range(length if cases else 0)]

    def _elements(self, shape: list[int], dtype: np.dtype[Any]) -> Any:
        """Return an array. A vector of integers holds indices into itself."""
        if (size := int(np.prod(shape, dtype=float))) > _MAX_ELEMENTS:
            return self._elements([min(n, 2) for n in shape], dtype)
        style = self._random.randrange(4) if self._number else 0
        draws = np.array([self._random.random() for _ in range(min(size, _SMALL**2))])
        values = np.resize(draws, shape)
        if dtype.kind in "biu":
            last = shape[-1] if shape else 1
            values = values * last if style == 1 else np.resize(np.arange(last), shape)
        elif style == 1:
            values = 2 * values - 1
        elif style == 2 and self._number >= _MIXED:
            values = np.ones(shape) / (size if self._random.random() < 0.5 and size else 1)
        elif len(shape) == 1:
            values = np.arange(1, size + 1) / (size + 1)
        if style != 1 and dtype.kind != "b" and len(shape) > 1 and shape[-1] == shape[-2]:
            values = values + np.swapaxes(values, -1, -2) + 2 * shape[-1] ** 2 * np.eye(shape[-1])
        return np.asarray(values).astype(dtype)

    def _held(self, value: Held) -> Any:
        """Return an object like this one. One whose size is arbitrary is made anew."""
        group, traits, cls = value.sig.group, value.sig.traits, value.cls
        rows = max(min(self._size(), _SMALL), 1)
        if group is Group.TREE:
            return cls(self._elements([_SIZES[-1], rows], np.dtype(float)))
        if group not in (Group.SPARSE, Group.MATRIX, Group.FACTORS, Group.SOLVER):
            if (specimen := value.sig.specimen()) is None:
                self._b.refuse(f"the {cls.__name__} that this is for no longer exists", OUTSIDE)
            return specimen
        # The format of a result may depend on how full a matrix is.
        regular = (np.eye(rows) * rows + self._random.randrange(2)).astype(traits[0])
        if cls.__name__.endswith("_array") and traits[1] == 2 and self._number % 2:
            at = np.nonzero(regular)  # Such an array keeps these wide indices.
            return cls(sys.modules["scipy.sparse"].coo_array((regular[at], at)))
        if group in (Group.SPARSE, Group.MATRIX):
            return cls(regular if traits[1] == 2 else np.resize(regular, (rows,) * traits[1]))
        sparse = sys.modules["scipy.sparse"]
        factors = sparse.linalg.splu(sparse.csc_array(regular))
        return factors if group is Group.FACTORS else factors.solve
