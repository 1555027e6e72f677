"""Recognises a nest that numbers the iterations that it picks, and depends on them in no other way.

for i in range(n):
    if mask[i]:
        number = found
        found = number + 1
        out[number] = a[i]
"""

from __future__ import annotations

from typing import NamedTuple

from tilery.analysis.effects import effects
from tilery.ir.build import add
from tilery.ir.expressions import Buffer, Expr, Load
from tilery.ir.statements import Block, If, Let, Stmt, Store
from tilery.ir.types import INDEX
from tilery.schedule.nest import Nest


class Compaction(NamedTuple):
    lets: tuple[Stmt, ...]
    test: Expr
    counter: Buffer


def as_compaction(nest: Nest) -> Compaction | None:
    *lets, last = nest.perfect_loops[-1].node.body.body or [Block()]
    match last:
        case If(test, Block([Let(number, Load(counter, ())), Store() as step, *_]), Block(())):
            if counter.type != INDEX or (step.buffer, step.value) != (counter, add(number, 1)):
                return None
        case _:
            return None
    found = effects(nest.loop)
    if found.may_fail or len(found.accesses(counter)) != 2 or counter in found.declares:
        return None
    if not all(isinstance(let, Let) for let in lets):
        return None
    if not effects(*lets, test).reads.keys().isdisjoint(found.writes):
        return None

    def is_numbered(buffer: Buffer) -> bool:
        axes = range(0 if buffer in found.reads else buffer.rank)
        return any(all(at[axis] == number for at in found.writes[buffer]) for axis in axes)

    tied = {x.buffer for x in nest.dependences.carried_by(nest.scop.root)} - {counter}
    return Compaction(tuple(lets), test, counter) if all(map(is_numbered, tied)) else None
