"""Marks, in a debug build, where each line begins and what the source variables then hold."""

from __future__ import annotations

import ast
from collections.abc import Iterator

import numpy as np

from tilery.abi.references import Lookup
from tilery.frontend.core import expr_builders
from tilery.frontend.core.bindings import Variable
from tilery.frontend.core.values import Scalar, Tuple, Value, cases
from tilery.frontend.core.variables import value_of
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.interpreter.namespaces import Namespace
from tilery.frontend.objects.array import Array
from tilery.ir.expressions import AddressOf, Expr
from tilery.ir.statements import Local, Stop
from tilery.ir.types import of_dtype
from tilery.syntax.names import bound_names


def at_function(frame: Frame) -> None:
    if _is_debugged(frame):
        frame.b.frames[frame.routine.name, frame.caller] = frame
        if not frame.routine.source.is_region:
            _stop(frame, frame.routine.node)


def at_statement(frame: Frame, stmt: ast.stmt) -> None:
    """Stop before a statement. A loop stops at its head instead, once in each iteration."""
    if not _is_debugged(frame):
        return
    if not isinstance(stmt, ast.For | ast.While) and stmt.lineno != frame.stopped_line:
        _stop(frame, stmt)
    body = frame.routine.node.body
    if isinstance(body, list) and stmt in body:
        # These stay in scope to the function's end, so they can be shown after their last use.
        changing = bound_names(stmt) | frame.symbols.captured
        frame.remembered = {
            name: value
            for name, value in _variables(frame).items()
            if value is not None and name not in changing
        }


def at_iteration(frame: Frame, loop: ast.For | ast.While) -> None:
    """Stop at a loop's head, unless that would keep a perfect nest from being reordered."""
    is_outer = isinstance(loop, ast.For) and isinstance(loop.body[0], ast.For)
    if _is_debugged(frame) and not is_outer:
        _stop(frame, loop)


def _is_debugged(frame: Frame) -> bool:
    return frame.b.translation.debug and not frame.is_library


def _stop(frame: Frame, node: ast.stmt | ast.expr) -> None:
    b = frame.b
    frame.stopped_line = node.lineno
    loc = frame.routine.source.locate(node, frame.routine.name, frame.caller)
    shown: list[Local] = []
    values: list[Expr] = []
    buffers = []
    for depth, place in enumerate(loc.stack()):
        owner = b.frames.get((place.function, place.caller))
        for name, value in _variables(owner).items() if owner else ():
            local, parts = _describe(Local(name, depth), value)
            shown.append(local)
            values += parts
            if isinstance(value, Array):
                buffers.append((local.key, AddressOf(value.buffer)))
    b.draft.items.append(Stop(tuple(shown), tuple(values), loc=loc, variables=tuple(buffers)))


def _variables(frame: Frame) -> dict[str, Value | None]:
    """Return all that the function's code can name. A local without a value here maps to None."""
    b, found = frame.b, dict[str, Value | None]()
    for reference, (value, _) in b.captured.items():
        is_own = reference.source is frame.routine.function and not reference.attributes
        if (
            is_own
            and reference.kind in (Lookup.GLOBAL, Lookup.CELL)
            and isinstance(value, Scalar | Array)
        ):
            found[reference.name] = value
    found |= dict.fromkeys(sorted(frame.namespace.names))
    found |= frame.remembered
    found |= {name: Scalar.numpy(counter) for name, counter in frame.loop_variables}
    for name in dict.fromkeys(_names(frame.namespace)):
        variable = frame.namespace.find(name)
        assert isinstance(variable, Variable)
        if binding := b.bindings.get(variable):
            found[name] = value_of(b, binding)
    return {name: value for name, value in found.items() if name.isidentifier()}


def _names(namespace: Namespace | None) -> Iterator[str]:
    while namespace:
        yield from sorted(namespace.names)
        namespace = namespace.parent


def _describe(local: Local, value: Value | None) -> tuple[Local, tuple[Expr, ...]]:
    if isinstance(value, Array):
        axes = tuple(tuple(along for along, _ in axis.moves) for axis in value.axes)
        steps = (step for axis in value.axes for _, step in axis.moves)
        parts = (*value.origin, *value.shape, *steps)
        return local._replace(dtype=value.dtype, size=len(parts), axes=axes), parts
    items = value.items if isinstance(value, Tuple) else (value,) if value else ()
    options = [option for item in items for _, option in cases(item)]
    numbers = [option for option in options if isinstance(option, Scalar)]
    if not numbers or len(numbers) < len(options):
        return local, ()
    dtype = np.result_type(*(number.dtype for number in numbers))
    parts = tuple(part for item in items for part in _parts(item, dtype))
    return local._replace(dtype=dtype, size=len(parts), is_tuple=isinstance(value, Tuple)), parts


def _parts(number: Value, dtype: np.dtype[np.generic]) -> tuple[Expr, ...]:
    """Return a number's parts.

    One whose type varies is shown in the widest type that it may have.
    """
    parts: tuple[Expr, ...] = ()
    for condition, option in cases(number):
        assert isinstance(option, Scalar)
        own = option.parts_as(of_dtype(dtype), 1 + (dtype.kind == "c"))
        parts = tuple(
            expr_builders.select(condition, *pair) for pair in zip(own, parts or own, strict=True)
        )
    return parts
