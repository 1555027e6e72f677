"""Turns a schedule into IR. Nothing else in the loop optimiser restructures a nest.

Each file of `transforms/` registers what its directives do, with `@rewrite_nest.register` for a
`Rewrite` and with `@transform.register` for any other. A target may add directives of its own.

The first directive that changes a nest's order passes through `replay` and `whole_steps`, which
keep what an exception or Ctrl-C leaves behind.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch

from tilery.ir.build import block
from tilery.ir.statements import Allocate, Block, For, If, Let, Stmt
from tilery.schedule.directives import Directive, Rewrite, Schedule
from tilery.schedule.nest import Duty, Nest, NestContext, Rewritten
from tilery.schedule.replay import with_replay
from tilery.schedule.whole_steps import in_whole_steps


@singledispatch
def rewrite_nest(directive: Rewrite, nest: Nest) -> Rewritten | None:
    """Return the nest as the directive leaves it, or None if it cannot be rewritten so."""
    raise TypeError(f"no rewrite is registered for {directive}")


@singledispatch
def transform(directive: Directive, nest: Nest, rest: Schedule) -> Stmt:
    """Return the final code of a nest. `rest` is to be applied to the nests that result."""
    raise TypeError(f"no transform is registered for {directive}")


def apply(schedule: Schedule, nest: Nest) -> Stmt:
    """Return the final code of a nest. If the schedule is empty, the chooser picks one."""
    if not schedule:
        return nest.context.optimise(nest.loop)
    first, rest = schedule[0], schedule[1:]
    if not first.keeps_order:
        if Duty.FAILURES in nest.context.duties:
            return with_replay(schedule, nest, apply)
        if Duty.STEPS in nest.context.duties and not isinstance(first, Rewrite):
            return in_whole_steps(schedule, nest, apply)
    if not isinstance(first, Rewrite):
        return transform(first, nest, rest)
    result = _rewritten(first, nest)
    assert result, "a strategy proposes only the rewrites that it has previewed"
    nest.context.remarks.extend(result.remarks)
    code = apply(rest, result.nest)
    return block(*result.before, code, *result.after) if result.before else code


def apply_inside(schedule: Schedule, body: Sequence[Stmt], context: NestContext) -> Block:
    """Return the statements with the schedule applied to each nest that the model describes."""
    if not schedule:
        return context.optimise(*body)
    context = context.after(body)
    return Block(tuple(_apply_to_statement(schedule, stmt, context) for stmt in body))


def apply_separately(schedule: Schedule, body: Sequence[Stmt], context: NestContext) -> Block:
    """Return what `apply_inside` does, but let no strategy join the nests again."""
    context = context.after(body)
    parts = (
        s if isinstance(s, Allocate | Let) else apply_inside(schedule, [s], context) for s in body
    )
    return Block(tuple(parts))


def preview(nest: Nest, *directives: Rewrite) -> Nest | None:
    """Return the nest as the directives would leave it, or None if one cannot be applied.

    This leaves no trace in the function or its remarks.
    """
    for directive in directives:
        if (result := _rewritten(directive, nest)) is None:
            return None
        nest = result.nest
    return nest


def _rewritten(directive: Rewrite, nest: Nest) -> Rewritten | None:
    """Rewrite a nest once, so that the applier gets the very nest that a strategy has seen."""
    if directive not in nest.rewrites:
        remarks, count = nest.context.remarks, len(nest.context.remarks)
        result = rewrite_nest(directive, nest)
        if result and len(remarks) > count:
            result = replace(result, remarks=remarks[count:])
        del remarks[count:]
        nest.rewrites[directive] = result
    return nest.rewrites[directive]


def _apply_to_statement(schedule: Schedule, stmt: Stmt, context: NestContext) -> Stmt:
    """Enter only what the model enters, since nothing has been proved of any other loop."""
    is_static = context.around.is_static
    match stmt:
        case For(_, start, stop) if stmt.step == 1 and is_static(start) and is_static(stop):
            return apply(schedule, Nest(stmt, context))
        case If(condition, then, otherwise) if is_static(condition):
            then, otherwise = (apply_inside(schedule, x.body, context) for x in (then, otherwise))
            return replace(stmt, then=then, otherwise=otherwise)
        case Block(body):
            return replace(stmt, body=apply_inside(schedule, body, context).body)
    return stmt
