"""Exceptions as values. One that no handler reads costs nothing, since it is only a record."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace

from tilery.abi.classes import MemberKind
from tilery.abi.introspection import is_fixed
from tilery.errors import UnsupportedValueError
from tilery.frontend.core import boundary, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.registry import attribute, call, implements, method
from tilery.frontend.core.type_sets import RecordType, TypeSet, choose
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    NONE,
    UNBOUND,
    Scalar,
    Static,
    Tuple,
    Union,
    Value,
    boolean,
    cases,
    constant,
    integer,
)
from tilery.frontend.objects.exception_model import BaseExceptionModel
from tilery.frontend.objects.exceptions import Deferred, snapshot
from tilery.frontend.objects.members import find_in_class
from tilery.frontend.objects.models import Object
from tilery.frontend.objects.struct_construction import construct, new_struct
from tilery.frontend.objects.structs import Family, Struct
from tilery.ir.expressions import Expr
from tilery.runtime import exceptions

NO_CAUSE, NO_TRACE = constant(False), constant(0)
_MAX_CHAIN = 4  # So many causes and contexts are kept, or a loop's types would never settle.
# These do more with their arguments than keep them.
_SPECIAL = (
    BaseExceptionGroup,
    ImportError,
    OSError,
    StopIteration,
    SyntaxError,
    SystemExit,
    UnicodeError,
)


@dataclass(frozen=True)
class ExceptionInstance(Object):
    """An instance of a class of the user's. `args` is a field like any other."""


@dataclass(frozen=True)
class ExceptionObject(Value):
    """An exception and its history. `runtime.exceptions` describes the trace."""

    precedence = 7

    of: type[BaseException]
    # This is the tuple of its arguments, an `ExceptionInstance`, or a `Deferred` call of its class.
    state: Value
    trace: Value = NO_TRACE
    cause: Value = NO_CAUSE
    context: Value = NONE

    @property
    def cls(self) -> type[BaseException]:
        return self.of

    @property
    def contents(self) -> tuple[Value, ...]:
        return self.state, self.trace, self.cause, self.context

    @property
    def has_history(self) -> bool:
        return self.contents[1:] != (NO_TRACE, NO_CAUSE, NONE)

    def map_exprs(self, function: Callable[[Expr], Expr]) -> ExceptionObject:
        return ExceptionObject(self.of, *(x.map_exprs(function) for x in self.contents))

    def value_type(self) -> RecordType:
        cls: type = self.of
        return RecordType(_unpacked, cls, tuple(map(TypeSet.of, self.contents)))

    def passing(self, b: Builder) -> ExceptionObject:
        """Return it with the line at hand added to its traceback."""
        places = b.translation.raise_places
        if b.loc not in places:
            places.append(b.loc)
        assert isinstance(self.trace, Scalar)
        old, base = self.trace.expr, exceptions.TRACE_BASE
        has_room = expr_builders.lt(old, exceptions.FULL_TRACE)
        kept = expr_builders.select(has_room, old, expr_builders.floordiv(old, base))
        trace = expr_builders.add(expr_builders.mul(kept, base), places.index(b.loc) + 1)
        return replace(self, trace=integer(b.let(trace)))


def _unpacked(contents: tuple[Value, ...], cls: type[BaseException]) -> ExceptionObject:
    return ExceptionObject(cls, *contents)


def shortened(chain: Value, length: int = _MAX_CHAIN) -> Value:
    """Return a cause or a context without the far end of its own chain."""

    def cut(one: Value) -> Value:
        if not isinstance(one, ExceptionObject):
            return one
        if length == 1:
            return replace(one, cause=NO_CAUSE, context=NONE)
        cause, context = (shortened(x, length - 1) for x in (one.cause, one.context))
        return replace(one, cause=cause, context=context)

    return _by_cases(chain, cut)


def _by_cases(value: Value, change: Callable[[Value], Value]) -> Value:
    if isinstance(value, Union):
        return Union(tuple((when, change(case)) for when, case in value.cases))
    return change(value)


# Making exceptions


