"""NumPy's ufuncs on single elements. Arrays apply the same rules to each of theirs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tilery.abi.inner_loops import is_numpys
from tilery.abi.models.scalars import ScalarSig
from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import SEE_DOCS, call, implements
from tilery.frontend.core.values import NONE, PY_INT, Scalar, Tuple, Value
from tilery.frontend.library.scalars.comparison import RELATIONS, compare_exactly
from tilery.frontend.library.scalars.dtypes import DType, supported, working_dtype
from tilery.frontend.library.scalars.float_errors import check_ufunc
from tilery.frontend.library.scalars.inner_loops import loop_for, on_numbers
from tilery.ir.expressions import Expr
from tilery.options import FloatErrors

F = TypeVar("F", bound=Callable[..., Any])
ElementRule = Callable[..., Expr | Value]

# By ufunc, and then by the kind of dtype of the loop's first operand. Unless "e" has a rule of
# its own for float16, that for "f" is applied in float32.
RULES: dict[np.ufunc, dict[str, ElementRule]] = defaultdict(dict)


def scalar_rule(ufuncs: np.ufunc | Sequence[np.ufunc], kinds: str) -> Callable[[F], F]:
    """Register `rule(b, *operands)`, whose operands are scalars of the loop's dtypes."""

    def register(rule: F) -> F:
        for ufunc in [ufuncs] if isinstance(ufuncs, np.ufunc) else ufuncs:
            if ufunc not in RULES:
                implements(ufunc)(partial(_on_scalars, ufunc))
            RULES[ufunc] |= dict.fromkeys(kinds, rule)
        return rule

    return register


def rule(ufuncs: np.ufunc | Sequence[np.ufunc], kinds: str) -> Callable[[F], F]:
    """Do as `scalar_rule`, for real operands, which the rule gets as expressions."""

    def register(function: F) -> F:
        scalar_rule(ufuncs, kinds)(lambda b, *xs: function(b, *(x.expr for x in xs)))
        return function

    return register


def kernel_rule(ufuncs: np.ufunc | Sequence[np.ufunc], kinds: str) -> Callable[[F], F]:
    """Register a rule that is written in the compiled subset."""

    def register(kernel: F) -> F:
        scalar_rule(ufuncs, kinds)(lambda b, *operands: call(b, kernel, *operands))
        return kernel

    return register


def kind_of(b: Builder, value: Value) -> ScalarSig:
    return PY_INT if convert.is_big_int(value) else convert.number(b, value).kind


def loop_dtypes(b: Builder, ufunc: np.ufunc, kinds: Sequence[ScalarSig]) -> tuple[DType, ...]:
    """Return the dtypes of the operands and then of the results.

    Python's numbers are weak (NEP 50).
    """
    weak = {"i": int, "f": float, "c": complex}
    operands = [weak.get(k.dtype.kind, k.dtype) if k.python else k.dtype for k in kinds]
    try:
        dtypes = ufunc.resolve_dtypes((*operands, *[None] * ufunc.nout))
    except TypeError as error:
        b.fail(TypeError, str(error))
    if any(dtype.kind == "O" for dtype in dtypes):  # This is the comparison of two Python ints.
        return loop_dtypes(b, ufunc, [ScalarSig(kind.dtype) for kind in kinds])
    return tuple(supported(b, dtype) for dtype in dtypes)


def apply(
    b: Builder, ufunc: np.ufunc, *operands: Value, dtypes: Sequence[DType] | None = None
) -> Value:
    """Return one element's result: a scalar, or a tuple of them. Unions need `dtypes`."""
    operands = tuple(map(convert.plain, operands))
    if dtypes is None:
        kinds = [kind_of(b, operand) for operand in operands]
        if ufunc in RELATIONS and all(kind.dtype.kind in "iu" for kind in kinds):
            return Scalar.numpy(compare_exactly(b, RELATIONS[ufunc], *operands))
        dtypes = loop_dtypes(b, ufunc, kinds)
    rules, is_half = RULES.get(ufunc, {}), dtypes[0] == np.float16
    found = rules.get("e" if is_half and "e" in rules else dtypes[0].kind)
    if found and is_half and "e" not in rules:
        found = partial(_in_float32, found)
    if found is None and is_numpys(ufunc):
        b.refuse(f"np.{ufunc.__name__}() of {dtypes[0]} cannot be compiled", SEE_DOCS)
    pairs = zip(operands, dtypes, strict=False)
    numbers = [b.share(convert.operand(b, x, dtype)) for x, dtype in pairs]
    if found is None:
        return on_numbers(b, loop_for(b, ufunc, dtypes), numbers)
    if not b.mode.handled_errors:
        return _by_rule(b, found, numbers, dtypes[ufunc.nin :])
    with b.handling(FloatErrors.NONE):
        result = b.share(_by_rule(b, found, numbers, dtypes[ufunc.nin :]))
    results = result.items if isinstance(result, Tuple) else [result]
    check_ufunc(b, ufunc, numbers, list(map(convert.scalar, results)))
    return result


def _in_float32(found: ElementRule, b: Builder, *operands: Scalar) -> Expr | Value:
    return found(b, *(b.share(convert.cast(x, working_dtype(x.dtype))) for x in operands))


def _by_rule(
    b: Builder, found: ElementRule, operands: Sequence[Scalar], dtypes: Sequence[DType]
) -> Value:
    """Apply a rule, and convert its results to these dtypes."""
    result = found(b, *operands)
    if isinstance(result, Tuple):
        results = zip(result.items, dtypes, strict=True)
        return Tuple(tuple(convert.operand(b, item, dtype) for item, dtype in results))
    value = Scalar.numpy(result) if isinstance(result, Expr) else result
    return convert.operand(b, value, dtypes[-1])


def _on_scalars(ufunc: np.ufunc, b: Builder, *operands: Value, **keywords: Value) -> Value:
    if keywords:  # A tuple of outputs selects the overload for arrays, which takes keywords.
        outs = Tuple((keywords.pop("out", NONE),) * ufunc.nout)
        return call(b, ufunc, *operands, out=outs, **keywords)
    if len(operands) != ufunc.nin:
        b.fail(TypeError, f"{ufunc.__name__}() takes {ufunc.nin} numbers")
    for operand in operands:
        if operand.cls in (tuple, list, range):
            b.refuse(
                f"np.{ufunc.__name__}() of a {operand.describe()} cannot be compiled",
                "Convert it with np.array(...) first.",
            )
    return apply(b, ufunc, *operands)
