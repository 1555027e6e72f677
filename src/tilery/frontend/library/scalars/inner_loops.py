"""Calls another library's ufunc on numbers, through its own inner loop."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tilery.abi.inner_loops import (
    InnerLoop,
    is_numpys,
    is_special_function,
    needs_only_its_loops,
    special_errors_are_ignored,
)
from tilery.abi.models.scalars import ScalarSig
from tilery.abi.references import Lookup, Query, Reference
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture
from tilery.frontend.core.values import Scalar, Tuple, Value, constant
from tilery.frontend.library.scalars.dtypes import DType
from tilery.ir.build import and_, const, eq
from tilery.ir.expressions import Expr
from tilery.ir.statements import NO_EFFECTS, Call, CallSummary
from tilery.ir.types import FLOAT64, of_dtype
from tilery.options import FloatErrors

ELEMENT_WORK = 100  # This is a guess at the operations of an unknown function of numbers.
_FLAGS = {FloatErrors.DIVIDE: 1, FloatErrors.OVER: 2, FloatErrors.UNDER: 4, FloatErrors.INVALID: 8}
OUTSIDE = "Call it outside the kernel, or use jit."


def loop_for(b: Builder, source: np.ufunc | tuple[str, str], dtypes: Sequence[DType]) -> InnerLoop:
    """Return the loop for operands and results of these dtypes. Raise CompileError if none is."""
    ufunc = InnerLoop(source, "").ufunc
    if ufunc is source and ufunc and not needs_only_its_loops(ufunc):
        b.refuse(f"the ufunc '{ufunc.__name__}' needs more than its inner loops", OUTSIDE)
    for types in ufunc.types if ufunc else ():
        if (loop := InnerLoop(source, types)).dtypes == list(dtypes) and loop.addresses():
            return loop
    name = source.__name__ if isinstance(source, np.ufunc) else ".".join(source)
    b.refuse(
        f"the ufunc '{name}' lists no inner loop for {', '.join(map(str, dtypes))} "
        f"under NumPy {np.__version__}",
        OUTSIDE,
    )


def may_use_threads(b: Builder, loop: InnerLoop) -> bool:
    """Return whether the loop does the same on any thread, and on several at once."""
    if not isinstance(loop.source, np.ufunc) or is_numpys(loop.source):
        return True
    if not is_special_function(loop.source):
        return False
    settings = Reference(Query(special_errors_are_ignored, ()), Lookup.QUERY, "special.geterr()")
    return capture(b, settings) == constant(True)


def effects_of(b: Builder, loop: InnerLoop) -> CallSummary:
    """Return what a loop may do. Code that is said to need the GIL stays on the calling thread."""
    return NO_EFFECTS._replace(may_fail=True, needs_gil=not may_use_threads(b, loop))


def is_clear(flags: Expr, errors: FloatErrors) -> Expr:
    """Return a test that a loop has met none of these errors."""
    return eq(and_(flags, sum(flag for error, flag in _FLAGS.items() if error in errors)), 0)


def obey_errstate(b: Builder, flags: Expr) -> None:
    if b.mode.handled_errors:
        b.check_float_error(is_clear(flags, b.mode.handled_errors))


def on_numbers(b: Builder, loop: InnerLoop, numbers: Sequence[Scalar]) -> Value:
    """Return the result, or a tuple of several. The numbers have the loop's dtypes."""
    assert loop.ufunc
    flags, dtypes = b.fresh("flags"), [np.dtype(x.str) for x in loop.dtypes[len(numbers) :]]
    parts = [[b.fresh("result", of_dtype(x)) for _ in range(1 + (x.kind == "c"))] for x in dtypes]
    b.emit(
        Call(
            (flags, *(part for result in parts for part in result)),
            loop.ufunc.__name__,
            tuple(part for number in numbers for part in number.exprs),
            callee=effects_of(b, loop)._replace(work=const(ELEMENT_WORK, FLOAT64)),
            foreign=True,
            inner_loop=loop,
        )
    )
    obey_errstate(b, flags)
    results = [Scalar(ScalarSig(x), tuple(own)) for x, own in zip(dtypes, parts, strict=True)]
    return results[0] if len(results) == 1 else Tuple(tuple(results))
