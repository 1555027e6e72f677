"""Run through several short rows in one loop, where each begins at the end of the one before.

    for i in range(n):                 rows = many if both strides are m else 1
        for j in range(m):      ->     for i in range(0, n, rows):
            y[i, j] = x[i, j]              for j in range(min(rows, n - i) * m):
                                               y[i, j] = x[i, j]

So an image with three colours fills whole vectors. The order of the iterations stays, and one copy
of the code serves both cases. From here on a subscript may pass the end of its row.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from tilery.analysis.effects import effects, reads_memory
from tilery.analysis.integers.boxes import constant_trips
from tilery.analysis.integers.linear import Linear
from tilery.analysis.integers.polynomials import multiply
from tilery.analysis.strides import Layout, byte_strides, mentions, slope
from tilery.ir.build import add, all_of, block, eq, max_, min_, mul, select, shl, shr, sub
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Load, Op, Unary, UnaryOp, Var
from tilery.ir.statements import (
    Allocate,
    Bind,
    Block,
    For,
    Function,
    If,
    Let,
    LoopKind,
    Save,
    Stmt,
    Store,
)
from tilery.ir.types import INDEX
from tilery.ir.variables import drop_stale_variables, with_body
from tilery.ir.visit import Node, flattened, statements, substitute
from tilery.passes.vector.vectorise.temporaries import Temporaries
from tilery.passes.versions import map_fast_blocks, with_statements
from tilery.remarks import Remark, Topic
from tilery.targets.cpu import Cpu

_RUN_BITS = 16  # Joined rows have at most 2**16 elements, so that the loop around them still polls.
_ARITHMETIC = Op.ADD, Op.SUB, Op.MUL


class _Apart(Exception):
    """The code tells one row from the next."""


def join_rows(function: Function, cpu: Cpu, remarks: list[Remark]) -> Function:
    """Rewrite a function in which nothing shadows."""
    if not effects(function.body).has_loop:
        return function
    result = with_body(function, _Joiner(function, cpu, remarks).block(function.body))
    return function if result is function else drop_stale_variables(result)


class _Joiner:
    def __init__(self, function: Function, cpu: Cpu, remarks: list[Remark]) -> None:
        self._cpu, self._remarks, self._names = cpu, remarks, Temporaries(function)
        self._declarations: dict[Buffer, Allocate | Bind] = {}

    def block(self, body: Block) -> Block:
        return with_statements(body, [self._statement(stmt) for stmt in body.body])

    def _statement(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, Allocate | Bind):
            self._declarations[stmt.buffer] = stmt
        if not effects(stmt).has_loop or (isinstance(stmt, For) and stmt.kind is LoopKind.VECTOR):
            return stmt
        if isinstance(stmt, For) and (found := self._perfect_nest(stmt)):
            message = "short rows that lie end to end run as one"
            self._remarks.append(Remark(Topic.VECTORISATION, True, stmt.loc, message))
            return self._joined(*found)
        return self.block(stmt) if isinstance(stmt, Block) else map_fast_blocks(stmt, self.block)

    def _perfect_nest(self, outer: For) -> tuple[For, list[Expr]] | None:
        """Return the nest without lets between its loops, and the test for joining each pair."""
        *lets, inner = flattened(outer.body) or [Block()]
        if outer.kind is not LoopKind.SERIAL or not isinstance(inner, For):
            return None
        for let in reversed(lets):
            if not isinstance(let, Let) or let.var.type != INDEX or reads_memory(let.value):
                return None
            inner = substitute(inner, {let.var.name: let.value})
        ends = inner.start, inner.stop
        if {outer.step, inner.step} != {1} or mentions(outer.var, *ends) or reads_memory(*ends):
            return None
        tests: list[Expr] = []
        if effects(inner.body).has_loop:
            if not (found := self._perfect_nest(inner)):
                return None
            inner, tests = found
        elif constant_trips(inner) is not None or not self._gains(inner):
            return None
        try:
            test = _Rows(outer.var, inner, Layout(self._declarations)).test()
        except _Apart:
            return None
        return replace(outer, body=block(inner)), [test, *tests]

    def _gains(self, loop: For) -> bool:
        found, inside = effects(loop.body), list(statements(loop.body))
        if found.calls or found.jumps or any(isinstance(stmt, Save) for stmt in inside):
            return False
        if loop.kind is LoopKind.VECTOR:  # `emulate_masks` is quick only within a row.
            return self._cpu.fast_masks or not any(isinstance(stmt, If) for stmt in inside)
        return loop.kind is LoopKind.SERIAL and not found.checks

    def _joined(self, outer: For, tests: list[Expr]) -> Stmt:
        if not tests:
            return outer
        (inner,), names, loc = outer.body.body, self._names, outer.loc
        assert isinstance(inner, For)
        out, body, group = list[Stmt](), list[Stmt](), names.fresh("group")
        start = names.let(out, "start", outer.start, loc)
        count = names.let(out, "count", sub(max_(outer.stop, start), start), loc)
        length = names.let(out, "length", max_(_length(inner), 0), loc)
        room = max_(sub(Unary(UnaryOp.LEADING_ZEROS, length), INDEX.bits - _RUN_BITS), 0)
        log = names.let(out, "log", select(tests[0], room, 0), loc)
        done = names.let(body, "done", shl(group, log), loc)
        body.append(Let(outer.var, add(start, done), loc=loc))
        rows = min_(sub(count, done), shl(1, log))
        stop = names.let(body, "stop", add(inner.start, mul(rows, length)), loc)
        body.append(self._joined(replace(inner, stop=stop), tests[1:]))
        groups = add(shr(sub(count, 1), log), 1)
        return block(
            *out, replace(outer, var=group, start=Const(0), stop=groups, body=block(*body))
        )


def _length(loop: For) -> Expr:
    return (Linear.of(loop.stop) - Linear.of(loop.start)).expr()


class _Rows:
    """Compares iteration `(i + 1, j)` of two loops with `(i, j + length)`."""

    def __init__(self, row: Var, inner: For, layout: Layout) -> None:
        self._row, self._inner, self._layout = row, inner, layout
        self._length, self._effects = _length(inner), effects(inner.body)

    def test(self) -> Expr:
        """Return the test that the two do the same. Raise _Apart if they hardly ever do."""
        if not (tests := dict.fromkeys(self._tests(self._inner.body))):
            raise _Apart
        return all_of(tests)

    def _tests(self, node: Node) -> Iterator[Expr]:
        if isinstance(node, Load | Store):
            yield from self._access(node)
            others = node.value if isinstance(node, Store) else None, node.mask
            rest: list[Node] = [x for x in others if x]
        elif isinstance(node, Expr) and _is_polynomial(node):
            self._require_same(node)
            rest = []
        else:
            rest = list(node.children)
        for child in rest:
            yield from self._tests(child)

    def _require_same(self, value: Expr) -> None:
        row, column = self._row, self._inner.var
        if mentions(row, value) or mentions(column, value):
            below = substitute(value, {row.name: add(row, 1)})
            beyond = substitute(value, {column.name: add(column, self._length)})
            if _expanded(below) != _expanded(beyond):
                raise _Apart

    def _access(self, node: Load | Store) -> Iterator[Expr]:
        buffer, column = node.buffer, self._inner.var
        down: list[Expr] = []
        along: list[Expr] = []
        for axis, index in enumerate(node.indices):
            slopes = slope(index, self._row), slope(index, column)
            if None in slopes or not _is_polynomial(index):
                yield from self._tests(index)
                continue
            if slopes[1] and self._leaves_a_margin(buffer, axis, index):
                raise _Apart
            for steps, factor in zip((down, along), slopes, strict=True):
                steps += [mul(self._stride(buffer, axis), factor)] if factor else []
        if buffer in self._effects.writes and buffer not in self._effects.declares and buffer.rank:
            # Later passes take different subscripts for different elements.
            if down and len(set(self._effects.accesses(buffer))) > 1:
                raise _Apart
            if self._inner.kind is LoopKind.VECTOR and not self._is_own_element(node):
                raise _Apart
        if bool(down) != bool(along):
            raise _Apart
        if down:
            yield eq(reduce(add, down), mul(reduce(add, along), self._length))

    def _leaves_a_margin(self, buffer: Buffer, axis: int, index: Expr) -> bool:
        """Return whether the loop is sure to miss an end of the row, as a stencil's does."""
        first = Linear.of(substitute(index, {self._inner.var.name: self._inner.start}))
        if not (declaration := self._layout.declarations.get(buffer)):
            return True
        spare = Linear.of(declaration.shape[axis]) - Linear.of(self._length)
        return any(x.constant > 0 and not x.terms for x in (first, spare))

    def _is_own_element(self, node: Load | Store) -> bool:
        """Return whether no other lane touches the element, whichever row that lane is in."""
        used, step = (
            effects(*node.indices),
            self._layout.step(node.buffer, node.indices, self._inner.var),
        )
        is_alone = len(set(self._effects.accesses(node.buffer))) == 1
        return (
            is_alone
            and bool(step)
            and not used.reads
            and used.names.isdisjoint(self._effects.binds)
        )

    def _stride(self, buffer: Buffer, axis: int) -> Expr:
        declaration = self._layout.declarations.get(buffer)
        if declaration is None or buffer in self._effects.declares:
            raise _Apart
        if reads_memory(stride := byte_strides(declaration)[axis]):
            raise _Apart
        return stride


def _is_polynomial(value: Expr) -> bool:
    if isinstance(value, Binary):
        return value.op in _ARITHMETIC and _is_polynomial(value.a) and _is_polynomial(value.b)
    return isinstance(value, Var | Const) and value.type == INDEX


def _expanded(value: Expr) -> Linear:
    if not isinstance(value, Binary) or value.op not in _ARITHMETIC:
        return Linear.of(value)
    a, b = _expanded(value.a), _expanded(value.b)
    return multiply(a, b) if value.op is Op.MUL else a + b if value.op is Op.ADD else a - b
