"""Translates statements."""

from __future__ import annotations

import ast
import operator
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import NoReturn

from tilery.errors import ColdBranchError, CompileError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.bindings import Variable
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import NEEDS_CONSTANT
from tilery.frontend.core.control import Leave, branch, exitable_block, repeat
from tilery.frontend.core.drafts import Draft
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.iteration import Body, Indexed, for_each, iterator
from tilery.frontend.core.registry import call
from tilery.frontend.core.translation import Restart
from tilery.frontend.core.values import NONE, UNBOUND, Range, Scalar, Static, Value
from tilery.frontend.interpreter import stops
from tilery.frontend.interpreter.exit_tests import testing_exit, unfolded
from tilery.frontend.interpreter.expressions import (
    IN_PLACE,
    assign,
    condition,
    define,
    evaluate,
    evaluate_iterable,
    evaluate_operand,
    refuse_syntax,
    store_attribute,
)
from tilery.frontend.interpreter.frame import Frame, Keywords, LoopContext, LoopEntry, shown
from tilery.frontend.interpreter.imports import translate_import
from tilery.frontend.interpreter.lints import check_accumulator, check_assignment
from tilery.frontend.interpreter.masked_updates import update_through_mask
from tilery.frontend.interpreter.match_statements import translate_match
from tilery.frontend.interpreter.narrowing import assume
from tilery.frontend.interpreter.obstacles import check_ending, is_left_out, leave_out
from tilery.frontend.interpreter.reruns import forget_earlier_runs
from tilery.frontend.interpreter.try_statements import translate_raise, translate_try
from tilery.frontend.interpreter.with_statements import translate_with
from tilery.frontend.library.scalars.wide_ints import apply, settle
from tilery.frontend.library.tables.dicts import new_dict
from tilery.frontend.objects.attributes import get_attribute, set_attribute
from tilery.frontend.objects.raising import throw
from tilery.frontend.objects.run_time_failures import end_step, sees_interrupts
from tilery.ir.statements import Block, While
from tilery.options import RESULT
from tilery.syntax.names import Names, bound_names

_MAX_AXES = 8  # A longer range is never unrolled.


def run_function(frame: Frame, arguments: Mapping[str, Value]) -> NoReturn:
    """Translate a routine's body. Every path ends in the frame's `return_`, or fails."""
    for name, value in arguments.items():
        frame.write(name, keywords_dict(frame.b, value) if isinstance(value, Keywords) else value)
    stops.at_function(frame)
    node = frame.routine.node
    if isinstance(node, ast.Lambda):
        frame.return_(evaluate(frame, node.body))
    _block(frame, node.body)
    frame.return_(NONE)


def keywords_dict(b: Builder, given: Keywords) -> Value:
    pairs = list(zip(given.items[::2], given.items[1::2], strict=True))
    with b.within("keywords"):
        return new_dict(b, pairs)


def _block(frame: Frame, body: Sequence[ast.stmt]) -> None:
    b, survey = frame.b, frame.b.translation.survey
    for stmt in body:
        frame.move_to(stmt)
        loc = b.loc
        if not frame.is_library:
            b.source_variables = frame.loop_variables
        stops.at_statement(frame, stmt)
        if (frame.routine.source.file, stmt.lineno, stmt.col_offset) in b.translation.cold_branches:
            b.fail(ColdBranchError, "this branch is left to the interpreter")
        is_skipped, lost = is_left_out(frame, survey, stmt), len(survey.lost_results)
        try:
            if is_skipped:
                leave_out(frame, stmt, _block)
            else:
                _statement(frame, stmt)
        except Unreachable:
            check_ending(frame, stmt, loc, lost)
            raise
        except CompileError as error:
            if not (frame.is_library or is_skipped or loc.library_call()):
                survey.blame(stmt, error)
            raise (error if error.loc else CompileError(error.message, loc, error.hint)) from None


