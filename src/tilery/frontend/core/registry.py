"""Which builtin, NumPy and library functions compile, and how a call finds its implementation.

Operators count as the functions of the `operator` module. An implementation takes the builder and
then the call's arguments as values, under Python's own parameter names.
"""

from __future__ import annotations

import inspect
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from tilery.abi.introspection import is_library
from tilery.dialect import PYTHON
from tilery.errors import CompileError, InternalError
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.constant_texts import as_constants, retry_with_constants
from tilery.frontend.core.open_tuples import OpenTuple
from tilery.frontend.core.rules import Rule
from tilery.frontend.core.unions import Operation, each
from tilery.frontend.core.values import NONE, Method, Static, Union, Value, alternatives

F = TypeVar("F", bound=Callable[..., Any])
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
Test = Callable[[Builder, tuple[Value, ...]], bool]


@dataclass(frozen=True)
class Overload:
    implementation: Operation
    on: type[Value]
    first: bool
    unions: bool
    when: Test | None = None

    def applies(self, b: Builder, args: tuple[Value, ...]) -> bool:
        if self.when:
            return self.when(b, args)
        candidates = args[:1] if self.first else args
        return self.on is Value or any(isinstance(arg, self.on) for arg in candidates)


FUNCTIONS: dict[object, list[Overload]] = defaultdict(list)
METHODS: dict[tuple[type[Value], str], Callable[..., object]] = {}
ATTRIBUTES: dict[tuple[type[Value], str], Callable[[Builder, Any], Value]] = {}
# Each says what a subscript makes of a library's own object, such as `np.mgrid`.
SUBSCRIPTED: dict[Value, Callable[[Builder, Value], Value]] = {}
# Each calls the library's own function at run time, and takes that after the builder.
DELEGATES: dict[object, Callable[..., Value]] = {}
# Each stands in for a function where source code calls it, but not where the compiler does.
FROM_SOURCE: dict[object, Callable[..., Value]] = {}


def implements(
    *functions: object,
    on: type[Value] = Value,
    first: bool = False,
    unions: bool = False,
    when: Test | None = None,
) -> Callable[[F], F]:
    """Register `implementation(b, *args, **kwargs)` for these functions.

    With `on`, it is for calls in which some argument (or the `first`) is of that class; these go
    ahead of the general one. With `unions`, it gets a `Union` as it is, not one type at a time.
    With `when`, it is for the calls whose arguments pass that test, and `on` gives only its turn.
    Raise InternalError if another implementation has the same calls, since only one could be used.
    """

    def register(implementation: F) -> F:
        for function in functions:
            overloads = FUNCTIONS[function]
            if any((other.on, other.first) == (on, first) for other in overloads):
                raise InternalError(f"{name_of(function)} has an implementation already")
            overloads.append(Overload(implementation, on, first, unions, when))
            overloads.sort(key=lambda overload: (-overload.on.precedence, not overload.first))
        _candidates.cache_clear()
        return implementation

    return register


def kernel_for(*functions: object, on: type[Value] = Value) -> Callable[[F], F]:
    """Register a function that is itself written in the compiled subset, and is inlined."""

    def register(kernel: F) -> F:
        def inline(b: Builder, /, *args: Value, **kwargs: Value) -> Value:
            return call(b, operator.call, Static(kernel), *args, **kwargs)

        inline.__dict__["__wrapped_kernel__"] = kernel
        implements(*functions, on=on, unions=True)(inline)
        return kernel

    return register


def method(cls: type[Value], *names: str, unions: bool = False) -> Callable[[F], F]:
    """Register `implementation(b, receiver, *args, **kwargs)` as methods."""

    def register(implementation: F) -> F:
        if implementation not in FUNCTIONS:
            implements(implementation, unions=unions)(implementation)
        for name in names:
            method_alias(cls, name, implementation)
        return implementation

    return register


def method_alias(cls: type[Value], name: str, function: Callable[..., object]) -> None:
    """Make `x.name(...)` mean `function(x, ...)`."""
    METHODS[cls, name] = function


def attribute(cls: type[Value], name: str) -> Callable[[F], F]:
    def register(getter: F) -> F:
        ATTRIBUTES[cls, name] = getter
        return getter

    return register


