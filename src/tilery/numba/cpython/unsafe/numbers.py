"""Intrinsics on the bits of numbers."""

from __future__ import annotations

from typing import Any

from tilery.numba.core import cgutils, types
from tilery.numba.core.errors import NumbaTypeError
from tilery.numba.intrinsics import intrinsic


def _counting(name: str, instruction: str, type_: Any) -> Any:
    if not isinstance(type_, types.Integer):
        raise NumbaTypeError(f"{name} is only defined for integers, but is given a {type_}")

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(args[0], cgutils.false_bit)

    return type_(type_), codegen


@intrinsic
def leading_zeros(typingctx: Any, src: Any) -> Any:
    return _counting("leading_zeros", "ctlz", src)


@intrinsic
def trailing_zeros(typingctx: Any, src: Any) -> Any:
    return _counting("trailing_zeros", "cttz", src)


@intrinsic
def viewer(typingctx: Any, val: Any, viewty: Any) -> Any:
    """Give the same bits as a number of another type."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(viewty.dtype))

    return viewty.dtype(val, viewty), codegen