def _statement(frame: Frame, stmt: ast.stmt) -> None:
    b = frame.b
    match stmt:
        case ast.Assign() | ast.AugAssign() if update_through_mask(frame, stmt):
            pass
        case ast.Assign(targets, value):
            is_stored = len(targets) == 1 and isinstance(targets[0], ast.Subscript)
            result = (evaluate_operand if is_stored else evaluate)(frame, value)
            check_assignment(frame, stmt, result)
            for target in targets:
                assign(frame, target, result)
        case ast.AnnAssign(target, _, annotated):
            if annotated:
                assign(frame, target, evaluate(frame, annotated))
        case ast.AugAssign():
            _update(frame, stmt)
        case ast.Expr(value):
            evaluate(frame, value)
        case ast.If(test, [*_, last]) if _ends_wait(frame, last):
            with testing_exit(frame):
                test = unfolded(frame, test, exits_if=True)
            _if(frame, stmt, [test] if stmt.orelse else _stages(test), may_exit=True)
        case ast.If(test, _, orelse):
            _if(frame, stmt, [test] if orelse else _stages(test))
        case ast.For():
            with b.within(stmt):
                _for(frame, stmt)
        case ast.While():
            with b.within(stmt):
                _while(frame, stmt)
        case ast.Break():
            frame.keep(frame.loops[-1].after)
            frame.loops[-1].break_(NONE)
        case ast.Continue():
            frame.keep(frame.loops[-1].head)
            frame.loops[-1].continue_(NONE)
        case ast.Return(ast.Compare() | ast.UnaryOp(ast.Not()) as test):
            frame.return_(evaluate(frame, unfolded(frame, test, exits_if=True)))
        case ast.Return(returned):
            frame.return_(
                frame.as_declared(RESULT, evaluate(frame, returned) if returned else NONE)
            )
        case ast.Raise():
            translate_raise(frame, stmt)
        case ast.Try():
            with b.within(stmt):
                translate_try(frame, stmt, _block)
        case ast.Assert(test, message):
            if __debug__:
                branch(b, expr_builders.not_(condition(frame, test)), lambda: _fail(frame, message))
        case ast.FunctionDef(name, decorator_list=decorators):
            function: Value = define(frame, stmt)
            for decorator in reversed(decorators):
                function = call(b, evaluate(frame, decorator), function)
            frame.write(name, function)
        case ast.With():
            translate_with(frame, stmt, _block)
        case ast.Match():
            translate_match(frame, stmt, _block)
        case ast.Delete(targets):
            for target in targets:
                _delete(frame, target)
        case ast.Import() | ast.ImportFrom():
            translate_import(frame, stmt)
        case ast.Pass() | ast.Global() | ast.Nonlocal():
            pass
        case _:
            refuse_syntax(frame, stmt)


def _block_until(frame: Frame, body: Sequence[ast.stmt], live: Names) -> None:
    _block(frame, body)
    frame.keep(live)


def _ends_wait(frame: Frame, last: ast.stmt) -> bool:
    """Return whether a branch that ends in this statement may be how a waiting loop is left."""
    in_while = any(isinstance(loop.entry.stmt, ast.While) for loop in frame.loops)
    return isinstance(last, ast.Break) or (in_while and isinstance(last, ast.Return))


def _stages(test: ast.expr) -> list[ast.expr]:
    """Return the parts of an `and` to test in turn, so that `i < n` guards a later `a[i]`."""
    if not (isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)):
        return [test]
    stages: list[list[ast.expr]] = []
    for operand in test.values:
        if not stages or any(isinstance(node, ast.Subscript) for node in ast.walk(operand)):
            stages.append([])
        stages[-1].append(operand)
    return [ast.BoolOp(ast.And(), stage) for stage in stages]


