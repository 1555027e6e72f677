"""`vectorize` and `guvectorize`: functions of elements or of rows, broadcast as NumPy's are."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType, NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from tilery.abi.models.arrays import ARRAY_CLASSES
from tilery.abi.models.device_arrays import OnDevice
from tilery.abi.models.scalars import NUMPY_SCALARS, PYTHON_SCALARS
from tilery.api.interpreted import interpreted
from tilery.api.interpreted_ufuncs import apply_in_python
from tilery.api.kernel import Kernel, on_this_host
from tilery.api.keywords import decorate
from tilery.api.pickling import Picklable
from tilery.errors import CompileError
from tilery.location import Location
from tilery.options import Options
from tilery.targets import named_target
from tilery.targets.target import CPU
from tilery.types import CoreDimensions

if TYPE_CHECKING:
    from tilery.tools.report.report import Report

_GROUP = r"\((?:\w+(?:,\w+)*,?)?\)"
_LAYOUT = re.compile(rf"({_GROUP}(?:,{_GROUP})*)(?:->({_GROUP}(?:,{_GROUP})*))?")
_CONVERTED = (np.generic, list, tuple, range)  # Python's numbers stay weak, as in NumPy
_PLAIN = (NoneType, *PYTHON_SCALARS, *ARRAY_CLASSES)


def vectorize(first: object = None, /, *, identity: Any = None, **options: Any) -> Any:
    """Make a function of numbers apply to each element of arrays. Signatures are optional."""
    return decorate(partial(Ufunc, identity=identity), first, _keywords(options))


def guvectorize(*args: Any, **options: Any) -> Any:
    """Make a function apply to each row or block: `guvectorize([signatures,] layout)`.

    A layout looks like `"(n),()->(n)"`. The function fills its last parameters. Without signatures,
    the caller passes those too.
    """
    *signatures, layout = args or [None]
    if len(signatures) > 1 or not isinstance(layout, str):
        raise TypeError("guvectorize takes optional signatures, and a layout such as '(n),()->(n)'")
    make = partial(Ufunc, layout=_layout(layout))
    return decorate(make, next(iter(signatures), None), _keywords(options))


def _keywords(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options of `njit`. As with NumPy's ufuncs, division by zero does not raise."""
    # Threads are on by default, so "parallel" is the CPU.
    target = named_target(options.get("target", CPU.name), "parallel")
    return {"error_model": "numpy", **options, "target": target.name}


def _layout(text: str) -> CoreDimensions:
    if not (match := _LAYOUT.fullmatch("".join(text.split()))):
        raise ValueError(f"{text!r} is not a layout such as '(n,m),(m)->(n)'")
    inputs, outputs = (
        tuple(tuple(re.findall(r"\w+", group)) for group in re.findall(_GROUP, side or ""))
        for side in match.groups()
    )
    return CoreDimensions(inputs, outputs)


def _apply(function: Any, operands: Any, out: Any) -> Any:
    return function(*operands, out=out)


def _reduce(function: Any, rows: Any) -> Any:
    total = np.asarray(rows[0]).astype(function(rows[:0], rows[:0]).dtype)
    for i in range(1, len(rows)):
        function(total, rows[i], out=total)
    return total[()]


def _accumulate(function: Any, rows: Any) -> Any:
    totals = rows.astype(function(rows[:0], rows[:0]).dtype)
    for i in range(1, len(rows)):
        function(totals[i - 1], rows[i], out=totals[i, ...])
    return totals


class _LoopKernel(Kernel):
    """One of the three functions above, whose first argument is the ufunc."""

    def _interpret(self, /, *args: object, **keywords: object) -> Any:
        __tracebackhide__ = True
        function = partial(apply_in_python, args[0])
        return interpreted(self.py_func, self.options)(function, *args[1:])


