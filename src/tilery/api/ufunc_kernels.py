"""The kernels that run a ufunc from Python. Each takes one of its loops, which is compiled in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from tilery.abi.decorated import Decorated, InnerLayout
from tilery.abi.models.constants import ConstantSig
from tilery.abi.signature import Sig
from tilery.api.interpreted import interpreted
from tilery.api.interpreted_ufuncs import apply_in_python
from tilery.api.kernel import Kernel
from tilery.dialect import PYTHON
from tilery.options import Options
from tilery.runtime.entries import Entry
from tilery.types import CoreDimensions


class KeepsBlocks(Exception):
    """The function changes Python's objects, which could keep a block that NumPy only lends."""


class Loop(Decorated):
    """A ufunc that has at most one signature, and never changes."""

    identity = None

    def __init__(
        self, function: Any, options: Options, layout: CoreDimensions, kernel: Callable[..., Any]
    ) -> None:
        super().__init__(function, options)
        self.layout, self._compiled = layout, partial(kernel, self)

    def __call__(self, *operands: Any, out: Any = None) -> Any:
        """Apply it in the interpreter."""
        __tracebackhide__ = True
        return apply_in_python(self, self._compiled, *operands, out=out)


def apply(loop: Any, operands: Any, out: Any = None) -> Any:
    return loop(*operands, out=out)


def apply_to_copies(loop: Any, operands: Any) -> Any:
    return loop(*operands, out=None)


def apply_where(loop: Any, operands: Any, out: Any, where: Any) -> Any:
    return loop(*operands, out=out, where=where)


def reduce(loop: Any, rows: Any, initial: Any) -> Any:
    return loop.reduce(rows, initial=initial)


def reduce_where(loop: Any, rows: Any, mask: Any, total: Any) -> None:
    for i in range(len(rows)):
        loop(total, rows[i, ...], out=total, where=mask[i, ...])


def accumulate(loop: Any, rows: Any) -> Any:
    return loop.accumulate(rows)


def reduceat(loop: Any, rows: Any, indices: Any) -> Any:
    return loop.reduceat(rows, indices)


def at(loop: Any, array: Any, indices: Any, others: Any) -> None:
    loop.at(array, indices, *others)


class LoopKernel(Kernel):
    """One of the functions above. A method's may return `NotImplemented`, for NumPy to act."""

    def __init__(self, function: Callable[..., Any], options: Options, *, cache: bool) -> None:
        # The loop keeps its own dialect, but Python has made the call.
        plain: Any = function
        dialect = replace(PYTHON, obeys_errstate=options.dialect.obeys_errstate)
        own = replace(options, signatures=(), dialect=dialect, local_types=(), inherited=())
        super().__init__(plain, own, cache=cache)

    def _specialise(self, arguments: tuple[Sig, ...], options: Options) -> Entry:
        entry, loop = super()._specialise(arguments, options), arguments[0]
        layout = getattr(loop.value, "layout", None) if isinstance(loop, ConstantSig) else None
        is_lent = self.py_func is apply and isinstance(layout, InnerLayout)
        if entry.changes_objects and is_lent and layout and not layout.is_elementwise:
            raise KeepsBlocks
        return entry

    def _interpret(self, /, *args: Any, **keywords: object) -> Any:
        __tracebackhide__ = True
        is_call = self.py_func in (apply, apply_to_copies)
        return interpreted(apply, self.options)(*args) if is_call else NotImplemented
