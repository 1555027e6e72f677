"""`hash`, and how hash tables hash and compare their keys.

Numbers and tuples get CPython's own hashes, since the order of a set follows from those.
"""

from __future__ import annotations

import operator
import sys
import zlib
from collections.abc import Callable
from datetime import date
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from tilery.abi.classes import MemberKind
from tilery.abi.introspection import method_of
from tilery.abi.references import Lookup, Query, Reference
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture, query
from tilery.frontend.core.control import branch
from tilery.frontend.core.open_tuples import OpenTuple
from tilery.frontend.core.operations import NEVER, operation
from tilery.frontend.core.plain_code import is_users
from tilery.frontend.core.registry import SEE_DOCS, call, implements, kernel_for
from tilery.frontend.core.texts import Textual, as_text
from tilery.frontend.core.values import (
    PY_COMPLEX,
    PY_FLOAT,
    PY_INT,
    Instance,
    Scalar,
    Static,
    Tuple,
    TupleWithOperators,
    Union,
    Value,
    alternatives,
    boolean,
    constant,
    integer,
)
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.enums import operate
from tilery.frontend.objects.list_storage import List
from tilery.frontend.objects.members import find_member
from tilery.frontend.objects.models import Object
from tilery.frontend.objects.structs import Struct
from tilery.frontend.objects.text_comparison import hash_of
from tilery.ir import build
from tilery.ir.expressions import Bitcast, Const, Expr
from tilery.ir.types import FLOAT64, INDEX, UINT64

_MODULUS, _MODULUS_BITS = sys.hash_info.modulus, sys.hash_info.modulus.bit_length()
_FRACTION_BITS, _EXPONENT_BIAS, _MAX_EXPONENT = 52, 1023, 2047
# A tuple's hash is a variant of xxHash, with these of its primes.
_PRIME_1, _PRIME_2, _PRIME_5 = 11400714785074694791, 14029467366897019727, 2870177450012600261
_LENGTH_MASK = _PRIME_5 ^ 3527539


def key_hash(key: Any) -> Any:
    """Return an int that is the same for equal keys, and is not -1.

    It is `hash(key)`, unless a type registers a cheaper one where CPython's is a matter of chance.
    """


def same_key(x: Any, y: Any) -> Any:
    """Return whether a table takes two keys with one hash for the same."""


def is_or_equals(x: Any, y: Any) -> Any:
    """Return whether a container takes two items for equal."""


def equals_itself(x: Any) -> Any:
    """Return whether `x == x` is sure to be true, unless it holds a NaN. This is a constant."""


def _word(value: int) -> Const:
    return Const(value, type=UINT64)


def _unsigned(value: Expr) -> Expr:
    return expr_builders.cast(value, UINT64)


def _unless_minus_one(b: Builder, word: Expr, substitute: int = -2) -> Expr:
    """CPython keeps -1 for errors."""
    signed = b.let(expr_builders.cast(word, INDEX))
    return b.let(expr_builders.select(expr_builders.eq(signed, -1), substitute, signed))


def _signed(b: Builder, residue: Expr, is_negative: Expr) -> Expr:
    magnitude = b.let(expr_builders.cast(residue, INDEX))
    negated = expr_builders.select(build.eq(magnitude, 1), -2, build.neg(magnitude))
    return b.let(expr_builders.select(is_negative, negated, magnitude))


def _of_integer(b: Builder, x: Scalar) -> Expr:
    value = b.let(x.expr if x.type == UINT64 else expr_builders.cast(x.expr, INDEX))
    if x.type.bits < 64:
        return _unless_minus_one(b, value)
    size = b.let(value if x.type == UINT64 else _unsigned(build.abs_(value)))
    folded = b.let(build.add(build.and_(size, _MODULUS), build.shr(size, _MODULUS_BITS)))
    residue = build.min_(folded, build.sub(folded, _MODULUS))
    return _signed(b, residue, build.lt(value, 0))


