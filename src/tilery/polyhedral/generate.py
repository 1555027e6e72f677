"""Generates loops from an affine schedule, with isl's AST builder."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import islpy as isl

from tilery.analysis.integers.boxes import tidy
from tilery.analysis.integers.linear import Linear
from tilery.ir.build import add, cast, floordiv, min_, mul, sub
from tilery.ir.expressions import Binary, Const, Expr, Load, Op, Var
from tilery.ir.names import Names
from tilery.ir.statements import Block, For, If, Stmt, Store
from tilery.ir.types import BOOL
from tilery.ir.visit import Node, rewrite, statements, substitute
from tilery.polyhedral.dependences import Dependences
from tilery.polyhedral.scop import Scop, Statement
from tilery.polyhedral.translator import KINDS


@dataclass(frozen=True)
class Piece:
    """The instances of a statement that satisfy some conditions, and when each of them runs."""

    statement: Statement
    time: tuple[Expr, ...]  # Times are compared lexicographically.
    conditions: tuple[Expr, ...] = ()


def source_time(scop: Scop, stmt: Statement) -> tuple[Expr, ...]:
    """Return the time at which the source runs each instance of a statement."""
    time: list[Expr] = []
    for loop in stmt.loops:
        time += Const(scop.inside(loop)[0].index), loop.var
    return (*time, Const(stmt.index))


def generate(
    dependences: Dependences,
    pieces: Sequence[Piece],
    names: Names,
    naming: Sequence[Sequence[str]] = (),
) -> list[Stmt]:
    """Return loops that run the pieces in order of time.

    The statements must share no lets or private buffers. `naming` may tell, for each statement,
    what the loop over each dimension of its time is called.
    """
    translator = dependences.scop.around.translator
    length = max(len(piece.time) for piece in pieces)
    maps = []
    for number, piece in enumerate(pieces):
        stmt, time = piece.statement, (*piece.time, *[Const(0)] * (length - len(piece.time)))
        relation = translator.relation(stmt.name, stmt.counters, time)
        relation = relation.intersect_domain(dependences.domain(stmt, *piece.conditions))
        maps.append(isl.UnionMap.from_map(relation.set_tuple_name(isl.dim_type.in_, f"P{number}")))
    with translator.budget():
        tree = isl.AstBuild.from_context(dependences.context).node_from_schedule_map(
            reduce(isl.UnionMap.union, maps)
        )
    return _Writer(dependences.scop, pieces, names, naming).node(tree, {})


class _Writer:
    def __init__(
        self, scop: Scop, pieces: Sequence[Piece], names: Names, naming: Sequence[Sequence[str]]
    ) -> None:
        self._naming = naming
        self._latest = pieces[0].statement
        self._expr = scop.around.translator.from_ast
        self._pieces, self._names = pieces, names
        # This holds the source loop that each new counter stands for.
        self._origins: dict[Expr, For] = {}

    def node(self, node: isl.AstNode, iterators: Mapping[str, Expr]) -> list[Stmt]:
        match node.get_type():
            case KINDS.ast_node_type.block:
                parts = node.block_get_children()
                return [s for n in range(len(parts)) for s in self.node(parts.get_at(n), iterators)]
            case KINDS.ast_node_type.if_:
                condition = cast(self._expr(node.if_get_cond(), iterators), BOOL)
                then = self.node(node.if_get_then_node(), iterators)
                other = (
                    self.node(node.if_get_else_node(), iterators) if node.if_has_else_node() else []
                )
                return [If(condition, Block(tuple(then)), Block(tuple(other)), loc=then[0].loc)]
            case KINDS.ast_node_type.for_:
                return [self._loop(node, iterators)]
        return [self._instance(node.user_get_expr(), iterators)]

    def _loop(self, node: isl.AstNode, iterators: Mapping[str, Expr]) -> For:
        name = node.for_get_iterator().get_id().get_name()
        counter = self._names.fresh("c")
        start = self._expr(node.for_get_init(), iterators)
        step = node.for_get_inc().get_val().to_python()
        test = self._expr(node.for_get_cond(), {**iterators, name: counter})
        assert isinstance(test, Binary) and test.a == counter and test.op in (Op.LT, Op.LE)
        stop = test.b if test.op is Op.LT else _plus_one(test.b)
        value: Expr = counter
        if step > 1:
            value = add(start, mul(counter, step))
            start, stop = Const(0), floordiv(add(sub(stop, start), step - 1), step)
        body = Block(tuple(self.node(node.for_get_body(), {**iterators, name: value})))
        origin = self._origins.get(counter)
        loc = origin.loc if origin else next((s.loc for s in statements(body) if s.loc), None)
        id_ = origin.id if origin else ""
        if self._naming:  # isl numbers its counters by dimension.
            given = "".join(self._naming[self._latest.index][int(name.removeprefix("c")) :][:1])
            source = (x.node for x in self._latest.loops if given.partition("_tile")[0] == x.name)
            loc = next((node.loc for node in source), loc)
            id_ = f"{given}@{loc and loc.line}" if given else ""
            if given:  # The name is known only now, from the statements inside.
                named = self._names.fresh(given)
                counter, body = named, substitute(body, {counter.name: named})
        return For(counter, start, stop, body, id=id_, loc=loc)

    def _instance(self, call: isl.AstExpr, iterators: Mapping[str, Expr]) -> Block:
        self._latest = stmt = self._pieces[
            int(call.get_op_arg(0).get_id().get_name()[1:])
        ].statement
        values = {}
        for position, loop in enumerate(stmt.loops, 1):
            values[loop.var.name] = value = self._expr(call.get_op_arg(position), iterators)
            self._origins.setdefault(value, loop.node)
        code = substitute(Block(stmt.body, loc=stmt.loc), values)
        is_renamed = all(isinstance(value, Var) for value in values.values())
        return code if is_renamed else rewrite(code, _with_tidy_subscripts)


def _with_tidy_subscripts(node: Node) -> Node:
    """Simplify subscripts, so that `i + (c - i)` is seen not to move with `i`."""
    if isinstance(node, Load | Store):
        return replace(node, indices=tuple(map(tidy, node.indices)))
    return node


def _plus_one(bound: Expr) -> Expr:
    """Return the bound plus 1. A minimum stays outermost, where the model sees two bounds."""
    if isinstance(bound, Binary) and bound.op is Op.MIN:
        return min_(_plus_one(bound.a), _plus_one(bound.b))
    return Linear.of(add(bound, 1)).expr()