class Ufunc(Picklable):
    """A vectorised function. The frontend makes its loops, so compiled code can call it too."""

    layout: CoreDimensions

    def __init__(
        self,
        function: FunctionType,
        options: Options,
        *,
        cache: bool,
        layout: CoreDimensions | None = None,
        identity: Any = None,
    ) -> None:
        super().__init__(function, options)
        count = function.__code__.co_argcount
        if layout and {count, *(len(s.params) for s in options.signatures)} != {len(layout.cores)}:
            raise TypeError(f"'{layout}' does not have a group for each parameter of the function")
        self.layout = layout or CoreDimensions(((),) * count, ((),), is_elementwise=True)
        # These have the names that NumPy gives them.
        self.nin, self.nout = len(self.layout.inputs), len(self.layout.outputs)
        self.signature = layout and str(layout)
        self.identity = None if identity == "reorderable" else identity
        self._cache = cache
        loops: tuple[Any, ...] = (_apply, _reduce, _accumulate)
        unsigned = replace(options, signatures=())
        self._kernels = {loop: _LoopKernel(loop, unsigned, cache=cache) for loop in loops}

    def __repr__(self) -> str:
        return f"<tilery ufunc {self.py_func.__qualname__}>"

    def decorator(self) -> Callable[[FunctionType], Picklable]:
        make = partial(
            Ufunc, layout=self.layout if self.signature else None, identity=self.identity
        )
        return partial(on_this_host, make, self.options, self._cache)

    def __call__(self, *args: Any, out: Any = None) -> Any:
        for owner in filter(_has_own_ufuncs, args):
            keywords = {} if out is None else {"out": out if isinstance(out, tuple) else (out,)}
            result = owner.__array_ufunc__(self._renamed(), "__call__", *args, **keywords)
            if result is not NotImplemented:
                return result
        return self._run(_apply, self._operands(args, out), out)

    def explain(self, *args: Any, out: Any = None) -> Report:
        """Report what the optimiser does with a call of these arguments, without making it."""
        return self._kernels[_apply].explain(self, self._operands(args, out), out)

    def reduce(self, array: Any, axis: int | None = 0) -> Any:
        """Combine the items along an axis, or all of them, from first to last."""
        rows = self._rows(array, axis)
        if len(rows):
            return self._run(_reduce, rows)
        if self.identity is None:
            raise ValueError(f"cannot reduce an empty axis: {self!r} was given no identity=")
        return np.full(rows.shape[1:], self.identity, self(rows, rows).dtype)[()]

    def accumulate(self, array: Any, axis: int = 0) -> Any:
        return np.moveaxis(self._run(_accumulate, self._rows(array, axis)), 0, axis)

    def outer(self, a: Any, b: Any, /) -> Any:
        return self(np.asanyarray(a)[(..., *[None] * np.ndim(b))], b)

    def _rows(self, array: Any, axis: int | None) -> Any:
        if self.nin != 2 or self.signature:
            raise ValueError("only a `vectorize` function of two numbers can reduce or accumulate")
        if isinstance(axis, tuple):
            raise ValueError("a `vectorize` function combines along one axis, or along all")
        (array,) = self._operands([np.asanyarray(array)], None)
        return array.ravel() if axis is None else np.moveaxis(array, axis, 0)

    def _operands(self, args: Sequence[Any], out: Any) -> tuple[Any, ...]:
        inputs = [np.asarray(x) if isinstance(x, _CONVERTED) else x for x in args[: self.nin]]
        operands = (*inputs, *args[self.nin :])
        _require_plain([*operands, *(out if isinstance(out, tuple) else [out])])
        return operands

    def _run(self, loop: Callable[..., Any], *args: Any) -> Any:
        try:
            return self._kernels[loop](self, *args)
        except CompileError as error:
            code = self.py_func.__code__
            loc = _without_loop(error.loc) or Location(code.co_filename, code.co_firstlineno)
            raise CompileError(error.message, loc, error.hint) from None

    def _renamed(self) -> Callable[..., Any]:
        """Return it under another name: pandas and Dask would take an `add` for NumPy's."""
        twin = partial(self)
        vars(twin).update(nin=self.nin, nout=self.nout, signature=self.signature)
        vars(twin)["__name__"] = f"tilery_{self.py_func.__name__}"
        return twin


def _without_loop(loc: Location | None) -> Location | None:
    return replace(loc, caller=_without_loop(loc.caller)) if loc and loc.caller else None


def _has_own_ufuncs(value: object) -> bool:
    return getattr(type(value), "__array_ufunc__", None) not in (None, np.ndarray.__array_ufunc__)


def _require_plain(values: Iterable[Any]) -> None:
    for value in values:
        if type(value) not in _PLAIN and not isinstance(value, OnDevice):
            name = type(value).__name__
            raise TypeError(f"cannot read a {name} as a plain array; use np.asarray")
        if isinstance(value, np.ndarray) and value.dtype.type not in NUMPY_SCALARS:
            raise TypeError(f"cannot compute with an array of {value.dtype}; use astype")
