"""`vectorize` and `guvectorize`: functions of elements or of rows, broadcast as NumPy's are."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from tilery import declared
from tilery.kernel import Kernel, on_this_host
from tilery.keywords import decorate
from tilery.options import Options
from tilery.pickling import Picklable
from tilery.values import ARRAY_CLASSES, NUMPY_SCALARS, PYTHON_SCALARS

Array = np.ndarray[Any, Any]
DType = np.dtype[Any]

_GROUP = r"\((?:\w+(?:,\w+)*,?)?\)"
_LAYOUT = re.compile(rf"({_GROUP}(?:,{_GROUP})*)(?:->({_GROUP}(?:,{_GROUP})*))?")


def vectorize(first: object = None, /, **options: Any) -> Any:
    """Make a function of numbers apply to each element of arrays. Signatures are optional."""
    return decorate(Elementwise, first, _keywords(options))


def guvectorize(*args: Any, **options: Any) -> Any:
    """`guvectorize([signatures,] layout)`, as in `"(n),()->(n)"`. The function fills its last
    parameters. Without signatures, the caller passes those too.
    """
    *signatures, layout = args or [None]
    if len(signatures) > 1 or not isinstance(layout, str):
        raise TypeError("guvectorize takes optional signatures, and a layout such as '(n),()->(n)'")
    return decorate(
        partial(Blockwise, layout=layout), next(iter(signatures), None), _keywords(options)
    )


def _keywords(options: dict[str, Any]) -> dict[str, Any]:
    """As with NumPy's ufuncs, division by zero does not raise."""
    if (target := options.pop("target", "cpu")) not in ("cpu", "parallel"):
        raise ValueError(f"target must be 'cpu' or 'parallel', not {target!r}")
    return {"error_model": "numpy", **options}


def _at(operands: Any, i: int) -> Any:
    if len(operands) == 0:
        return ()
    first = operands[0]
    return (first[i] if isinstance(first, np.ndarray) else first, *_at(operands[1:], i))


def _apply(function: Any, operands: Any) -> Any:
    return function(*operands)


def _each_block(function: Any, count: int, operands: Any) -> None:
    for i in range(count):
        function(*_at(operands, i))


class _Ufunc(Picklable):
    def __init__(self, function: FunctionType, options: Options, loop: Any, cache: bool) -> None:
        super().__init__(function, options)
        self._cache = cache
        self._loop = Kernel(loop, replace(options, signatures=()), cache=cache)

    def _expect(self, args: Sequence[object], *counts: int) -> None:
        if len(args) not in counts:
            wanted = " or ".join(map(str, sorted(set(counts))))
            raise TypeError(f"{self.py_func.__name__}() takes {wanted} arguments, not {len(args)}")


class Elementwise(_Ufunc):
    """The frontend makes its loops, so it can be called from compiled code too."""

    is_elementwise = True

    def __init__(self, function: FunctionType, options: Options, *, cache: bool) -> None:
        super().__init__(function, options, _apply, cache)

    def decorator(self) -> Callable[[FunctionType], Picklable]:
        return partial(on_this_host, Elementwise, self.options, self._cache)

    def __call__(self, *args: Any, out: Array | None = None) -> Any:
        count = self.py_func.__code__.co_argcount
        self._expect(args, count, count + (out is None))
        out = args[count] if len(args) > count else out
        result = self._loop(self, tuple(map(_operand, args[:count])))
        if out is None:
            return result
        np.copyto(out, result)
        return out


