"""Calls of generator functions. One that cannot be inlined makes a struct of its variables."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Mapping
from dataclasses import replace
from types import GeneratorType
from typing import Any, NamedTuple

from tilery.errors import CompileError, UnsupportedValueError
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder, Mode
from tilery.frontend.core.iteration import (
    END,
    Body,
    Generator,
    Iterator,
    advance,
    returned,
    tracked,
)
from tilery.frontend.core.iterator_classes import class_of_generators_in
from tilery.frontend.core.registry import call, implements, method_alias
from tilery.frontend.core.single_use import Origin
from tilery.frontend.core.values import NONE, UNBOUND, Scalar, Tuple, Value, boolean, constant
from tilery.frontend.interpreter.closures import detached
from tilery.frontend.interpreter.frame import Keywords, Routine, open_calls
from tilery.frontend.interpreter.inlined_generators import inlined_generator
from tilery.frontend.interpreter.namespaces import EMPTY
from tilery.frontend.interpreter.state_machines import (
    FINISHED,
    GENERATOR,
    RESULT,
    RUNNING,
    STATE,
    UNSTARTED,
    UnsupportedYieldError,
    forward,
    has_yield,
    seeks,
    state_machine,
    suspend,
)
from tilery.frontend.interpreter.statements import keywords_dict
from tilery.frontend.objects.cursors import (
    IteratorModel,
    Resumable,
    item_of,
    iterator_family,
    present,
    resumable,
)
from tilery.frontend.objects.models import models
from tilery.frontend.objects.stop_iteration import inside_iterator, outside_iterator
from tilery.frontend.objects.struct_construction import new_struct
from tilery.syntax.names import body_of, own_nodes

_MAX_NESTING = 12  # A generator that is inlined into itself so often is taken to be recursive.


class Suspended(Resumable):
    """A generator with state. Its family's variant is its `_Code`."""


class _Code(NamedTuple):
    resume: Routine
    mode: Mode
    user: Hashable  # Unrelated uses do not share a family, and so do not slow each other down.


def call_generator(
    b: Builder, routine: Routine, types: Hashable, mode: Mode, arguments: Mapping[str, Value]
) -> Value:
    """Return what a call of a generator function gives."""
    origin = Origin.here(b, routine.node)
    anywhere = replace(origin, place=None)

    def with_state() -> Value:
        lengths = tuple(len(x.items) for x in arguments.values() if isinstance(x, Tuple))
        user = None if anywhere.has_state else (origin.place, lengths)
        return _suspended(b, routine, mode, arguments, user)

    def produce(body: Body) -> Value:
        is_deep = open_calls(b, routine) > _MAX_NESTING and not routine.is_library
        if is_deep or types in b.inlining:
            anywhere.needs_state()
        body = outside_iterator(b, body)
        with inside_iterator(b, is_library=routine.is_library):
            return inlined_generator(b, routine, types, mode, arguments, origin, body)

    # A consumer's body must not stand inside these.
    scopes = (x for x in own_nodes(*body_of(routine.node)) if isinstance(x, ast.Try | ast.With))
    if origin.has_state or anywhere.has_state or any(map(has_yield, scopes)):
        return with_state()
    return tracked(
        b, Generator(produce), origin, class_of_generators_in(routine.function), with_state
    )


def _suspended(
    b: Builder, routine: Routine, mode: Mode, arguments: Mapping[str, Value], user: Hashable
) -> Value:
    alone, captured, own_name = detached(b, routine)
    try:
        machine = state_machine(alone.node, survives_errors=routine.is_library)
    except UnsupportedYieldError as error:
        loc = routine.source.locate(error.node, routine.name, b.loc)
        hint = "Let it stand by itself, or collect the items in a list."
        raise CompileError(str(error), loc, hint) from None
    holders = (*((name, GENERATOR) for name in sorted(machine.fields)), *alone.holders)
    resume = Routine(machine.resume, routine.function, routine.source, EMPTY, holders=holders)
    fields = {name: _storable(b, value) for name, value in {**arguments, **captured}.items()}
    fields |= {STATE: constant(UNSTARTED), RESULT: NONE} | ({own_name: routine} if own_name else {})
    family = iterator_family(_Generator, _Code(resume, mode, user))
    return new_struct(b, replace(family, cls=class_of_generators_in(routine.function)), **fields)


def _storable(b: Builder, value: Value) -> Value:
    """Return the value, with state for its iterators. Otherwise each would cost a restart."""
    if isinstance(value, Keywords):
        return keywords_dict(b, value)
    if isinstance(value, Tuple):
        return replace(value, items=tuple(_storable(b, item) for item in value.items))
    return call(b, resumable, value) if isinstance(value, Iterator) else value


@implements(forward, on=Suspended, first=True, unions=True)
def _resume(b: Builder, generator: Suspended, sent: Value = NONE, position: Value = NONE) -> Value:
    code = generator.family.variant
    assert isinstance(code, _Code)
    if open_calls(b, code.resume):  # It is either running, or was ended by an exception.
        is_idle = expr_builders.ne(convert.index(b, generator.load(b, STATE)), RUNNING)
        b.check(is_idle, UnsupportedValueError, "a generator may be resuming itself")
    outer, b.mode = b.mode, code.mode._replace(handled_errors=b.mode.handled_errors)
    try:
        with inside_iterator(b, is_library=code.resume.is_library):
            return call(b, code.resume, generator, sent)
    finally:
        b.mode = outer


implements(advance, on=Suspended)(_resume)


@implements(suspend)
def _suspend(b: Builder, generator: Suspended, number: Scalar) -> None:
    generator.store(b, STATE, number)
    generator.store(b, f"reached{number.constant}__", UNBOUND)  # Only its name matters.


@implements(seeks)
def _seeks(b: Builder, generator: Suspended, at: Value, first: Scalar, last: Scalar) -> Value:
    """Ignore the yields that are never reached, so that code which a type rules out stays dead."""
    fields, state = generator.names(b), convert.index(b, at)
    numbers = [n for n in range(first.constant, last.constant + 1) if f"reached{n}__" in fields]
    if len(numbers) < 3:
        return boolean(expr_builders.any_of(expr_builders.eq(state, n) for n in numbers))
    bounds = expr_builders.le(numbers[0], state), expr_builders.le(state, numbers[-1])
    return boolean(expr_builders.and_(*bounds))


@implements(forward)
def _forward(b: Builder, source: Value, sent: Value, position: Value) -> Value:
    if sent != NONE:
        b.fail(UnsupportedValueError, "only a generator can be sent a value")
    return call(b, item_of, source, position)


@implements(returned, on=Suspended)
def _returned(b: Builder, generator: Suspended) -> Value:
    result = generator.load(b, RESULT)
    generator.store(b, RESULT, NONE)
    return result


@models(GeneratorType, kind=Suspended, constructs=False)
class _Generator(IteratorModel):
    state__: int

    def send(self, value: Any, /) -> Any:
        if value is not None and self.state__ == UNSTARTED:
            raise TypeError("can't send non-None value to a just-started generator")
        item = forward(self, value)
        return next(self) if item is END else present(item)

    def close(self) -> None:
        self.state__ = FINISHED


def _send(items: Any, value: Any, /) -> Any:
    return resumable(items).send(value)


def _close(items: Any, /) -> None:
    resumable(items).close()


method_alias(Generator, "send", _send)
method_alias(Generator, "close", _close)