def new_exception(
    b: Builder, cls: type[BaseException], args: tuple[Value, ...], kwargs: Mapping[str, Value]
) -> Value:
    """Return the result of a call of the class."""
    if issubclass(cls, BaseExceptionGroup) or (cls is OSError and len(args) > 1):
        b.refuse(f"the arguments of this {cls.__name__} decide its class", "Raise it at once.")
    args = tuple(snapshot(b, x) for x in args)
    kwargs = {name: snapshot(b, x) for name, x in kwargs.items()}
    if is_fixed(cls.__module__):
        return with_identity(b, by_python(cls, args, kwargs))
    new, init = (find_in_class(b, cls, name) for name in ("__new__", "__init__"))
    assert new
    assert init
    if issubclass(cls, _SPECIAL) or not is_fixed(new.owner.__module__) or type(cls) is not type:
        if not all(is_fixed(x.owner.__module__) for x in (new, init)):
            b.refuse(f"the constructor of {cls.__name__} cannot be compiled", "Raise it at once.")
        return by_python(cls, args, kwargs)

    def initialise(instance: Struct) -> None:
        instance.store(b, "args", Tuple(args))
        call(b, init.bound(b, instance, cls), *args, **kwargs)

    return construct(b, Family(cls, ExceptionInstance), initialise)


def by_python(
    cls: type[BaseException], args: tuple[Value, ...], kwargs: Mapping[str, Value]
) -> ExceptionObject:
    """Return an exception whose class is called only when it leaves the kernel."""
    return ExceptionObject(cls, Deferred(cls, cls, args, kwargs) if kwargs else Tuple(args))


def _identity_key(cls: type) -> Hashable:
    return "identity", cls


def with_identity(b: Builder, exception: ExceptionObject) -> ExceptionObject:
    """Return a builtin exception with a struct for its state, if its class has come to need one."""
    cls, state = exception.cls, exception.state
    if _identity_key(cls) not in b.translation.tiers or not isinstance(state, Tuple):
        return exception
    return replace(exception, state=new_struct(b, Family(cls, ExceptionInstance), args=state))


def instance_of(b: Builder, exception: ExceptionObject) -> ExceptionInstance:
    """Return the struct of an exception to change or compare. Raise Restart to give it one."""
    cls, state = exception.cls, exception.state
    if isinstance(state, ExceptionInstance):
        return state
    is_plain = cls.__module__ in ("builtins", "numpy.linalg") and not issubclass(cls, _SPECIAL)
    if is_plain and _identity_key(cls) not in b.translation.tiers:
        b.translation.move_to_tier(_identity_key(cls), 1)
    b.refuse(f"this {cls.__name__} cannot be changed or compared", "Raise a new exception from it.")


def from_message(
    cls: type[BaseException], message: str, *values: Expr, is_exact: bool = True
) -> ExceptionObject:
    """Return the exception of a check that has failed."""
    if is_exact and not values:
        return ExceptionObject(cls, Tuple((Static(message.format()),) if message else ()))
    function = exceptions.message if is_exact else exceptions.paraphrase
    text = Deferred(str, function, (Static(message), *map(Scalar.numpy, values)))
    return ExceptionObject(cls, Tuple((text,)))


_BUILTIN = [
    x for x in vars(builtins).values() if isinstance(x, type) and issubclass(x, BaseException)
]


@implements(*{x.__init__ for x in _BUILTIN if not issubclass(x, _SPECIAL)}, unions=True)
def _init(b: Builder, instance: Value, /, *args: Value) -> None:
    call(b, BaseExceptionModel.__init__, instance, *args)


# Using them


def _require_exact(b: Builder, state: Value) -> None:
    """Make it a limit to read a message that is not Python's."""
    for item in state.items if isinstance(state, Tuple) else ():
        for when, text in cases(item):
            if isinstance(text, Deferred) and text.function is exceptions.paraphrase:
                message = "compiled code cannot word this exception as Python does"
                b.check(expr_builders.not_(when), UnsupportedValueError, message)


