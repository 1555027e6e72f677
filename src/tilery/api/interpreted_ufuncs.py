"""Applies a `vectorize` or `guvectorize` function in the interpreter, one element at a time.

`frontend/interpreter/vectorized.py` makes the same loops in compiled code.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilery import types
from tilery.api import numpy_errors
from tilery.api.interpreted import with_signatures
from tilery.types import CoreDimensions


def apply_in_python(ufunc: Any, *operands: Any, out: Any = None) -> Any:
    """Return what the ufunc gives for these operands, or raise what its function raises."""
    __tracebackhide__ = True
    given = (*operands, *(out if isinstance(out, tuple) else [out]))
    inputs, outputs = given[: ufunc.nin], [x for x in given[ufunc.nin :] if x is not None]
    results = (_elements if ufunc.layout.is_elementwise else _blocks)(ufunc, inputs, outputs)
    for output, result in zip(outputs, results, strict=False):
        np.copyto(output, result)
    returned = outputs or [result if result.ndim else result[()] for result in results]
    return returned[0] if len(returned) == 1 else tuple(returned) or None


def _elements(ufunc: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
    __tracebackhide__ = True
    arrays = [x for x in inputs if isinstance(x, np.ndarray)]
    with np.errstate(all="ignore"):  # Compiled code finds the dtype, for all paths.
        samples = [np.empty(0, x.dtype) if isinstance(x, np.ndarray) else x for x in inputs]
        dtype = ufunc(*samples).dtype
    flags: Any = ["zerosize_ok"]
    operands = [*arrays, *outputs, np.zeros(()), None]
    dtypes = [dtype if x is None else None for x in operands]
    result = np.nditer(operands, flags, op_dtypes=dtypes).operands[-1]
    views = [np.broadcast_to(x, result.shape) if isinstance(x, np.ndarray) else x for x in inputs]
    body = numpy_errors.under(ufunc.options, ufunc.py_func)
    function = with_signatures(body, ufunc.options.signatures, ["ufunc"])
    for at in np.ndindex(result.shape):
        numbers = [x[at] if isinstance(x, np.ndarray) else x for x in views]
        result[at] = np.asarray(function(*numbers)).astype(dtype)
    return [result]


def _blocks(ufunc: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
    __tracebackhide__ = True
    layout, count = ufunc.layout, len(inputs)
    expected = _first_safe(ufunc, inputs)
    given = [np.asarray(x) for x in (*inputs, *outputs)]
    dtypes = [_dtype(type_) for type_ in expected] or [x.dtype.newbyteorder("=") for x in given]
    outer, sizes = _broadcast(layout, given)
    shapes = [(*outer, *map(sizes.__getitem__, core)) for core in layout.cores]
    arrays = [
        x.astype(dtype, copy=n < count and any(np.may_share_memory(x, y) for y in outputs))
        for n, (x, dtype) in enumerate(zip(given, dtypes, strict=False))
    ]
    arrays += [np.empty(shapes[n], dtypes[n]) for n in range(len(arrays), len(shapes))]

    def block(n: int, at: tuple[int, ...]) -> Any:
        array, core = arrays[n], layout.cores[n]
        own = array.shape[: array.ndim - len(core)]
        first = (i * (size > 1) for i, size in zip(at[len(at) - len(own) :], own, strict=True))
        view = array[(*first, ...)]
        # An output without axes is passed as an array of one element, and so is an input if asked.
        is_boxed = n >= count or (expected and isinstance(expected[n], types.Array))
        return view if core else view[None] if is_boxed else view[()]

    function = numpy_errors.under(ufunc.options, ufunc.py_func)
    for at in np.ndindex(outer):
        function(*(block(n, at) for n in range(len(arrays))))
    return arrays[count:]


def _first_safe(ufunc: Any, inputs: Sequence[Any]) -> Sequence[types.Declared]:
    """Return the parameters of the first signature that the inputs fit, if there are signatures."""
    for signature in ufunc.options.signatures:
        pairs = zip(inputs, map(_dtype, signature.params), strict=False)
        if all(np.result_type(value, dtype) == dtype for value, dtype in pairs):
            params: Sequence[types.Declared] = signature.params
            return params
    if ufunc.options.signatures:
        raise TypeError(f"the operands match none of the signatures of {ufunc.__name__}()")
    return ()


def _dtype(type_: Any) -> Any:
    return (type_.item if isinstance(type_, types.Array) else type_).dtype


def _broadcast(
    layout: CoreDimensions, arrays: Sequence[Any]
) -> tuple[tuple[int, ...], dict[str, int]]:
    """Return the shape that the function is repeated over, and the size of each named axis."""
    sizes = {name: int(name) for core in layout.cores for name in core if name.isdecimal()}
    outers = []
    for n, (array, core) in enumerate(zip(arrays, layout.cores, strict=False)):
        split = array.ndim - len(core)
        pairs = zip(core, array.shape[split:], strict=False)
        if split < 0 or any(sizes.setdefault(name, size) != size for name, size in pairs):
            raise ValueError(f"argument {n} has shape {array.shape}, which does not fit {layout}")
        outers.append(array.shape[:split])
    return np.broadcast_shapes(*outers), sizes
