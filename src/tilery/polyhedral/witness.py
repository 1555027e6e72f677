"""Finds an example of a dependence: two iterations, and the element that they share."""

from __future__ import annotations

import linecache
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import islpy as isl

from tilery.analysis.integers.constants import evaluate
from tilery.ir.expressions import Buffer, Const, Expr
from tilery.ir.printer import show
from tilery.ir.statements import Allocate
from tilery.ir.visit import statements
from tilery.polyhedral.dependences import Dependence, Dependences
from tilery.polyhedral.scop import Access, Scop, Statement

_PARAM, _SET = isl.dim_type.param, isl.dim_type.set
_SMALL = (16, 1024)  # Examples are sought among numbers up to these.


@dataclass(frozen=True)
class AccessInstance:
    """An access in one particular iteration."""

    statement: Statement
    access: Access
    values: Mapping[Expr, Const]  # The counters and the parameters have these values.
    array: str

    @property
    def iteration(self) -> str:
        """The values of the source's variables, which need not count in steps of one."""
        parts = []
        for loop in self.statement.loops:
            value = evaluate(self.statement.source_value(loop), self.values.get)
            parts.append(f"{loop.name}={show(value or self.values[loop.var])}")
        return f"({', '.join(parts)})"

    @property
    def element(self) -> str:
        subscripts = [
            show(value) if affine and (value := evaluate(subscript, self.values.get)) else "?"
            for subscript, affine in zip(self.access.subscripts, self.access.affine, strict=True)
        ]
        return self.array + (f"[{', '.join(subscripts)}]" if subscripts else "")

    @property
    def verb(self) -> str:
        word = "write" if self.access.write else "read"
        return f"{word}s" if self.access.certain and all(self.access.affine) else f"may {word}"


def witness(
    dependences: Dependences, dependence: Dependence
) -> tuple[AccessInstance, AccessInstance]:
    """Return the earlier access and the later. A write that is then read is the first choice."""
    source, target = dependence.source, dependence.target
    ends = [[a for a in s.accesses if a.buffer is dependence.buffer] for s in (source, target)]
    pairs = [(a, b) for a, b in product(*ends) if a.write or b.write]
    for a, b in sorted(pairs, key=lambda pair: (not pair[0].write, pair[1].write)):
        first, second = dependences.touched(source, [a]), dependences.touched(target, [b])
        shared = dependence.relation.intersect(first.apply_range(second.reverse()))
        if not shared.is_empty():
            break
    translator = dependences.scop.around.translator
    names = [shared.get_dim_name(_PARAM, n) or "" for n in range(shared.dim(_PARAM))]
    points = shared.wrap().flatten()
    numbers = iter(_small_point(points.move_dims(_SET, points.dim(_SET), _PARAM, 0, len(names))))
    early, late, parameters = (
        {key: Const(next(numbers)) for key in keys}
        for keys in (source.counters, target.counters, map(translator.atom, names))
    )
    array = _name_in_source(dependence.buffer, dependences.scop)
    return AccessInstance(source, a, parameters | early, array), AccessInstance(
        target, b, parameters | late, array
    )


def _name_in_source(buffer: Buffer, scop: Scop) -> str:
    """Return the buffer's name or, for a new array, that of the variable that it is assigned to."""
    for stmt in (*scop.around.declarations.values(), *statements(*scop.body)):
        if isinstance(stmt, Allocate) and stmt.buffer is buffer and buffer.rank and stmt.loc:
            line = linecache.getline(stmt.loc.file, stmt.loc.line)
            rest = line[: stmt.loc.column] + line[stmt.loc.end_column :]
            if assigned := re.fullmatch(r"\s*(\w+)\s*=\s*(#.*\s*)?", rest):
                return assigned[1]
    return buffer.name


def _small_point(points: isl.Set) -> list[int]:
    axes = range(points.dim(_SET))
    for limit in _SMALL:
        box = points
        for axis in axes:
            box = box.lower_bound_val(_SET, axis, isl.Val.zero(box.get_ctx()))
            box = box.upper_bound_val(_SET, axis, isl.Val.int_from_si(box.get_ctx(), limit))
        if not box.is_empty():
            points = box.lexmin()
            break
    point = points.sample_point()
    return [point.get_coordinate_val(_SET, axis).to_python() for axis in axes]