def _of_float(b: Builder, x: Expr) -> Expr:
    """A power of two modulo 2**61 - 1 is a rotation. A NaN is never found, so any hash serves."""
    bits = b.let(Bitcast(x, type=UINT64))
    exponent = b.let(build.and_(build.shr(bits, _FRACTION_BITS), _MAX_EXPONENT))
    leading_one = build.shl(build.min_(exponent, 1), _FRACTION_BITS)
    significand = b.let(build.or_(build.and_(bits, (1 << _FRACTION_BITS) - 1), leading_one))
    power = build.add(build.max_(exponent, 1), -(_EXPONENT_BIAS + _FRACTION_BITS) % _MODULUS_BITS)
    turn = b.let(build.mod(power, _MODULUS_BITS))
    rotated = build.or_(
        build.and_(build.shl(significand, turn), _MODULUS),
        build.shr(significand, build.sub(_MODULUS_BITS, turn)),
    )
    residue = build.select(build.eq(exponent, _MAX_EXPONENT), sys.hash_info.inf, rotated)
    return _signed(b, residue, build.lt(x, 0.0))


@implements(hash, on=Scalar)
def _of_number(b: Builder, x: Scalar, /) -> Value:
    if x.constant is not None and x.constant == x.constant:
        return constant(hash(x.constant))
    if x.is_integral:
        return integer(_of_integer(b, x))
    real, *imaginary = (_of_float(b, b.let(part)) for part in x.parts_as(FLOAT64, len(x.exprs)))
    if not imaginary:
        return integer(real)
    combined = build.add(real, build.mul(imaginary[0], sys.hash_info.imag))
    return integer(_unless_minus_one(b, combined))


def _of_tuple(of_item: Callable[[Any], Any], b: Builder, items: Tuple, /) -> Value:
    if is_users(method_of(items.of, "__hash__")):
        return _call_own(b, items)
    state: Expr = _word(_PRIME_5)
    for item in items.items:
        lane = _unsigned(convert.index(b, call(b, of_item, item)))
        state = b.let(build.add(state, build.mul(lane, _PRIME_2)))
        state = b.let(build.mul(build.or_(build.shl(state, 31), build.shr(state, 33)), _PRIME_1))
    state = build.add(state, len(items.items) ^ _LENGTH_MASK)
    return integer(_unless_minus_one(b, state, 1546275796))


@operation(inlined_up_to=NEVER)
def _of_open_tuple(of_item: Callable[[Any], Any], items: Any) -> int:
    with np.errstate(over="ignore"):
        state = np.uint64(_PRIME_5)
        for item in items:
            state += np.int64(of_item(item)).astype(np.uint64) * np.uint64(_PRIME_2)
            state = (state << 31 | state >> 33) * np.uint64(_PRIME_1)
        signed = (state + (np.uint64(len(items)) ^ np.uint64(_LENGTH_MASK))).astype(np.int64)
    return 1546275796 if signed == -1 else int(signed)


@operation(inlined_up_to=NEVER)
def _same_open_keys(x: Any, y: Any) -> bool:
    if not (isinstance(x, tuple) and isinstance(y, tuple)) or len(x) != len(y):
        return False
    return all(same_key(x[k], y[k]) for k in range(len(x)))


implements(hash, on=OpenTuple)(lambda b, x: call(b, _of_open_tuple, Static(hash), x))
implements(key_hash, on=OpenTuple)(lambda b, x: call(b, _of_open_tuple, Static(key_hash), x))
kernel_for(same_key, on=OpenTuple)(_same_open_keys)


def _call_own(b: Builder, value: Value) -> Value:
    return call(b, hash, call(b, query(b, method_of, value.cls, "__hash__"), value))


implements(hash, on=Tuple)(partial(_of_tuple, hash))
implements(key_hash, on=Tuple)(partial(_of_tuple, key_hash))


@implements(hash)
def _hash(b: Builder, value: Value, /) -> Value:
    if value.cls.__hash__ is None:
        b.fail(TypeError, f"unhashable type: '{value.cls.__name__}'")
    if not isinstance(value, Static):
        b.refuse(f"the hash of a {value.describe()} cannot be compiled", SEE_DOCS)
    # It may be another in each process, so each call finds it.
    return capture(b, Reference(Query(hash, (value.value,)), Lookup.QUERY, "hash()"))


