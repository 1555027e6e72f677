"""The stores behind `journal.note`."""

from __future__ import annotations

import operator

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.convert import truth
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import Scalar, Static, Tuple, Value, constant
from tilery.frontend.objects.attributes import get_attribute
from tilery.ir.statements import HostCall
from tilery.runtime import journal


@implements(journal.note)
def _note(b: Builder, arrays: Tuple, index: Value, name: Static, value: Value, /) -> None:
    if not isinstance(value, Scalar):
        b.refuse(
            f"'{name.value}' could be read after an exception, which loses any value but a number",
            "Assign to another variable in the loop, or write into the array with [...].",
        )
    classes, integers, reals, imaginaries = arrays.items
    _keep_in_order(b, call(b, operator.getitem, classes, index))
    stores = [(classes, constant(journal.CLASSES.index(value.cls) + 1))]
    if value.dtype.kind in "biu":
        stores.append((integers, call(b, np.int64, value)))
    else:
        stores.append((reals, get_attribute(b, value, "real")))
    if value.dtype.kind == "c":
        stores.append((imaginaries, get_attribute(b, value, "imag")))
    for array, item in stores:
        call(b, operator.setitem, array, index, item)


def _keep_in_order(b: Builder, never_negative: Value) -> None:
    """Keep a note from running ahead of a failure. No pass reorders a loop that may call Python."""
    is_negative = truth(b, call(b, operator.lt, never_negative, constant(0)))
    branch(b, is_negative, lambda: b.emit(HostCall(int, (), ())))