def _if(frame: Frame, stmt: ast.If, tests: Sequence[ast.expr], *, may_exit: bool = False) -> None:
    live = frame.liveness.after[stmt]
    with testing_exit(frame) if may_exit and not tests[1:] else nullcontext():
        holds = condition(frame, tests[0])
    ends: list[Draft] = []

    def path(outcome: bool) -> None:
        assume(frame, tests[0], outcome, evaluate)
        if outcome and tests[1:]:
            _if(frame, stmt, tests[1:], may_exit=may_exit)
        else:
            _block_until(frame, stmt.body if outcome else stmt.orelse, live)
        ends.append(frame.b.draft)

    branch(frame.b, holds, lambda: path(True), lambda: path(False))
    if len(ends) == 1:
        frame.keep_narrowings(ends[0])


def _update(frame: Frame, stmt: ast.AugAssign) -> None:
    """Translate an augmented assignment."""
    b, target = frame.b, stmt.target

    def updated(old: Value) -> Value:
        return settle(
            b, apply(b, IN_PLACE[type(stmt.op)], old, evaluate_operand(frame, stmt.value))
        )

    if isinstance(target, ast.Name):
        new = updated(frame.read(target.id))
        check_accumulator(frame, target.id, stmt.op, new)
        frame.write(target.id, new)
    elif isinstance(target, ast.Subscript):
        container, index = evaluate(frame, target.value), evaluate(frame, target.slice)
        value = updated(call(b, operator.getitem, container, index))
        call(b, operator.setitem, container, index, value)
    else:
        owner = evaluate(frame, target.value)
        old = get_attribute(b, owner, target.attr, is_library=frame.is_library)
        store_attribute(frame, target, owner, updated(old))


def _fail(frame: Frame, message: ast.expr | None) -> NoReturn:
    args = [evaluate(frame, message)] if message else []
    throw(frame.b, call(frame.b, Static(AssertionError), *args))


def _delete(frame: Frame, target: ast.expr) -> None:
    if isinstance(target, ast.Name):
        frame.delete(target.id)
    elif isinstance(target, ast.Tuple | ast.List):
        for part in target.elts:
            _delete(frame, part)
    elif isinstance(target, ast.Subscript):
        container, index = evaluate(frame, target.value), evaluate(frame, target.slice)
        call(frame.b, operator.delitem, container, index)
    elif isinstance(target, ast.Attribute):
        owner = evaluate(frame, target.value)
        set_attribute(frame.b, owner, target.attr, UNBOUND, is_library=frame.is_library)
    else:
        refuse_syntax(frame, target)


def _loop_body(frame: Frame, entry: LoopEntry, break_: Leave, head: Names) -> None:
    stmt = entry.stmt

    def body(continue_: Leave) -> None:
        frame.loops.append(LoopContext(entry, break_, frame.liveness.after[stmt], continue_, head))
        try:
            _block_until(frame, stmt.body, head)
        finally:
            frame.loops.pop()

    exitable_block(frame.b, "continue", body)
    if not frame.is_library:
        end_step(frame.b, is_while=isinstance(stmt, ast.While))


def _while(frame: Frame, stmt: ast.While) -> None:
    b, liveness = frame.b, frame.liveness
    entry = LoopEntry(stmt, b.mark(), dict(b.bindings))

    def loop(break_: Leave, done: Leave) -> NoReturn:
        def finish() -> NoReturn:
            frame.keep(liveness.at_else[stmt])
            done(NONE)

        def step() -> None:
            stops.at_iteration(frame, stmt)
            with testing_exit(frame):
                for test in _stages(unfolded(frame, stmt.test, exits_if=False)):
                    branch(b, expr_builders.not_(condition(frame, test)), finish)
                    assume(frame, test, True, evaluate)
            _loop_body(frame, entry, break_, liveness.at_head[stmt])

        frame.keep(liveness.at_head[stmt])
        repeat(b, While(Block(), id=b.loop_id("while")), step)
        raise Unreachable

    def whole(break_: Leave) -> None:
        if not stmt.orelse:
            loop(break_, break_)
        exitable_block(b, "done", lambda done: loop(break_, done))
        _block_until(frame, stmt.orelse, liveness.after[stmt])

    exitable_block(b, "break", whole)