def is_implemented(function: object) -> bool:
    is_key = callable(function) and isinstance(function, Hashable)
    return is_key and (function in FUNCTIONS or function in DELEGATES)


def kernel_of(function: object) -> FunctionType | None:
    """Return the function in the compiled subset that alone implements this one, if any does."""
    overloads = FUNCTIONS.get(function, ()) if is_implemented(function) else ()
    kernels = [getattr(x.implementation, "__wrapped_kernel__", None) for x in overloads]
    return kernels[0] if len(kernels) == 1 else None


def call(b: Builder, function: object, /, *args: Value, **kwargs: Value) -> Value:
    """Call a registered function, a Python function, or a value that is one of those."""
    if isinstance(function, Union):
        return each(b, lambda one: call(b, one, *args, **kwargs), function)
    if isinstance(function, Method):
        return call(b, function.function, function.receiver, *args, **kwargs)
    if not (b.mode.dialect == PYTHON or b.mode.in_library) and function is not operator.call:
        plain = function.value if isinstance(function, Static) else function
        if result := b.rules.intercept(b, plain, args, kwargs):
            return result
        if (rules := b.rules.rules_for(plain)) or is_implemented(plain):
            with b.in_library():
                return _call_by_rule(b, rules, function, args, kwargs)
    if isinstance(function, Static) and is_implemented(function.value):
        function = function.value
        if function in FROM_SOURCE:
            return FROM_SOURCE[function](b, *args, **kwargs)
    if not is_implemented(function):
        callee = function if isinstance(function, Value) else Static(function)
        return call(b, operator.call, callee, *args, **kwargs)
    if function is operator.call:
        return _call_overload(b, function, args, kwargs)
    site = function, b.loc
    if site in b.translation.texts.split_calls:
        args, kwargs = (
            tuple(map(as_constants, args)),
            {k: as_constants(x) for k, x in kwargs.items()},
        )
    try:
        return _call_or_delegate(b, function, args, kwargs)
    except CompileError:
        retry_with_constants(b, site, (*args, *kwargs.values()))
        raise


def _call_by_rule(
    b: Builder,
    rules: Sequence[Rule],
    function: object,
    args: tuple[Value, ...],
    kwargs: dict[str, Value],
) -> Value:
    rules = [rule for rule in rules if _accepts(rule, len(args), tuple(kwargs))]
    if not rules:
        return call(b, function, *args, **kwargs)

    def run(*values: Value) -> Value:
        positional, named = values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True))
        results = (rule(b, *positional, **named) for rule in rules)
        return next(filter(None, results), None) or call(b, function, *positional, **named)

    return b.share(each(b, run, *args, *kwargs.values()))


def _call_or_delegate(
    b: Builder, function: object, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> Value:
    if function not in DELEGATES:
        return _call_overload(b, function, args, kwargs)
    delegation = b.translation.delegation
    site = function, b.loc, tuple(value.describe() for value in (*args, *kwargs.values()))
    try:
        if function in FUNCTIONS and site not in delegation.refusals:
            return _call_overload(b, function, args, kwargs)
        return b.share(DELEGATES[function](b, function, *args, **kwargs))
    except CompileError as error:
        if site in delegation.refusals:
            raise delegation.refusals[site] from None
        if function in FUNCTIONS:
            delegation.latest = site, error
        raise


def call_next(b: Builder, function: object, after: type[Value], *args: Value) -> Value:
    """Call the overload that would be used if no class of this precedence or more had one."""
    overloads = (x for x in FUNCTIONS[function] if x.on.precedence < after.precedence)
    overload = next((x for x in overloads if x.applies(b, args)), None) or _refuse(
        b, function, args
    )
    return overload.implementation(b, *args) or NONE


def _call_overload(
    b: Builder, function: object, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> Value:
    def run(overload: Overload, *values: Value) -> Value:
        positional, named = values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True))
        if not _accepts(overload.implementation, len(args), tuple(kwargs)):
            _fail_if_python_would(b, function, positional, named)
            signature = _signature(overload.implementation)
            check_arguments(b, name_of(function), signature, positional, named)
        return overload.implementation(b, *positional, **named) or NONE

    values = (*args, *kwargs.values())
    overload = _overload(b, function, values)
    if overload and overload.unions:
        return b.share(run(overload, *values))

    def run_plain(*plain: Value) -> Value:
        return run(_overload(b, function, plain) or _refuse(b, function, plain), *plain)

    return b.share(each(b, run_plain, *values))


