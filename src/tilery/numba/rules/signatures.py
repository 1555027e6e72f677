"""Chooses among a function's declared signatures, and converts its arguments and its result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, singledispatch

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Scalar, Static, Tuple, Value
from tilery.numba.core import types
from tilery.numba.core.casting import INT64, UINT64, Conversion
from tilery.numba.core.dispatcher import Dispatcher
from tilery.numba.core.options import number_types
from tilery.numba.core.typeconv import ANY_CALL, best_signatures, conversion
from tilery.numba.core.typing.templates import Signature
from tilery.numba.np.numpy_support import as_dtype
from tilery.numba.rules.conversions import as_number, assignable, cast
from tilery.numba.rules.value_types import type_of
from tilery.options import NumberTypes

# Which of these a value has is known exactly. That of any other may be known only in part.
_EXACT = (types.Number, types.Boolean, types.NoneType, types.Array, types.BaseTuple)


def _best(signatures: Sequence[Signature], given: tuple[types.Type, ...]) -> list[Signature]:
    if ANY_CALL not in signatures:
        return best_signatures(signatures, given) or best_signatures(signatures, given, _loosely)
    alike = (x for x in signatures if x != ANY_CALL and tuple(map(_like, given, x.args)) == x.args)
    return [*(x for x in signatures if x.args == given), *alike]


def declared_result(signatures: Sequence[Signature], arguments: dict[str, Value]) -> NumberTypes:
    found = _best(signatures, tuple(map(type_of, arguments.values()))) if signatures else []
    return number_types(found[0].result) if found else ()


def check_arguments(
    b: Builder, signatures: Sequence[Signature], arguments: dict[str, Value]
) -> None:
    """Python's numbers pass through 64 bits of the declared sign, and only then are narrowed."""
    if signatures and (found := _best(signatures, tuple(map(type_of, arguments.values())))):
        for value, type_ in zip(arguments.values(), found[0].args, strict=True):
            _check_range(b, value, type_)


def _check_range(b: Builder, value: Value, type_: types.Type) -> None:
    match value, type_:
        case _, types.Optional():
            _check_range(b, value, type_.type)
        case Tuple(items), types.BaseTuple():
            for item, item_type in zip(items, type_.types, strict=False):
                _check_range(b, item, item_type)
        case Scalar(), types.Integer() if not type_.signed and value.dtype.kind in "if":
            is_in_range = expr_builders.lt(-1, value.expr)
            b.check(is_in_range, OverflowError, "can't convert negative int to unsigned")
        case Scalar(), types.Integer() if type_.signed and value.dtype == UINT64:
            is_in_range = expr_builders.le(0, cast(value, INT64).expr)
            b.check(is_in_range, OverflowError, "int too big to convert")


def apply_signatures(
    b: Builder, name: str, signatures: Sequence[Signature], arguments: dict[str, Value]
) -> tuple[dict[str, Value], Callable[[Value], Value]]:
    """Return the arguments as the best signature has them, and a converter of the result."""
    given = tuple(map(type_of, arguments.values()))
    found = _best(signatures, given)
    if not found and ANY_CALL in signatures:
        return arguments, lambda result: result
    if not found:
        known = ", ".join(f"({', '.join(map(str, x.args))})" for x in signatures)
        message = f"Invalid use of {name} with parameters ({', '.join(map(str, given))})"
        b.refuse(message, f"Known signatures: {known}")
    declared = found[0].result

    def convert_result(result: Value) -> Value:
        return result if declared is None else convert(b, result, declared)

    converted = map(partial(convert, b), arguments.values(), found[0].args)
    return dict(zip(arguments, converted, strict=True)), convert_result


def _loosely(given: types.Type, wanted: types.Type) -> Conversion | None:
    return conversion(_like(given, wanted), wanted)


def _like(given: types.Type, wanted: types.Type) -> types.Type:
    """Return a value's type, with the wanted one's details where the frontend does not know them.

    Code is right for any layout and any items, so to accept too much is safe.
    """
    match given, wanted:
        case types.Optional(), _:
            return types.Optional(_like(given.type, wanted))
        case _, types.Optional():
            return _like(given, wanted.type)
        case types.Array(), types.Array():
            return given.copy(layout=wanted.layout)
        case types.BaseTuple(), types.BaseTuple() if len(given) == len(wanted):
            return given.from_types(map(_like, given, wanted), given.instance_class)
    return given if isinstance(given, _EXACT) or isinstance(wanted, _EXACT) else wanted


def convert(b: Builder, value: Value, type_: types.Type) -> Value:
    """Return a value as a declared type has it. Raise CompileError if there is no conversion."""

    def plain(one: Value) -> Value:
        if _loosely(type_of(one), type_):
            return converted(type_, b, one)
        if one == NONE:  # Numba finds an optional type here, and tests it at run time.
            b.fail(TypeError, f"expected {type_}, got None")
        b.refuse(f"No conversion from {type_of(one)} to {type_}", "Correct the signature.")

    return each(b, plain, value)


@singledispatch
def converted(type_: types.Type, b: Builder, value: Value) -> Value:
    """Return a value, which is no union, as a type that it converts to. Most need no change."""
    return value


@converted.register(types.Number)
@converted.register(types.Boolean)
def _to_number(type_: types.Type, b: Builder, value: Value) -> Value:
    number = as_number(value)
    return value if number is None else b.share(assignable(b, number, as_dtype(type_)))


@converted.register
def _to_optional(type_: types.Optional, b: Builder, value: Value) -> Value:
    return value if value == NONE else converted(type_.type, b, value)


@converted.register
def _to_tuple(type_: types.BaseTuple, b: Builder, value: Value) -> Value:
    if not isinstance(value, Tuple):
        return value
    return Tuple(tuple(map(partial(convert, b), value.items, type_.types)), value.cls)


@converted.register
def _to_function(type_: types.FunctionType, b: Builder, value: Value) -> Value:
    function = value.value if isinstance(value, Static) else None
    if isinstance(function, Dispatcher) and not function.options.signatures:
        return Static(function.restricted_to(type_.signature))
    return value
