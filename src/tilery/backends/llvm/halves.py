"""Converts to and from float16, which is kept as its 16 bits and is computed on as a float32.

LLVM's own `half` appears only where the processor converts it. Elsewhere LLVM would call a run-time
library that Python may not have loaded.
"""

from __future__ import annotations

from tilery.backends.llvm.ssa import SsaValue, constant, like, vector_of
from tilery.backends.llvm.writer import FunctionWriter
from tilery.ir.types import FLOAT32

_SIGN, _INFINITY, _NAN, _LEAST_NORMAL = 0x8000, 0x7C00, 0x7E00, 0x400
_SHIFT = 13  # A float32 has so many more digits,
_REBIAS = 112  # and the bias of its exponent is so much larger.
_BEYOND_FLOAT32 = (1 << 29) - 1  # These are the digits of a float64 that a float32 lacks.


def widen(b: FunctionWriter, x: SsaValue) -> SsaValue:
    """Return a float16 as a float32."""
    single = vector_of("float", x.lanes)
    if b.module.converts_halves:
        return b.convert("fpext", _as(b, x, "half"), single)
    bits = b.convert("zext", x, vector_of("i32", x.lanes))
    size = _with(b, "and", bits, _SIGN - 1)
    moved = _with(b, "shl", size, _SHIFT)
    scaled = b.op("fmul", _as(b, moved, "float"), _number(2.0**_REBIAS, x))
    is_finite = b.compare("ult", size, like(size, _INFINITY))
    wide = b.select(is_finite, _as(b, scaled, "i32"), _with(b, "or", moved, 0xFF << 23))
    return _as(b, b.op("or", wide, _with(b, "shl", _with(b, "and", bits, _SIGN), 16)), "float")


def narrow(b: FunctionWriter, x: SsaValue) -> SsaValue:
    """Return the float16 that is nearest to a float32 or a float64."""
    if x.element == "double":
        x = _rounded_to_odd(b, x)
    if b.module.converts_halves:
        return _as(b, b.convert("fptrunc", x, vector_of("half", x.lanes)), "i16")
    size = b.intrinsic("fabs", x)
    bits = _as(b, size, "i32")
    is_odd = _with(b, "and", _with(b, "lshr", bits, _SHIFT), 1)
    rounded = _with(b, "add", b.add(bits, is_odd), (1 << _SHIFT - 1) - 1 - (_REBIAS << 23))
    normal = b.intrinsic("smin", _with(b, "ashr", rounded, _SHIFT), like(bits, _INFINITY))
    # The last digit of 0.5 is worth as much as that of a subnormal float16.
    subnormal = _with(b, "and", _as(b, b.op("fadd", size, _number(0.5, x)), "i32"), 0xFFFF)
    result = b.select(b.compare("slt", normal, like(bits, _LEAST_NORMAL + 1)), subnormal, normal)
    result = b.select(b.compare("uno", x, x), like(bits, _NAN), result)
    sign = _with(b, "and", _with(b, "lshr", _as(b, x, "i32"), 16), _SIGN)
    return b.convert("trunc", b.op("or", result, sign), vector_of("i16", x.lanes))


def _rounded_to_odd(b: FunctionWriter, x: SsaValue) -> SsaValue:
    """Return a float32 whose last digit is set if any was lost, so that no tie is made up."""
    bits = _as(b, x, "i64")
    carried = _with(b, "add", _with(b, "and", bits, _BEYOND_FLOAT32), _BEYOND_FLOAT32)
    kept = _with(b, "and", b.op("or", bits, carried), ~_BEYOND_FLOAT32)
    return b.convert("fptrunc", _as(b, kept, "double"), vector_of("float", x.lanes))


def _as(b: FunctionWriter, x: SsaValue, element: str) -> SsaValue:
    return b.convert("bitcast", x, vector_of(element, x.lanes))


def _with(b: FunctionWriter, name: str, x: SsaValue, number: int) -> SsaValue:
    return b.op(name, x, like(x, number))


def _number(value: float, model: SsaValue) -> SsaValue:
    return constant(value, FLOAT32.with_lanes(model.lanes))
