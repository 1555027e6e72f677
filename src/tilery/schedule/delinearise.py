"""Read flat subscripts as those of a view with rows, which are affine.

    for i in range(n):                   bind rows[len(a) // m, m] at a
        for j in range(m):        ->     for i in range(n):
            a[i * m + j] = 0                 for j in range(m):
                                                 check i < len(a) // m and j < m
                                                 rows[i, j] = 0

Any division of the index by `m` names the same element, provided that the remainder lies within a
row. The guard takes over the checks that say so. So the choice of `m` is a guess that decides only
the speed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import gcd
from typing import Any

from tilery.analysis.definitions import Definitions
from tilery.analysis.effects import effects
from tilery.analysis.integers.affine import is_affine
from tilery.analysis.integers.boxes import box_of, greatest, least, tidy
from tilery.analysis.integers.linear import Linear
from tilery.analysis.integers.polynomials import cofactor, content, degree, divide, multiply
from tilery.ir.build import TRUE, all_of, floordiv, in_range, lt, max_, mul, sub
from tilery.ir.expressions import (
    AddressOf,
    Binary,
    Buffer,
    Const,
    Expr,
    Load,
    Op,
    OwnerOf,
    Unary,
    UnaryOp,
    Var,
)
from tilery.ir.statements import Allocate, Bind, Block, Check, For, Free, Stmt, Store
from tilery.ir.types import INDEX, OWNER
from tilery.ir.visit import children, free_vars, map_children, statements
from tilery.schedule.nest import NestContext

_OUTSIDE_ROW = "a flat index leaves its row"
_MAX_TERMS = 32
_MAX_RANK = 8
_ONE = Linear({}, 1)


@dataclass(frozen=True)
class Delinearised:
    before: tuple[Stmt, ...]  # This declares the views, and is harmless whatever the sizes.
    condition: Expr
    # This does what the original does, if `condition` holds and none of its checks fail.
    body: tuple[Stmt, ...]
    names: list[str]
    stays_in_rows: bool  # Whether the loops' own bounds keep every access within its row.


def has_no_row_checks(body: Sequence[Stmt]) -> bool:
    """Return whether the guard has taken over all the checks that `delinearise` added."""
    return not any(isinstance(s, Check) and s.message == _OUTSIDE_ROW for s in statements(*body))


def delinearise(
    body: Sequence[Stmt], context: NestContext, definitions: Definitions
) -> Delinearised | None:
    """Return the code with flat subscripts read as rows, or None if it has none that can be."""
    indices = _Indices(body, definitions)
    accesses: dict[Buffer, list[tuple[Expr, tuple[For, ...]]]] = {}

    def collect(node: Expr | Stmt, loops: tuple[For, ...]) -> None:
        if isinstance(node, Load | Store) and node.buffer.rank == 1 and node.buffer.type != OWNER:
            accesses.setdefault(node.buffer, []).append((node.indices[0], loops))
        for child in children(node):
            is_body = isinstance(node, For) and child is node.body
            collect(child, (*loops, node) if isinstance(node, For) and is_body else loops)

    collect(Block(tuple(body)), ())
    own = effects(*body).declares
    declarations = {**context.around.declarations, **own}
    lengths = {buffer: declarations[buffer].shape[0] for buffer in accesses}
    shapes = {}
    for buffer, length in lengths.items():
        known = indices.fixed(length) if buffer in own else length
        if shape := _shape_of(known, accesses[buffer], indices):
            shapes[buffer] = shape
    if not shapes:
        return None
    before: list[Stmt] = []
    views = {}
    for buffer, shape in shapes.items():
        rows = context.let(before, "rows", max_(reduce(floordiv, shape.extents, shape.length), 0))
        views[buffer] = _view(declarations[buffer], (rows, *shape.extents), buffer in own)
        before += [] if buffer in own else [views[buffer]]
    rewriter = _Rewriter(indices, shapes, views, {b: lengths[b] for b in shapes})
    return Delinearised(
        tuple(before),
        all_of({lt(0, extent): None for shape in shapes.values() for extent in shape.extents}),
        rewriter.block(Block(tuple(body))).body,
        [buffer.name for buffer in shapes],
        all(shape.stays_in_rows for shape in shapes.values()),
    )


class _Indices:
    """Multiplies indices out, through lets, in terms of the counters and what does not change."""

    def __init__(self, body: Sequence[Stmt], definitions: Definitions) -> None:
        self._definitions = definitions
        self._counters = {stmt.var.name for stmt in statements(*body) if isinstance(stmt, For)}
        self._outer = set(free_vars(Block(tuple(body))))
        self._scope = self._outer | self._counters
        self._known: dict[Expr, Linear | None] = {}
        self.factors: list[Expr] = []

    def of_subscript(self, index: Expr) -> Linear | None:
        """Return the index before it wraps. The guard will test that it is not negative."""
        value = self._definitions.resolve(index)
        return self.of(value.a if isinstance(value, Binary) and value.op is Op.WRAP else index)

    def of(self, expr: Expr) -> Linear | None:
        if expr not in self._known:
            found = self._expand(expr) if expr.type == INDEX else None
            self._known[expr] = found if found and len(found.terms) <= _MAX_TERMS else None
        return self._known[expr]

    def _expand(self, expr: Expr) -> Linear | None:
        match self._definitions.resolve(expr):
            case Const(value):
                return Linear({}, int(value))
            case Unary(UnaryOp.NEG, value):
                return self.of(sub(0, value))
            case Binary(Op.ADD | Op.SUB | Op.MUL as op, first, second):
                a, b = self.of(first), self.of(second)
                if a is None or b is None:
                    return None
                return a + b if op is Op.ADD else a - b if op is Op.SUB else multiply(a, b)
        if isinstance(expr, Var) and expr.name not in self._definitions.values:
            self._scope.add(expr.name)  # An outer let may be all that mentions it.
        if (factor := self._definitions.in_terms_of(expr, self._scope)) is None:
            return None
        if factor not in self.factors:
            self.factors.append(factor)
        return Linear({factor: 1})

    def fixed(self, expr: Expr) -> Expr | None:
        """Return the same value from what is in scope ahead of the loops, or None."""
        return self._definitions.in_terms_of(expr, self._outer)

    def moves(self, expr: Expr) -> bool:
        return not self._counters.isdisjoint(free_vars(expr))

    def is_affine(self, expr: Expr) -> bool:
        return is_affine(expr, lambda atom: isinstance(atom, Var) or not self.moves(atom))

    def row_length(self, indices: Sequence[Linear]) -> Linear | None:
        """Return the simplest of the steps that counters take, other than constant ones."""
        moving = [factor for factor in self.factors if self.moves(factor)]
        steps = [step for index in indices for x in moving if (step := cofactor(index, x)).terms]
        if not steps:
            return None
        simplest = min(steps, key=degree)
        primitive, _ = divide(simplest, Linear({}, content(simplest)))
        return primitive * gcd(*map(content, steps))


@dataclass(frozen=True)
class _Shape:
    length: Expr
    extents: list[Expr]  # The first axis is left out.
    subscripts: dict[Linear, tuple[Expr, ...]]
    stays_in_rows: bool


def _shape_of(
    length: Expr | None, uses: Sequence[tuple[Expr, tuple[For, ...]]], indices: _Indices
) -> _Shape | None:
    """Return a shape that makes the subscripts affine, found from the innermost axis outwards."""
    loops = {indices.of_subscript(index): around for index, around in uses}
    rests = {index: index for index in loops if index}
    if len(rests) < len(loops) or length is None:
        return None
    subscripts: dict[Linear, tuple[Expr, ...]] = dict.fromkeys(rests, ())
    extents: list[Expr] = []
    stays_in_rows = True
    while len(extents) < _MAX_RANK - 1 and (row := indices.row_length(list(rests.values()))):
        extents.insert(0, extent := row.expr())
        if indices.moves(extent):
            return None
        for index, rest in rests.items():
            rests[index], column = divide(rest, row)
            ends = _ends(column.expr(), loops[index], indices)
            if ends and _is_negative(ends[1]):  # It is counted back from the end of the row.
                rests[index], column = rests[index] - _ONE, column + row
                ends = _ends(column.expr(), loops[index], indices)
            stays_in_rows &= bool(
                ends and all(map(_is_negative, (sub(-1, ends[0]), sub(ends[1], extent))))
            )
            subscripts[index] = (column.expr(), *subscripts[index])
    for index, rest in rests.items():
        subscripts[index] = (rest.expr(), *subscripts[index])
    # A plain stride, as in `x[i * step]`, has nothing to gain.
    walks_rows = any(indices.moves(x) for own in subscripts.values() for x in own[1:])
    affine = all(indices.is_affine(x) for own in subscripts.values() for x in own)
    return _Shape(length, extents, subscripts, stays_in_rows) if walks_rows and affine else None


def _ends(subscript: Expr, loops: Sequence[For], indices: _Indices) -> tuple[Expr, Expr] | None:
    spelled = []
    for loop in loops:
        start, stop = indices.of(loop.start), indices.of(loop.stop)
        if start is None or stop is None:
            return None
        ends = start.expr(), stop.expr()
        if not all(map(indices.is_affine, ends)):
            return None
        spelled.append(replace(loop, start=ends[0], stop=ends[1]))
    box = box_of(spelled)
    if not indices.is_affine(subscript):
        return None
    return least(subscript, box), greatest(subscript, box)


def _is_negative(expr: Expr) -> bool:
    value = tidy(expr)
    return isinstance(value, Const) and value.value < 0


def _view(flat: Allocate | Bind, shape: tuple[Expr, ...], is_own: bool) -> Allocate | Bind:
    """Return a view of the new shape.

    An array that only these loops use is made with that shape.
    """
    old = flat.buffer
    buffer = replace(old, rank=len(shape))
    if is_own and isinstance(flat, Allocate):
        return replace(flat, buffer=buffer, shape=shape, order=None)
    step = flat.strides[0] if isinstance(flat, Bind) else Const(old.type.size)
    strides = tuple(reduce(mul, shape[axis + 1 :], step) for axis in range(len(shape)))
    return Bind(buffer, OwnerOf(old), AddressOf(old), shape, strides, loc=flat.loc)


@dataclass(frozen=True)
class _Rewriter:
    indices: _Indices
    shapes: dict[Buffer, _Shape]
    views: dict[Buffer, Allocate | Bind]
    lengths: dict[Buffer, Expr]

    def block(self, block: Block) -> Block:
        return replace(block, body=tuple(new for old in block.body for new in self._statement(old)))

    def _statement(self, stmt: Stmt) -> list[Stmt]:
        if isinstance(stmt, Allocate | Free) and (view := self.views.get(stmt.buffer)):
            return [view if isinstance(stmt, Allocate) else replace(stmt, buffer=view.buffer)]
        needed: dict[Expr, None] = {}

        def locate(buffer: Buffer, index: Linear | None) -> tuple[Expr, ...] | None:
            found = self.shapes[buffer].subscripts.get(index) if index else None
            needed.update(dict.fromkeys(map(in_range, found or (), self.views[buffer].shape)))
            return found

        def is_inside(index: Linear | None, length: Expr) -> bool:
            return any(locate(b, index) for b, own in self.lengths.items() if own == length)

        def visit(node: Any) -> Any:
            match node:
                case Block():
                    return self.block(node)
                case Load(buffer, (index,)) | Store(buffer, (index,)) if buffer in self.views:
                    found = locate(buffer, self.indices.of_subscript(index))
                    assert found
                    node = replace(node, buffer=self.views[buffer].buffer, indices=found)
                case Binary(Op.WRAP, index, length) if is_inside(self.indices.of(index), length):
                    return index
                case Binary(Op.IN_RANGE, index, length) if isinstance(stmt, Check):
                    if is_inside(self.indices.of_subscript(index), length):
                        return TRUE
            return map_children(node, visit)

        changed = visit(stmt)
        return [*(Check(test, IndexError, _OUTSIDE_ROW, loc=stmt.loc) for test in needed), changed]
