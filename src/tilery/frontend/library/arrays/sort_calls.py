"""Sorts one vector by a call of NumPy's own C function.

Where no call can be made, as on a GPU or under a NumPy that lacks the function, Shell's sort does.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.abi.sort_functions import SortFunction, sort_addresses, sort_symbol
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.translation import LapackCalls
from tilery.frontend.core.values import Static, Value, constant
from tilery.frontend.library.arrays.definitions import native
from tilery.frontend.library.arrays.intrinsics import is_complex, is_inexact, peek, poke
from tilery.frontend.objects.array import Array
from tilery.ir import build
from tilery.ir.expressions import Const, Var
from tilery.ir.intrinsics import Intrinsic
from tilery.ir.statements import NO_EFFECTS, Call
from tilery.ir.types import FLOAT64, INDEX, INT32

_WORK_PER_ELEMENT = 30.0
_INT16, _INFINITE_HALF = np.dtype(np.int16), 0x7C00


def _real_precedes(x: Any, y: Any) -> Any:
    return (x < y) | ((y != y) & (x == x)) if is_inexact(x) else x < y


def _nans(z: Any) -> Any:
    return np.uint8(2 * np.isnan(z.real) + np.isnan(z.imag))


def precedes(x: Any, y: Any) -> Any:
    """Return whether `x` comes before `y` in NumPy's order, in which NaN comes last."""
    if not is_complex(x):
        return _real_precedes(x, y)
    by_imag = ~_real_precedes(y.real, x.real) & _real_precedes(x.imag, y.imag)
    by_value = _real_precedes(x.real, y.real) | by_imag
    return (_nans(x) < _nans(y)) | (_nans(x) == _nans(y)) & by_value


def is_dense(vector: Any) -> Any:
    """Return whether it is known at compile time that C can read the vector."""


def quicksort(vector: Any) -> None:
    """Sort a dense vector that the library has allocated."""


def stable_sort(vector: Any) -> None:
    """Do likewise, and keep the order of ties. It is quick for narrow or nearly sorted numbers."""


def stable_argsort(values: Any, places: Any) -> None:
    """Sort rising indices by their values. If those are narrow, it takes all the indices."""


@native(is_dense)
def _is_dense(b: Builder, vector: Array) -> Value:
    return constant(_has_c_layout(vector))


def _has_c_layout(vector: Array) -> bool:
    is_single = vector.shape == (Const(1),)
    return vector.dtype.isnative and (
        is_single or vector.strides == (Const(vector.dtype.itemsize),)
    )


@native(quicksort)
def _quicksort(b: Builder, vector: Array) -> None:
    if vector.dtype == np.float16 and _may_call(b, sort_symbol(SortFunction.QUICKSORT, _INT16)):
        call(b, Static(_sort_halves), vector)
    else:
        _emit_sort(b, SortFunction.QUICKSORT, vector)


def _sort_halves(vector: Any) -> None:
    """Sort `float16` as integers. With AVX-512, NumPy's quicksort may misplace negative ones."""
    words = vector.view(np.int16)

    def flip() -> None:
        for i in range(len(words)):
            word = peek(words, i)
            poke(words, i, word ^ 0x7FFF if word < 0 else word)

    for i in range(len(words)):
        size = peek(words, i) & 0x7FFF
        poke(words, i, size if size > _INFINITE_HALF else peek(words, i))  # A NaN loses its sign.
    flip()
    quicksort(words)
    flip()


@native(stable_sort)
def _stable_sort(b: Builder, vector: Array) -> None:
    _emit_sort(b, SortFunction.STABLE_SORT, vector)


@native(stable_argsort)
def _stable_argsort(b: Builder, values: Array, places: Array) -> None:
    _emit_sort(b, SortFunction.STABLE_ARGSORT, values, places)


def _may_call(b: Builder, name: str) -> bool:
    may_be_on_device = b.translation.has_device and b.loop_depth > 0
    has_calls = b.translation.lapack_calls is not LapackCalls.NOWHERE
    return has_calls and not may_be_on_device and name in sort_addresses()


def _emit_sort(b: Builder, function: SortFunction, *vectors: Array) -> None:
    """Emit a call that sorts the last of the vectors."""
    name, sorted_ = sort_symbol(function, vectors[0].dtype), vectors[-1]
    if not (_may_call(b, name) and all(map(_has_c_layout, vectors))):
        call(b, Static(_shell_sort if len(vectors) == 1 else _shell_argsort), *vectors)
        return
    named = Const(int(function)), Const(ord(vectors[0].dtype.char))
    args = *named, *(vector.address for vector in vectors), sorted_.size
    params = tuple(f"argument{n}" for n in range(len(args)))
    work = build.mul(build.cast(Var(params[-1], type=INDEX), FLOAT64), _WORK_PER_ELEMENT)
    status = b.fresh("status", INT32)
    b.emit(
        Call(
            (status,),
            Intrinsic.SORT,
            (*args, expr_builders.ZERO),  # Only sorts of other dtypes need an array object.
            tuple(vector.section(0, written=vector is sorted_) for vector in vectors),
            NO_EFFECTS._replace(params=params, work=work),
            foreign=True,
        )
    )
    if function is not SortFunction.QUICKSORT:
        b.check(build.eq(status, 0), MemoryError, "there is not enough memory to sort")


def _shell_argsort(values: Any, places: Any) -> None:
    def is_before(i: Any, j: Any) -> Any:
        x, y = peek(values, i), peek(values, j)
        return precedes(x, y) | (~precedes(y, x) & (i < j))

    gap = np.intp(len(places))
    while gap > 1:
        gap = gap // 3 + 1
        for i in range(gap, len(places)):
            place, j = peek(places, i), np.intp(i)
            while j >= gap and is_before(place, peek(places, j - gap)):
                poke(places, j, peek(places, j - gap))
                j -= gap
            poke(places, j, place)


def _shell_sort(vector: Any) -> None:
    values, places = vector.copy(), np.arange(len(vector))
    _shell_argsort(values, places)
    for i in range(len(vector)):
        poke(vector, i, peek(values, peek(places, i)))
