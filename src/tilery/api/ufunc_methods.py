"""Runs the usual forms of `reduce`, `at`, `where=` and their like as one kernel each."""

from __future__ import annotations

from math import prod
from types import NoneType
from typing import Any

import numpy as np

from tilery.abi.models.scalars import PYTHON_SCALARS
from tilery.api import ufunc_kernels
from tilery.api.ufunc_arguments import (
    REDUCTIONS,
)
from tilery.api.ufunc_kernels import Loop
from tilery.api.ufunc_loops import UfuncLoops, is_exotic
from tilery.types import Number, Signature


class UfuncMethods(UfuncLoops):
    """Each method returns `NotImplemented` for a form that NumPy must deal with."""

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        raise NotImplementedError

    def _as_one_kernel(self, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Return the result of a method's usual form, or `NotImplemented` for any other."""
        if method == "__call__" and keywords.keys() == {"out", "where"}:
            return self._masked(self._operands(inputs), keywords["out"], keywords["where"])
        if method == "__call__" or not _is_numeric(array := inputs[0]):
            return NotImplemented
        if method == "at":
            return self._scattered(array, inputs[1], self._operands(inputs[2:]))
        if method == "outer" and not keywords and _is_numeric(inputs[1]) and self.nin == 2:
            return self(array[(..., *[None] * inputs[1].ndim)], inputs[1])
        usual = {
            "axis",
            "dtype",
            *(("keepdims", "initial", "out", "where") if method == "reduce" else ()),
        }
        if method in REDUCTIONS and self.nin == 2 and keywords.keys() <= usual:
            return self._reduced(method, inputs, keywords)
        return NotImplemented

    def _masked(self, operands: tuple[Any, ...], out: Any, where: Any) -> Any:
        if not (_is_numeric(where) and (loop := self._plain_loop(operands, out))):
            return NotImplemented
        return self._run(self._kernel(ufunc_kernels.apply_where), loop, operands, out, where)

    def _reduced(self, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        array, outputs = inputs[0], keywords.get("out", (None,))
        axes = self._reduced_axes(method, array, keywords.get("axis", 0))
        out: Any = outputs[0] if type(outputs) is tuple and len(outputs) == 1 else False
        is_usual = out is None or (_is_numeric(out) and out.flags.writeable)
        if not (axes and is_usual and array.size and all(map(_is_vector_of_indices, inputs[1:]))):
            return NotImplemented
        if not (found := self._reducing_loop(method, inputs, keywords, out)):
            return NotImplemented
        loop, item, total = found
        rows = _as_rows(array, axes).astype(item, copy=False)
        if method != "reduce":
            result = self._run(
                self._kernel(getattr(ufunc_kernels, method)), loop, rows, *inputs[1:]
            )
            return result if result is NotImplemented else np.moveaxis(result, 0, axes[0])
        kept = tuple(1 if n in axes else size for n, size in enumerate(array.shape))
        shape = kept if keywords.get("keepdims") else rows.shape[1:]
        if out is not None and (out.shape, out.dtype) != (shape, total):
            return NotImplemented
        if "where" in keywords:
            result = self._reduced_where(loop, rows, total, array, axes, keywords)
        else:
            initial = keywords.get("initial", None if self._reduces_in_order else self.identity)
            if type(initial) not in (NoneType, int, float):
                return NotImplemented
            result = self._run(self._kernel(ufunc_kernels.reduce), loop, rows, initial)
        if result is NotImplemented:
            return result
        if out is None:
            return result if result.shape == shape else result.reshape(shape)
        out[...] = result.reshape(shape)
        return out

    def _reduced_axes(self, method: str, array: Any, axis: Any) -> tuple[int, ...]:
        """Return the axes in rising order, or none if NumPy must deal with them."""
        given = tuple(range(array.ndim)) if axis is None else axis
        given = given if type(given) is tuple else (given,)
        if not all(type(n) is int and -array.ndim <= n < array.ndim for n in given):
            return ()
        axes = tuple(sorted({n % array.ndim for n in given}))
        # NumPy takes several axes in the order of memory.
        has_order = self._reduces_in_order or array.flags.c_contiguous
        may_merge = method == "reduce" and self._traits.is_reorderable and has_order
        return axes if len(axes) == len(given) and (len(axes) == 1 or may_merge) else ()

    def _reducing_loop(
        self, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any], out: Any
    ) -> tuple[Loop, np.dtype[Any], np.dtype[Any]] | None:
        """Return a loop, and the dtypes of the items and of the totals, if a kernel can reduce."""
        item, dtype = inputs[0].dtype, keywords.get("dtype")
        if self._reduces_in_order and dtype is None:
            total = self._total_dtype(item)
            if total != item and (out is None or not np.can_cast(item, out.dtype)):
                loop = self._plain_loop((np.empty(0, item),) * 2, None)
                # The items keep their type: as bools, say, they would compare otherwise.
                if loop and not (self._declared and np.can_cast(item, total)):
                    return loop, item, total
        dtypes = self._numpy_ufunc(method, inputs, keywords).resolve_dtypes(
            (None if out is None else out.dtype, item, None),
            signature=(None if dtype is None else np.dtype(dtype), None, None),
            casting="unsafe",
            reduction=True,
        )
        if len(set(dtypes)) > 1:
            return None
        number = Number(dtypes[0])
        return self._loop(Signature(number, (number, number))), dtypes[0], dtypes[0]

    def _reduced_where(
        self,
        loop: Loop,
        rows: Any,
        dtype: np.dtype[Any],
        array: Any,
        axes: tuple[int, ...],
        keywords: dict[str, Any],
    ) -> Any:
        where, initial = keywords["where"], keywords.get("initial", self.identity)
        if not (_is_numeric(where) and where.dtype == bool and type(initial) in (int, float)):
            return NotImplemented
        mask, totals = (
            _as_rows(np.broadcast_to(where, array.shape), axes),
            np.empty(rows.shape[1:], dtype),
        )
        totals[...] = initial
        declined = self._run(self._kernel(ufunc_kernels.reduce_where), loop, rows, mask, totals)
        return totals[()] if declined is None else declined

    def _scattered(self, array: Any, indices: Any, others: tuple[Any, ...]) -> Any:
        is_usual = array.ndim == 1 and array.flags.writeable and _is_vector_of_indices(indices)
        others = tuple(np.asarray(x) if type(x) in PYTHON_SCALARS else x for x in others)
        fits = (_is_numeric(x) and x.shape in ((), np.shape(indices)) for x in others)
        if not (is_usual and all(fits) and (loop := self._plain_loop((array, *others), None))):
            return NotImplemented
        return self._run(self._kernel(ufunc_kernels.at), loop, array, indices, others)


def _as_rows(array: Any, axes: tuple[int, ...]) -> Any:
    """Return an array with some axes made into one, which is the first."""
    others = [n for n in range(array.ndim) if n not in axes]
    moved = array.transpose(*axes, *others)
    return moved.reshape(prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])


def _is_numeric(value: Any) -> bool:
    return type(value) is np.ndarray and not is_exotic(value.dtype)


def _is_vector_of_indices(value: Any) -> bool:
    return type(value) is np.ndarray and value.ndim == 1 and value.dtype == np.intp
