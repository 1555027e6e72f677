"""The operations on tuples whose lengths are known only at run time."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

from tilery.abi.models.computed import Computed
from tilery.frontend.core import boundary
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.open_tuples import OpenTuple
from tilery.frontend.core.registry import SEE_DOCS, call, call_next, implements, method_alias
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import Instance, Static, Tuple, Value, constant
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.list_storage import List
from tilery.frontend.objects.sequences import are_equal, are_ordered, count_of, index_of
from tilery.ir.expressions import Expr

_RELATIONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)


def _joined(x: Any, y: Any) -> list[Any]:
    items = list(x)
    items.extend(y)
    return items


def _repeated(items: Any, count: Any) -> list[Any]:
    return list(items) * operator.index(count)


@boundary.sender(OpenTuple)
def _send(b: Builder, value: OpenTuple, exact: bool, held: Expr) -> boundary.Sent:
    return boundary.send(b, Instance((Static(tuple), value.items), Computed), exact=True, held=held)


def joined(b: Builder, x: Value, y: Value) -> OpenTuple:
    return OpenTuple(call(b, _joined, x, y))


def repeated(b: Builder, items: Value, count: Value) -> OpenTuple:
    return OpenTuple(call(b, _repeated, items, count))


def as_list(b: Builder, value: Value) -> Value:
    """Return the items of an open tuple as a list, or any other value as it is."""
    if not isinstance(value, OpenTuple):
        return value
    return each(b, lambda x: x if isinstance(x, List) else call(b, list, x), value.items)


def _combine(function: Any, b: Builder, x: Value, y: Value, /) -> Value:
    if isinstance(x, Array) or isinstance(y, Array):
        return call(b, function, as_list(b, x), as_list(b, y))
    is_numpy = any(operand.cls.__module__ == "numpy" for operand in (x, y))
    if function is operator.mul:
        return repeated(b, *((x, y) if isinstance(x, OpenTuple) else (y, x)))
    if function is operator.mod and issubclass(x.cls, str | bytes):
        return call_next(b, function, OpenTuple, x, y)
    if is_numpy or function not in (*_RELATIONS, operator.add):
        b.refuse("this operator on a tuple of varying length cannot be compiled", SEE_DOCS)
    if not all(isinstance(operand, Tuple | OpenTuple) for operand in (x, y)):
        if function not in (operator.eq, operator.ne):
            b.fail(TypeError, f"unsupported operands: '{x.describe()}' and '{y.describe()}'")
        return constant(function is operator.ne)
    if function is operator.add:
        return joined(b, x, y)
    if function not in (operator.eq, operator.ne):
        return call(b, are_ordered, Static(function), x, y)
    return call(b, function, call(b, are_equal, x, y), constant(True))


_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul"
for _function in (*_RELATIONS, *(getattr(operator, name) for name in _ARITHMETIC.split())):
    implements(_function, on=OpenTuple)(partial(_combine, _function))
for _function in (len, iter, reversed):
    implements(_function, on=OpenTuple, first=True)(
        partial(lambda function, b, x: call(b, function, x.items), _function)
    )
implements(tuple, on=OpenTuple)(lambda b, sequence: sequence)
implements(operator.truth, on=OpenTuple)(lambda b, x: call(b, bool, call(b, len, x)))
method_alias(OpenTuple, "index", index_of)
method_alias(OpenTuple, "count", count_of)