@implements(key_hash)
def _key_hash(b: Builder, key: Value, /) -> Value:
    key = _plain(key)
    if isinstance(key, Instance) and key.cls is date:  # CPython hashes its bytes, by chance.
        return call(b, key_hash, Tuple(key.items))
    if not isinstance(key, Static) or key.cls.__hash__ is None:
        return call(b, hash, key)
    if isinstance(key.value, str | bytes):
        return _of_text(b, key)
    if isinstance(key.value, int):
        return constant(hash(key.value))
    if is_users(method_of(key.cls, "__hash__")):
        return _call_own(b, key)
    name = key.value.name if isinstance(key.value, Enum) else key.cls.__name__
    return constant(zlib.crc32(str(name).encode()))


@implements(key_hash, on=Textual)
def _of_text(b: Builder, text: Value, /) -> Value:
    if isinstance(text, Static):  # It may be of a subclass.
        base: Any = str if isinstance(text.value, str) else bytes
        text = Static(base.__getitem__(text.value, slice(None)))
    return integer(hash_of(b, as_text(text)))


def _plain(key: Value) -> Value:
    """Return a member of an enum of numbers, strings or tuples as the value that it equals."""
    if not (isinstance(key, Static) and isinstance(key.value, Enum)):
        return key
    for base in (int, float, str, bytes, tuple):
        if isinstance(key.value, base) and key.cls.__hash__ is base.__hash__:
            return constant(key.value._value_)
    return key


@implements(same_key)
def _same_key(b: Builder, x: Value, y: Value, /) -> Value:
    x, y = _plain(x), _plain(y)
    if isinstance(x, TupleWithOperators) or isinstance(y, TupleWithOperators):
        return _is_or_equals(b, x, y)
    if isinstance(x, Tuple) and isinstance(y, Tuple):
        if len(x.items) != len(y.items) or not x.items:
            return constant(x.items == y.items)
        firsts = convert.truth(b, call(b, same_key, x.items[0], y.items[0]))
        rests = partial(_same_key, b, Tuple(x.items[1:]), Tuple(y.items[1:]))
        return branch(b, firsts, rests, lambda: constant(False))
    if isinstance(x, Scalar) and isinstance(y, Scalar):
        return call(b, operator.eq, _exact(x), _exact(y))
    for key, other in ((x, y), (y, x)):
        is_inert = not (method_of(other.cls, "__eq__") or convert.is_big_int(other))
        if isinstance(key, Scalar | Tuple) and is_inert:
            return constant(False)  # NumPy would make an array of the other.
    return _is_or_equals(b, x, y)


def _exact(x: Scalar) -> Scalar:
    """Return a number as Python's, since NumPy may round what it compares."""
    if x.type == UINT64:
        return x
    kind = PY_INT if x.is_integral else PY_COMPLEX if x.is_complex else PY_FLOAT
    return Scalar(kind, x.parts, x.exact_types)


@implements(is_or_equals)
def _is_or_equals(b: Builder, x: Value, y: Value, /) -> Value:
    def equals() -> Value:
        return boolean(convert.truth(b, operate(b, operator.eq, x, y)))

    if not isinstance(x, Struct | List | Array) or _equals_itself(b, x):
        return equals()
    return branch(b, convert.truth(b, call(b, operator.is_, x, y)), lambda: constant(True), equals)


def _equals_itself(b: Builder, x: Value) -> bool:
    """Its identity need not be asked then, which would put a struct on the heap."""
    if isinstance(x, Union):
        return all(_equals_itself(b, case) for case in alternatives(x))
    if isinstance(x, Scalar | Static) or issubclass(x.cls, str | bytes):
        return True
    if x.contents is None:
        return False
    member = find_member(b, x, "__eq__") if isinstance(x, Object) else None
    is_fieldwise = member.kind is MemberKind.GENERATED if member else type(x) is Tuple
    return is_fieldwise and all(_equals_itself(b, part) for part in x.contents)


implements(equals_itself, unions=True)(lambda b, x: constant(_equals_itself(b, x)))