def _for(frame: Frame, stmt: ast.For) -> None:
    b, liveness, target = frame.b, frame.liveness, stmt.target
    iterable = evaluate_iterable(frame, stmt.iter)
    name = target.id if isinstance(target, ast.Name) else "k"
    own_homes = forget_earlier_runs(frame, stmt, iterable)
    entry, outer_homes = LoopEntry(stmt, b.mark(), dict(b.bindings)), b.loop_homes
    # The last value of such a variable follows from the bounds, so no iteration need store it.
    has_closed_form = (
        isinstance(iterable, Range)
        and isinstance(target, ast.Name)
        and name in liveness.at_else[stmt] & frame.symbols.locals
        and name not in bound_names(*stmt.body) | frame.symbols.captured
        and not (sees_interrupts(b) and name in liveness.on_exception[stmt])
    )
    head = liveness.at_head[stmt] - {name} if has_closed_form else liveness.at_head[stmt]

    def step(item: Value, break_: Leave) -> None:
        outer = frame.loop_variables
        assign(frame, target, item)
        for bound in sorted(bound_names(target) - bound_names(*stmt.body)):
            others = tuple(pair for pair in frame.loop_variables if pair[0] != bound)
            frame.loop_variables = others + shown(bound, frame.read(bound))
        stops.at_iteration(frame, stmt)
        try:
            _loop_body(frame, entry, break_, head)
        finally:
            frame.loop_variables = outer

    def whole(break_: Leave) -> None:
        variable = Variable(frame.namespace.id, name)
        before = b.bindings.get(variable)
        frame.keep(head)
        _run_for(frame, stmt, iterable, lambda item: step(item, break_), name)
        if has_closed_form:
            b.bindings |= {variable: before} if before else {}
            _assign_last(frame, name, iterable)
        _block_until(frame, stmt.orelse, liveness.after[stmt])

    b.loop_homes = {v: home for v, home in outer_homes.items() if v not in own_homes}
    try:
        exitable_block(b, "break", whole)
    finally:
        b.loop_homes = outer_homes


def _run_for(frame: Frame, stmt: ast.For, iterable: Value, body: Body, name: str) -> None:
    """Emit the loop. A short range is unrolled if its counter must be constant, as an axis must."""
    b, loops, place = frame.b, frame.b.translation.tuple_loops, frame.b.loc
    is_short = _is_short_range(iterable)
    if is_short and place in loops.unrolled:
        items = iterator(b, iterable)
        assert isinstance(items, Indexed)
        iterable, is_short = replace(items, unrolled=True), False
    try:
        for_each(b, iterable, body, name, may_roll=not frame.is_library)
    except CompileError as error:
        if not (is_short and NEEDS_CONSTANT in error.message and _is_used_at(stmt, name, error)):
            raise
        loops.unroll(place)
        raise Restart from None


def _is_short_range(iterable: Value) -> bool:
    if not isinstance(iterable, Range):
        return False
    parts = (item.constant if isinstance(item, Scalar) else None for item in iterable.items)
    known = [int(part) for part in parts if part is not None]
    return len(known) == 3 and known[2] != 0 and not range(*known)[_MAX_AXES:]


def _is_used_at(stmt: ast.For, name: str, error: CompileError) -> bool:
    """Return whether the name is on the error's line, or on that of a call that led to it."""
    lines, loc = set(), error.loc
    while loc:
        lines.add(loc.line)
        loc = loc.caller
    names = (node for node in ast.walk(stmt) if isinstance(node, ast.Name))
    return any(node.id == name and node.lineno in lines for node in names)


def _assign_last(frame: Frame, name: str, iterable: Value) -> None:
    b, items = frame.b, iterator(frame.b, iterable)
    assert isinstance(items, Indexed)

    def assign_last() -> None:
        frame.write(name, b.share(items.item(expr_builders.sub(items.stop, 1)), name))

    branch(b, expr_builders.lt(items.start, items.stop), assign_last)
