"""Translates comprehensions and generator expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from tilery.frontend.core.control import branch
from tilery.frontend.core.iteration import Body, Generator, for_each, tracked
from tilery.frontend.core.iterator_classes import class_of_generators_in
from tilery.frontend.core.registry import call
from tilery.frontend.core.single_use import Origin, Ticket
from tilery.frontend.core.values import (
    Tuple,
    Value,
)
from tilery.frontend.interpreter.frame import Frame, Routine
from tilery.frontend.interpreter.list_displays import as_tuple
from tilery.frontend.interpreter.namespaces import Namespace
from tilery.frontend.interpreter.narrowing import assume
from tilery.frontend.library.tables.dicts import record_of
from tilery.frontend.library.tables.record_dicts import record_behind
from tilery.frontend.objects.cursors import resumable
from tilery.frontend.objects.stop_iteration import inside_iterator, outside_iterator
from tilery.ir.build import TRUE
from tilery.ir.expressions import Expr
from tilery.syntax.closures import function_of
from tilery.syntax.names import bound_names, read_names
from tilery.syntax.source import FunctionNode


class Expressions(NamedTuple):
    """The functions of `expressions`, which imports this file."""

    evaluate: Callable[[Frame, ast.expr], Value]
    evaluate_iterable: Callable[[Frame, ast.expr], Value]
    condition: Callable[[Frame, ast.expr], Expr]
    assign: Callable[[Frame, ast.expr, Value], None]


def inner_routine(frame: Frame, node: FunctionNode) -> Routine:
    outer, around = frame.routine, frame.namespace
    inner = Routine(node, outer.function, outer.source, around, loop_depth=around.loop_depth)
    return replace(inner, translation=frame.b.translation, mode=frame.b.mode)


def generator_expression(frame: Frame, node: ast.GeneratorExp, x: Expressions) -> Value:
    """Return a generator. The variables that it reads stay alive until it has run."""
    b, origin = frame.b, Origin.here(frame.b, node)
    first = x.evaluate_iterable(frame, node.generators[0].iter)

    def with_state() -> Value:
        unstarted.use(b)
        source = call(b, resumable, first)
        return call(b, resumable, call(b, inner_routine(frame, function_of(node)), source))

    unstarted, running = Ticket(b), [False]
    if origin.has_state:
        return with_state()
    items = items_of(frame, node, x, first)
    later = read_names(node.elt, *node.generators[0].ifs, *node.generators[1:])
    frame.lazy_reads.append((later, lambda: running[0] or unstarted.is_valid(b)))

    def produce(body: Body) -> None:
        unstarted.use(b)
        running[0], body = True, outside_iterator(b, body)
        try:
            with inside_iterator(b, is_library=frame.is_library):
                items.produce(body)
        finally:
            running[0] = False

    cls = class_of_generators_in(frame.routine.function)
    return tracked(b, Generator(produce), origin, cls, with_state)


def dict_comprehension(frame: Frame, node: ast.DictComp, x: Expressions) -> Value:
    """Return the dict. One that has just the keys of a record is a record too."""
    b, clause = frame.b, node.generators[0]
    source = x.evaluate(frame, as_tuple(clause.iter, nested=False))
    items = items_of(frame, node, x, source)
    name = (getattr(clause.target, "elts", None) or [clause.target])[0]
    keeps_keys = getattr(node.key, "id", None) == getattr(name, "id", "")
    if keeps_keys and not (clause.ifs or node.generators[1:]) and record_behind(b, source):
        return record_of(b, items)
    return call(b, dict, items)


def items_of(
    frame: Frame,
    node: ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp,
    x: Expressions,
    given: Value | None = None,
) -> Generator:
    """Return what a comprehension yields. Its first iterable may have been evaluated already."""
    b, inner, own_mode = frame.b, copy(frame), frame.b.mode
    first = given or x.evaluate_iterable(frame, node.generators[0].iter)
    with b.within((node, "variables")):
        names = bound_names(*(clause.target for clause in node.generators))
        inner.namespace = Namespace.enter(b, node, names, frame.namespace, {})

    def run(clauses: Sequence[ast.comprehension], iterable: Value, body: Body) -> None:
        clause, *rest = clauses

        def passed() -> None:
            assume(inner, ast.BoolOp(ast.And(), clause.ifs), True, x.evaluate)
            if rest:
                run(rest, x.evaluate(inner, rest[0].iter), body)
            elif isinstance(node, ast.DictComp):
                body(Tuple((x.evaluate(inner, node.key), x.evaluate(inner, node.value))))
            else:
                body(x.evaluate(inner, node.elt))

        def step(item: Value) -> None:
            x.assign(inner, clause.target, item)
            tests = ast.BoolOp(ast.And(), clause.ifs)
            branch(b, x.condition(inner, tests) if clause.ifs else TRUE, passed)
            inner.keep(bound_names(*(c.target for c in node.generators[: -len(clauses)])))

        with b.within(clause):
            name = getattr(clause.target, "id", "k")
            for_each(b, iterable, step, name, may_roll=not frame.is_library)

    def produce(body: Body) -> None:
        consumer = b.mode

        def consume(item: Value) -> None:
            with b.in_mode(consumer):
                body(item)

        with b.in_mode(own_mode._replace(handled_errors=consumer.handled_errors)):
            run(node.generators, first, consume)
        inner.namespace.forget_holders(b)

    return Generator(produce)