@attribute(ExceptionObject, "args")
def _arguments(b: Builder, exception: ExceptionObject) -> Value:
    def of_state(state: Value) -> Value:
        _require_exact(b, state)
        if isinstance(state, ExceptionInstance):
            return state.load(b, "args")
        if not isinstance(state, Tuple) or (issubclass(exception.cls, OSError) and state.items[2:]):
            b.refuse(f"{exception.describe()}.args cannot be compiled here", "Use str() of it.")
        return state

    return each(b, of_state, exception.state)


attribute(ExceptionObject, "__class__")(lambda b, x: Static(x.cls))
attribute(ExceptionObject, "__context__")(lambda b, x: x.context)


@attribute(ExceptionObject, "__cause__")
def _cause(b: Builder, exception: ExceptionObject) -> Value:
    return choose(b, [(when, NONE if x == NO_CAUSE else x) for when, x in cases(exception.cause)])


@attribute(ExceptionObject, "__suppress_context__")
def _suppresses_context(b: Builder, exception: ExceptionObject) -> Value:
    given = (when for when, x in cases(exception.cause) if x != NO_CAUSE)
    return boolean(expr_builders.any_of(given))


@attribute(ExceptionObject, "value")
def _value(b: Builder, exception: ExceptionObject) -> Value:
    if exception.cls is not StopIteration:
        b.refuse(f"{exception.describe()}.value cannot be compiled", "Use its `args`.")
    return each(b, lambda args: (*args.items, NONE)[0], exception.state)


@method(ExceptionObject, "add_note")
def _add_note(b: Builder, exception: ExceptionObject, note: Value, /) -> None:
    call(b, BaseExceptionModel.add_note, instance_of(b, exception), note)


@implements(str, on=ExceptionObject)
def _str(b: Builder, exception: ExceptionObject, /) -> Value:
    def text(state: Value) -> Value:
        _require_exact(b, state)
        if isinstance(state, ExceptionInstance):
            return call(b, str, state)
        of_one = {BaseException.__str__: str, KeyError.__str__: repr}.get(exception.cls.__str__)
        if not (of_one and isinstance(state, Tuple) and is_fixed(exception.cls.__module__)):
            return Deferred(str, str, (exception,))
        if len(state.items) == 1:
            return call(b, of_one, state.items[0])
        return call(b, str, state) if state.items else Static("")

    return each(b, text, exception.state)


@implements(str, on=ExceptionInstance)
def _str_of_instance(b: Builder, instance: ExceptionInstance, /) -> Value:
    own = find_in_class(b, instance.cls, "__str__")
    if not own or own.kind is not MemberKind.METHOD:
        return Deferred(str, str, (instance,))
    return call(b, own.bound(b, instance, instance.cls))


@implements(operator.is_, operator.eq, on=ExceptionObject)
def _is(b: Builder, x: Value, y: Value, /) -> Value:
    if x is y or x.cls is not y.cls:
        return constant(x is y)
    states = [instance_of(b, z) if isinstance(z, ExceptionObject) else z for z in (x, y)]
    return call(b, operator.is_, *states)


@boundary.sender(ExceptionObject)
def _send(b: Builder, exception: ExceptionObject, exact: bool, held: Expr) -> boundary.Sent:
    def made(state: Value) -> Value:
        return Deferred(cls, cls, state.items) if isinstance(state, Tuple) else state

    cls, places = exception.cls, Static(b.translation.raise_places)
    parts = (_by_cases(exception.state, made), places, *exception.contents[1:])
    return boundary.send(b, Deferred(cls, exceptions.completed, parts), exact=True, held=held)


@boundary.sender(ExceptionInstance)
def _send_instance(b: Builder, instance: Struct, exact: bool, held: Expr) -> boundary.Sent:
    def attribute(name: str) -> Value:
        field = cases(instance.get(b, name))
        pairs = ((when, Tuple(() if x == UNBOUND else (Static(name), x))) for when, x in field)
        return choose(b, list(pairs))

    attributes = branch(b, held, lambda: Tuple(tuple(map(attribute, instance.names(b)))))
    whole = Deferred(instance.cls, exceptions.restored, (Static(instance.cls), attributes))
    return boundary.send(b, whole, exact=True, held=held)
