"""The directives that decide how the rest of a nest is scheduled. Only `Specialise` makes code.

    for i in range(n):          if n < 100:
        body             ->         (the nest under one schedule)
                                else:
                                    (the nest under the rest of the chain)

The first version leaves no remarks, since it is the exception.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.ir.build import block
from tilery.ir.statements import If, Stmt
from tilery.schedule.applier import apply, apply_inside, rewrite_nest, transform
from tilery.schedule.chooser import consult
from tilery.schedule.directives import (
    AsWritten,
    Defer,
    Disable,
    LeaveRemark,
    Schedule,
    Sequential,
    Specialise,
)
from tilery.schedule.nest import Nest, Rewritten


@rewrite_nest.register
def disable(directive: Disable, nest: Nest) -> Rewritten:
    disabled = nest.context.disabled.union(directive.strategies)
    return Rewritten(nest.under(replace(nest.context, disabled=disabled)))


@transform.register
def defer(directive: Defer, nest: Nest, rest: Schedule) -> Stmt:
    return apply((*consult(directive.strategy, nest), *rest), nest)


@transform.register
def leave_remark(directive: LeaveRemark, nest: Nest, rest: Schedule) -> Stmt:
    nest.remark(directive.topic, directive.message, directive.done, directive.detail)
    return apply(rest, nest)


@transform.register
def specialise(directive: Specialise, nest: Nest, rest: Schedule) -> Stmt:
    usual = apply(rest, nest)
    special = apply(directive.schedule, nest.under(nest.context.silent()))
    return If(directive.condition, block(special), block(usual), loc=nest.loop.loc)


@transform.register
def sequential(directive: Sequential, nest: Nest, rest: Schedule) -> Stmt:
    loop = nest.loop
    return replace(loop, body=apply_inside(rest, loop.body.body, nest.context.inside(loop)))


@transform.register
def as_written(directive: AsWritten, nest: Nest, rest: Schedule) -> Stmt:
    return nest.loop
