"""Applies a `vectorize` or `guvectorize` function in the interpreter, one element at a time.

`frontend/interpreter/vectorized.py` makes the same loops in compiled code.
"""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tilery import types
from tilery.abi.decorated import InnerLayout
from tilery.api import numpy_errors
from tilery.runtime.numpy_ufuncs import loop_dtypes
from tilery.types import CoreDimensions


def apply_in_python(loop: Any, compiled: Callable[..., Any], *operands: Any, out: Any) -> Any:
    """Return what a loop gives for these operands, or raise what its function raises.

    It has at most one signature. `compiled` applies it to a tuple of operands.
    """
    __tracebackhide__ = True
    if isinstance(loop.layout, InnerLayout):
        try:
            return _inner_loop(loop, operands)
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # They have views of NumPy's buffers.
            raise
    given, count = (*operands, *(out if isinstance(out, tuple) else [out])), len(loop.layout.inputs)
    inputs, outputs = given[:count], [x for x in given[count:] if x is not None]
    if loop.layout.is_elementwise:
        results = [_elements(loop, _result_dtype(loop, compiled, inputs), inputs, outputs)]
    else:
        results = _blocks(loop, inputs, outputs)
    for output, result in zip(outputs, results, strict=False):
        np.copyto(output, result)
    returned = outputs or [result if result.ndim else result[()] for result in results]
    return returned[0] if len(returned) == 1 else tuple(returned) or None


def _declared(loop: Any) -> Sequence[np.dtype[Any]]:
    return [dtype for x in loop.options.signatures for dtype in loop_dtypes(x, loop.layout)]


@contextmanager
def as_copies(arrays: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Yield copies of arrays that NumPy only lends, for a function that may keep its arguments."""
    own = tuple(array.copy() for array in arrays)
    for array, copy in zip(arrays, own, strict=True):
        copy.flags.writeable = array.flags.writeable
    originals = [array.tobytes() for array in own]
    try:
        yield own
    finally:
        for array, copy, original in zip(arrays, own, originals, strict=True):
            if copy.tobytes() != original:
                array[...] = copy


def _inner_loop(loop: Any, arrays: Sequence[Any]) -> None:
    __tracebackhide__ = True
    pairs = zip(arrays, loop.layout.cores, strict=True)
    outer = max(array.shape[: array.ndim - len(core)] for array, core in pairs)
    if not loop.layout.is_elementwise:
        with as_copies(arrays) as own:
            _run_blocks(loop, own, outer)
        return
    function, weak = numpy_errors.under(loop.options, loop.py_func), loop.layout.python_inputs
    *inputs, output = arrays
    for at in np.ndindex(outer):
        items = (x[at[: x.ndim]] for x in inputs)
        numbers = [x.item() if n in weak else x for n, x in enumerate(items)]
        output[at] = np.asarray(function(*numbers)).astype(output.dtype)


def _result_dtype(loop: Any, compiled: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    if any(signature.result for signature in loop.options.signatures):
        return _declared(loop)[-1]
    with np.errstate(all="ignore"):  # Compiled code finds the dtype, for all paths.
        samples = (np.empty(0, x.dtype) if isinstance(x, np.ndarray) else x for x in inputs)
        return compiled(tuple(samples)).dtype


def _elements(loop: Any, dtype: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
    __tracebackhide__ = True
    if declared := _declared(loop):
        inputs = [np.asarray(x, own) for x, own in zip(inputs, declared, strict=False)]
    flags: Any = ["zerosize_ok"]
    operands = [*(x for x in inputs if isinstance(x, np.ndarray)), *outputs, np.zeros(()), None]
    dtypes = [dtype if x is None else None for x in operands]
    result = np.nditer(operands, flags, op_dtypes=dtypes).operands[-1]
    views = [np.broadcast_to(x, result.shape) if isinstance(x, np.ndarray) else x for x in inputs]
    function = numpy_errors.under(loop.options, loop.py_func)
    for at in np.ndindex(result.shape):
        numbers = [x[at] if isinstance(x, np.ndarray) else x for x in views]
        result[at] = np.asarray(function(*numbers)).astype(dtype)
    return result


def _blocks(loop: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
    __tracebackhide__ = True
    layout, count = loop.layout, len(inputs)
    given = [np.asarray(x) for x in (*inputs, *outputs)]
    dtypes = _declared(loop) or [x.dtype.newbyteorder("=") for x in given]
    outer, sizes = _broadcast(layout, given)
    shapes = [(*outer, *map(sizes.__getitem__, core)) for core in layout.cores]
    arrays = [
        x.astype(dtype, copy=n < count and any(np.may_share_memory(x, y) for y in outputs))
        for n, (x, dtype) in enumerate(zip(given, dtypes, strict=False))
    ]
    arrays += [np.empty(shapes[n], dtypes[n]) for n in range(len(arrays), len(shapes))]
    _run_blocks(loop, arrays, outer)
    return arrays[count:]


def _run_blocks(loop: Any, arrays: Sequence[Any], outer: tuple[int, ...]) -> None:
    __tracebackhide__ = True
    layout, expected = loop.layout, [x for one in loop.options.signatures for x in one.params]

    def block(n: int, at: tuple[int, ...]) -> Any:
        array, core = arrays[n], layout.cores[n]
        own = array.shape[: array.ndim - len(core)]
        first = (i * (size > 1) for i, size in zip(at[len(at) - len(own) :], own, strict=True))
        view = array[(*first, ...)]
        # An output without axes is passed as an array of one element, and so is an input if asked.
        is_boxed = n >= len(layout.inputs) or (expected and isinstance(expected[n], types.Array))
        return view if core else view[None] if is_boxed else view[()]

    function = numpy_errors.under(loop.options, loop.py_func)
    for at in np.ndindex(outer):
        function(*(block(n, at) for n in range(len(arrays))))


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
