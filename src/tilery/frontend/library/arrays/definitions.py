"""Declares NumPy functions. A parameter's annotation says what is made of its argument.

`Array`, `NDArray`  an array, also of a number or a sequence
`Viewed`            likewise; but of a NumPy scalar, a result without axes is a scalar too
`Integers`          an array as it is; a number or a sequence becomes one of `intp`, even of floats
`Operand`           an array, or a number that keeps its weak type
`Sizes`             a shape; code is made for each length that a list or a vector may have
`Expr`              an integer that is known at run time
`DType`             a dtype
`int`, `str`, `Ints`  an object that is known at compile time
`bool`, `Axes`      likewise, but code is made for each value that a variable may have
`Out`               the array that the result is copied to; the function itself ignores it

With `| None`, None stays None. Any other annotation leaves the value as it is.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, TypeVar

import numpy as np
from numpy.exceptions import AxisError

from tilery.errors import CompileError, InternalError
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import known_int
from tilery.frontend.core.control import branch
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.open_tuples import OpenTuple
from tilery.frontend.core.registry import METHODS, call, implements
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    NONE,
    Scalar,
    Static,
    Tuple,
    Value,
    constant,
    is_constant,
    python_object,
)
from tilery.frontend.library.arrays.coercions import refuse_if_numpy_accepts
from tilery.frontend.library.arrays.conversion import (
    as_array,
    as_operand,
    has_open_dtype,
    is_sequence,
    new_array,
)
from tilery.frontend.library.arrays.nests import unwrapped
from tilery.frontend.library.arrays.open_tuples import is_open, of_each_length
from tilery.frontend.library.arrays.outputs import computed_into
from tilery.frontend.library.scalars.dtypes import dtype_of
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.tuples import spread
from tilery.ir.build import FALSE
from tilery.ir.expressions import Const, Expr

F = TypeVar("F", bound=Callable[..., Any])

NDArray = Any
Viewed = Array
Integers = Any
Operand = Value
Sizes = Any
Ints = Any  # It is an int, or a tuple of them.
Axes = Any  # These are `Ints` that name axes of the first argument.
Out = Any


def known(b: Builder, value: Value, name: str) -> Any:
    """Return the Python object of a value that must be known at compile time."""
    if is_sequence(value):
        return tuple(known(b, item, name) for item in spread(b, value))
    if not is_constant(value):
        return known_int(b, value, f"'{name}'")
    found = python_object(convert.plain(value))
    return int(found) if isinstance(found, np.integer) else found


def _known_as(cls: type, b: Builder, value: Value, name: str) -> Any:
    found = known(b, value, name)
    if not isinstance(found, cls):
        b.fail(TypeError, f"'{name}' must be of type {cls.__name__}, not {value.describe()}")
    return found


def _known_truth(b: Builder, value: Value, name: str) -> bool:
    found = known(b, value, name)
    try:
        return bool(found)
    except ValueError:  # One of NumPy's modes of copying has no truth.
        b.refuse(f"'{name}' cannot be compiled as {found!r}", "Pass True or False.")


_CONVERSIONS: dict[str, Callable[[Builder, Value, str], Any]] = {
    "Value": lambda b, value, name: value,
    "Array": lambda b, value, name: as_array(b, value),
    "NDArray": lambda b, value, name: as_array(b, value),
    "Viewed": lambda b, value, name: as_array(b, value),
    "Integers": lambda b, value, name: as_array(b, value, np.dtype(np.intp)),
    "Operand": lambda b, value, name: as_operand(b, value),
    "Expr": lambda b, value, name: convert.index(b, value),
    "DType": lambda b, value, name: dtype_of(b, value),
    "int": partial(_known_as, int),
    "str": partial(_known_as, str),
    "bool": _known_truth,
    "Ints": known,
    "Axes": known,
}


def native(*names: object) -> Callable[[F], F]:
    """Register `implementation(b, ...)`. A string among the functions names a method."""

    def register(implementation: F) -> F:
        signature = inspect.signature(implementation)
        signature = signature.replace(parameters=list(signature.parameters.values())[1:])
        _register(names, signature, implementation)
        return implementation

    return register


def kernel(*names: object) -> Callable[[F], F]:
    """Do as `native` does, for a function that is written in the compiled subset and is inlined."""

    def register(function: F) -> F:
        @wraps(function)
        def inline(b: Builder, /, *args: Any, **kwargs: Any) -> Value:
            named = {name: _as_value(x) for name, x in kwargs.items()}
            return call(b, operator.call, Static(function), *map(_as_value, args), **named)

        _register(names, inspect.signature(function), inline)
        return function

    return register


def _as_value(argument: Any) -> Value:
    return argument if isinstance(argument, Value) else constant(argument)


def _register(
    names: Sequence[object], signature: inspect.Signature, implementation: Callable[..., Any]
) -> None:
    annotations = (parameter.annotation for parameter in signature.parameters.values())
    if not all(isinstance(x, str) or x is signature.empty for x in annotations):
        # As objects, `NDArray`, `Axes` and `Out` are all `Any`, and would convert nothing.
        raise InternalError(
            f"{implementation.__module__} needs `from __future__ import annotations`"
        )
    methods = [name for name in names if isinstance(name, str)]
    functions: list[Any] = [x for x in names if not isinstance(x, str)]
    functions = functions or [getattr(np.ndarray, methods[0])]

    def run(b: Builder, /, *args: Value, **kwargs: Value) -> Value:
        given = signature.bind(*args, **kwargs).arguments
        b.certain_failure = None
        try:
            result = _run(b, functions[0], implementation, signature, given)
        except Unreachable:
            if b.certain_failure is TypeError:
                refuse_if_numpy_accepts(b, functions[0], args, kwargs)
            raise
        if methods and isinstance(result, Array) and "out" in given:
            subject = next(iter(given.values()))
            if isinstance(subject, Scalar) and issubclass(subject.cls, np.generic):
                return unwrapped(b, result)  # A scalar's method gives no 0-d array.
        return result

    builder = inspect.Parameter("builder", inspect.Parameter.POSITIONAL_ONLY)
    parameters = [builder, *signature.parameters.values()]
    run.__dict__["__signature__"] = signature.replace(parameters=parameters)
    implements(*functions)(run)
    if any(str(x.annotation).startswith("Sizes") for x in signature.parameters.values()):
        implements(*functions, on=OpenTuple)(run)
    for name in methods:
        for cls in (Array, Scalar):
            METHODS.setdefault((cls, name), functions[0])


def _run(
    b: Builder,
    function: Callable[..., Any],
    implementation: Callable[..., Any],
    signature: inspect.Signature,
    given: dict[str, Any],
) -> Value:
    def again(name: str, value: Value) -> Value:
        """Start over, with a plainer value for one parameter."""
        is_variadic = signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
        changed = given | {name: (value,) if is_variadic else value}
        return _run(b, function, implementation, signature, changed)

    def case(name: str, choice: object) -> Value:
        with b.within((name, choice)):
            return again(name, constant(choice))

    def item_case(name: str, place: int, choice: int) -> Value:
        items = list(given[name].items)
        items[place] = constant(choice)
        with b.within((name, place, choice)):
            return again(name, Tuple(tuple(items)))

    converted: dict[str, Any] = {}
    for name, value in given.items():
        parameter = signature.parameters[name]
        annotation, _, optional = str(parameter.annotation).partition(" | ")
        conversion = _CONVERSIONS.get(annotation, _CONVERSIONS["Value"])
        is_variadic = parameter.kind is parameter.VAR_POSITIONAL
        single = value[0] if is_variadic and len(value) == 1 else value
        if annotation == "Sizes" and is_open(b, single):
            return each(b, partial(again, name), of_each_length(b, single))
        if is_variadic:
            converted[name] = tuple(conversion(b, item, name) for item in value)
        elif annotation == "Out" or (optional and value == NONE):
            converted[name] = None
        elif annotation == "bool" and _varies(b, value):
            paths = (partial(case, name, choice) for choice in (True, False))
            return branch(b, convert.truth(b, value), *paths)
        elif annotation == "Axes" and _varies(b, value):
            return _each_axis(b, value, next(iter(converted.values())).rank, partial(case, name))
        elif annotation == "Axes" and (place := _varying_item(b, value)) is not None:
            rank = next(iter(converted.values())).rank
            return _each_axis(b, value.items[place], rank, partial(item_case, name, place))
        elif name == "order" and value == Static("A") and _takes_array_first(signature):
            is_fortran = call(b, np.isfortran, next(iter(converted.values())))
            return branch(b, convert.truth(b, is_fortran), *(partial(case, name, x) for x in "FC"))
        elif annotation == "Viewed" and issubclass(value.cls, np.generic):
            return each(b, partial(unwrapped, b), again(name, as_array(b, value)))
        elif annotation in ("Array", "NDArray", "Viewed") and (
            isinstance(value, Tuple) or has_open_dtype(b, value)
        ):
            return each(b, partial(again, name), new_array(b, value, None))
        else:
            converted[name] = conversion(b, value, name)
    arguments = inspect.BoundArguments(signature, converted)

    def compute() -> Value:
        return _as_value(implementation(b, *arguments.args, **arguments.kwargs))

    has_out = given.get("out", NONE) != NONE and converted["out"] is None
    return computed_into(b, function, arguments, given["out"], compute) if has_out else compute()


def _takes_array_first(signature: inspect.Signature) -> bool:
    return next(iter(signature.parameters.values())).annotation in ("Array", "Viewed", "Operand")


def _varies(b: Builder, value: Value) -> bool:
    try:
        known(b, value, "")
    except CompileError:
        return isinstance(value, Scalar)
    return False


def _varying_item(b: Builder, value: Value) -> int | None:
    """Return the place of the first axis that varies, in a tuple of up to two."""
    items = value.items if isinstance(value, Tuple) and len(value.items) <= 2 else ()
    return next((place for place, item in enumerate(items) if _varies(b, item)), None)


def _each_axis(b: Builder, axis: Value, rank: int, case: Callable[[int], Value]) -> Value:
    given = convert.index(b, axis)
    index: Expr = b.let(expr_builders.wrap(given, Const(rank)))
    message = f"axis {{}} is out of bounds for array of dimension {rank}"
    b.check(expr_builders.in_range(index, rank) if rank else FALSE, AxisError, message, given)

    def from_axis(k: int) -> Value:
        if k == rank - 1:
            return case(k)
        return branch(b, expr_builders.eq(index, k), partial(case, k), partial(from_axis, k + 1))

    return from_axis(0)