def _fail_if_python_would(
    b: Builder, function: Any, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> None:
    """Emit TypeError if the real function has a signature, and that rejects the arguments too."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        if not is_library(getattr(function, "__module__", None) or ""):
            b.fail(TypeError, f"{name_of(function)}(): {error}")


def _overload(b: Builder, function: object, args: tuple[Value, ...]) -> Overload | None:
    """Return the overload to use, or None if there is none or that depends on a union's type."""
    classes = tuple(map(type, args))
    if Union not in classes and OpenTuple not in classes:
        candidates = _candidates(function, classes)
        return next((x for x in candidates if x.applies(b, args)), None)
    if OpenTuple in classes and name_of(function).startswith("np."):
        return next((x for x in FUNCTIONS[function] if x.on is OpenTuple), None)
    possible = tuple(case for arg in args if isinstance(arg, Union) for case in alternatives(arg))
    for overload in FUNCTIONS[function]:
        if overload.applies(b, args):
            return overload
        cases = alternatives(args[0]) if overload.first and args else possible
        if any(isinstance(case, overload.on) for case in cases):
            return None
    return None


@cache
def _candidates(function: object, classes: tuple[type, ...]) -> tuple[Overload, ...]:
    """Return those of a function's overloads that may take values of these classes."""

    def may_apply(x: Overload) -> bool:
        given = classes[:1] if x.first else classes
        looks_at_values = bool(x.when) or type(x.on) is not type
        return looks_at_values or x.on is Value or any(issubclass(cls, x.on) for cls in given)

    return tuple(filter(may_apply, FUNCTIONS[function]))


def _refuse(b: Builder, function: object, args: tuple[Value, ...]) -> Overload:
    types = ", ".join(arg.describe() for arg in args)
    b.refuse(f"{name_of(function)}({types}) cannot be compiled", SEE_DOCS)


SEE_DOCS = (
    "docs/user/language.md, docs/user/objects.md and docs/user/numpy.md list what compiles. "
    "Do the rest outside the kernel, or use jit."
)


def refuse_own_method(b: Builder, value: Value, *names: str) -> None:
    """Raise CompileError if the value's class has one of these methods.

    This comes before a `TypeError`, which Python would not raise for such a class.
    """
    if own := [name for name in names if name in dir(value.cls)]:
        b.refuse(f"{value.describe()}.{own[0]} cannot be compiled", SEE_DOCS)


def name_of(function: object) -> str:
    module = getattr(function, "__module__", None) or ""
    name = getattr(function, "__name__", type(function).__name__)
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        return f"np.{ufunc.__name__}.{name}"
    if module.startswith("tilery"):
        return next((key[1] for key, x in METHODS.items() if x is function), name.strip("_"))
    if module in ("builtins", "io") or not module:
        return str(getattr(function, "__qualname__", name))
    if module.startswith("_"):
        return name.rstrip("_")
    return f"{module.replace('numpy', 'np').replace('posix', 'os')}.{name}"


@cache
def _signature(implementation: Operation) -> inspect.Signature:
    if kernel := getattr(implementation, "__wrapped_kernel__", None):
        return inspect.signature(kernel)
    signature = inspect.signature(implementation)
    return signature.replace(parameters=list(signature.parameters.values())[1:])


@cache
def _accepts(implementation: Operation, count: int, names: tuple[str, ...]) -> bool:
    try:
        _signature(implementation).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True


def check_arguments(
    b: Builder,
    name: str,
    signature: inspect.Signature,
    args: tuple[Value, ...],
    kwargs: dict[str, Value],
) -> None:
    """Raise CompileError if the signature of the function of this name rejects the arguments."""
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        # The names of other parameters are our own.
        named = ", ".join(x.name for x in signature.parameters.values() if x.kind in _NAMED)
        hint = f"Compiled code has {name}({named})." if named else SEE_DOCS
        b.refuse(f"{name}(): {error}", hint)
