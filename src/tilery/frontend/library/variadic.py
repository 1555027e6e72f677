"""The builtins that take any number of arguments, for `f(*items)` of a length that is not known."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

from tilery.errors import UnsupportedValueError
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Value
from tilery.frontend.library.open_iterators import chained, open_product, open_zip
from tilery.frontend.objects.exceptions import Deferred
from tilery.runtime.printing import Several


def _extreme(function: Any, b: Builder, items: Value, /, **named: Value) -> Value:
    is_several = expr_builders.lt(1, convert.index(b, call(b, len, items)))
    b.check(is_several, UnsupportedValueError, f"{function.__name__}(*items) needs two items")
    return call(b, function, items, **named)


def _print(b: Builder, items: Value, /, **named: Value) -> Value:
    return call(b, print, Deferred(tuple, Several, (items,)), **named)


# Each takes a new list of all the positional arguments, and then the keywords.
VARIADIC: dict[object, Any] = {
    zip: open_zip,
    min: partial(_extreme, min),
    max: partial(_extreme, max),
    print: _print,
    itertools.chain: lambda b, parts: call(b, chained, parts),
    itertools.product: lambda b, pools, **named: call(b, open_product, pools, **named),
}