class Blockwise(_Ufunc):
    def __init__(
        self, function: FunctionType, options: Options, *, cache: bool, layout: str
    ) -> None:
        super().__init__(function, options, _each_block, cache)
        self._layout = layout
        if not (match := _LAYOUT.fullmatch("".join(layout.split()))):
            raise ValueError(f"{layout!r} is not a layout such as '(n,m),(m)->(n)'")
        self._inputs, self._outputs = (
            [re.findall(r"\w+", group) for group in re.findall(_GROUP, side or "")]
            for side in match.groups()
        )
        counts = {function.__code__.co_argcount, *(len(s.params) for s in options.signatures)}
        if counts != {len(self._inputs) + len(self._outputs)}:
            raise TypeError(f"{layout!r} does not have a group for each parameter of the function")

    def decorator(self) -> Callable[[FunctionType], Picklable]:
        make = partial(Blockwise, layout=self._layout)
        return partial(on_this_host, make, self.options, self._cache)

    def __call__(self, *args: Any, out: Array | tuple[Array, ...] | None = None) -> Any:
        args += () if out is None else out if isinstance(out, tuple) else (out,)
        cores, count = self._inputs + self._outputs, len(self._inputs)
        self._expect(args, len(cores), count if self.options.signatures else len(cores))
        operands = [_operand(arg) for arg in args]
        signature = self._signature(operands[:count])
        dtypes = [_dtype(p) for p in signature.params] if signature else [None] * len(cores)
        arrays = [np.asarray(x, dtype) for x, dtype in zip(operands[:count], dtypes, strict=False)]
        outputs = operands[count:]
        outer, sizes = self._broadcast(arrays + outputs, cores)
        shapes = [(*outer, *(sizes[name] for name in core)) for core in cores]
        for output, shape in zip(outputs, shapes[count:], strict=False):
            if not isinstance(output, np.ndarray) or output.shape != shape:
                raise ValueError(f"an output of {self.py_func.__name__}() must have shape {shape}")
        outputs = outputs or list(map(np.empty, shapes[count:], dtypes[count:]))
        for n, array in enumerate(arrays):
            is_overwritten = any(np.may_share_memory(array, output) for output in outputs)
            source = array.copy() if is_overwritten else array
            arrays[n] = source if source.shape == shapes[n] else np.broadcast_to(source, shapes[n])
        arrays += map(np.asarray, outputs, dtypes[count:])

        # A result without axes is passed as an array of one element, and so is an input if asked.
        rows = []
        for n, (array, core) in enumerate(zip(arrays, cores, strict=True)):
            is_boxed = n >= count or (signature and isinstance(signature.params[n], declared.Array))
            shape = shapes[n][len(outer) :] if core or not is_boxed else (1,)
            rows.append(array.reshape(math.prod(outer), *shape))
        self._loop(self, math.prod(outer), tuple(rows))
        for output, row in zip(outputs, rows[count:], strict=True):
            if not np.may_share_memory(output, row):  # converting or reshaping made a copy
                np.copyto(output, row.reshape(output.shape))
        results = tuple(map(_unwrapped, outputs))
        return results[0] if len(results) == 1 else results or None

    def _signature(self, operands: Sequence[Any]) -> declared.Signature | None:
        """The first to which the operands can be cast safely, as NumPy chooses a ufunc's loop."""
        for signature in self.options.signatures:
            pairs = zip(operands, map(_dtype, signature.params), strict=False)
            if all(np.result_type(operand, dtype) == dtype for operand, dtype in pairs):
                return signature
        if self.options.signatures:
            given = ", ".join(str(np.asarray(operand).dtype) for operand in operands)
            known = ", ".join(map(str, self.options.signatures))
            raise TypeError(f"{self.py_func.__name__}({given}) matches none of {known}")
        return None

    def _broadcast(
        self, arrays: Sequence[Any], cores: Sequence[Sequence[str]]
    ) -> tuple[tuple[int, ...], dict[str, int]]:
        """The shape that the function is repeated over, and the size of each named axis."""
        sizes = {name: int(name) for core in cores for name in core if name.isdecimal()}
        outers = []
        for n, (shape, core) in enumerate(zip(map(np.shape, arrays), cores, strict=False)):
            split = len(shape) - len(core)
            pairs = zip(core, shape[split:], strict=True)
            if split < 0 or any(sizes.setdefault(name, size) != size for name, size in pairs):
                raise ValueError(
                    f"argument {n} has shape {shape}, which does not fit {self._layout}"
                )
            outers.append(shape[:split])
        if unknown := sorted({name for core in cores for name in core} - sizes.keys()):
            raise ValueError(f"no argument gives the size of {unknown[0]} in {self._layout}")
        return np.broadcast_shapes(*outers), sizes


def _dtype(type_: declared.Declared) -> DType:
    number = type_.item if isinstance(type_, declared.Array) else type_
    if not isinstance(number, declared.Number):
        raise TypeError(f"a ufunc takes numbers and arrays, not {type_}")
    return number.dtype


def _operand(value: Any) -> Any:
    """Python's numbers stay as they are, since they give way to an array's dtype."""
    operand = np.asarray(value) if isinstance(value, np.generic | list | tuple | range) else value
    if type(operand) not in (*PYTHON_SCALARS, *ARRAY_CLASSES):
        raise TypeError(f"cannot read a {type(value).__name__} as a plain array; use np.asarray")
    if isinstance(operand, np.ndarray) and operand.dtype.type not in NUMPY_SCALARS:
        raise TypeError(f"cannot compute with an array of {operand.dtype}; convert it with astype")
    return operand


def _unwrapped(array: Array) -> Any:
    return array if array.ndim else array[()]
