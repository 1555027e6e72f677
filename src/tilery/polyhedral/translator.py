"""Translates between Tilery's expressions and isl's.

Every atom, a loop counter included, is an isl parameter. So a translation holds wherever its
expression stands, and counters become dimensions only when a set of instances is asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import islpy as isl

from tilery.analysis.integers.affine import operands
from tilery.ir import build
from tilery.ir.expressions import Binary, Const, Expr, Op, Select, Unary, UnaryOp, Var
from tilery.ir.types import BOOL, INDEX

# islpy's stubs lack the members that are named after keywords, and give a node's kind as an int.
KINDS: Any = isl
_AstOp = KINDS.ast_expr_op_type
_AST_OPERATORS: dict[object, Callable[[Expr, Expr], Expr]] = {
    _AstOp.add: build.add,
    _AstOp.sub: build.sub,
    _AstOp.mul: build.mul,
    _AstOp.min: build.min_,
    _AstOp.max: build.max_,
    _AstOp.div: build.floordiv,
    _AstOp.fdiv_q: build.floordiv,
    _AstOp.pdiv_q: build.floordiv,
    _AstOp.pdiv_r: build.mod,
    _AstOp.zdiv_r: build.mod,  # This is only ever compared with 0.
    _AstOp.and_: build.and_,
    _AstOp.and_then: build.and_,
    _AstOp.or_: build.or_,
    _AstOp.or_else: build.or_,
    _AstOp.eq: build.eq,
    _AstOp.le: build.le,
    _AstOp.lt: build.lt,
    _AstOp.ge: lambda a, b: build.le(b, a),
    _AstOp.gt: lambda a, b: build.lt(b, a),
}


class OverBudgetError(Exception):
    """isl has used up the operations that it was allowed."""


class Translator:
    def __init__(self, operations: int) -> None:
        self.context = isl.Context()
        self.context.set_max_operations(0)
        self.universe = isl.Set.universe(isl.Space.params_alloc(self.context, 0))
        self._operations = operations
        self._ids: dict[Expr, isl.Id] = {}
        self._atoms: dict[str, Expr] = {}
        self._values: dict[Expr, isl.PwAff] = {}
        self._sets: dict[Expr, isl.Set] = {}

    @contextmanager
    def budget(self, size: int = 1) -> Iterator[None]:
        """Limit the operations of isl inside, and raise OverBudgetError once they are used up.

        `size` multiplies the limit. Within another budget, this one has no limit of its own.
        """
        is_outermost = not self.context.get_max_operations()
        if is_outermost:
            self.context.reset_operations()
            self.context.set_max_operations(self._operations * size)
        try:
            yield
        except isl.Error as error:
            # isl reports the exhaustion in many guises, but then refuses even the least work.
            if not self._exhausted():
                raise
            raise OverBudgetError from error
        finally:
            if is_outermost:
                self.context.set_max_operations(0)

    def _exhausted(self) -> bool:
        try:
            isl.Space.params_alloc(self.context, 0)
        except isl.Error:
            return True
        return False

    def id(self, atom: Expr) -> isl.Id:
        if atom not in self._ids:
            name = f"p{len(self._ids)}"
            self._ids[atom], self._atoms[name] = isl.Id(name, context=self.context), atom
        return self._ids[atom]

    def atom(self, name: str) -> Expr:
        return self._atoms[name]

    def value(self, expr: Expr) -> isl.PwAff:
        if (found := self._values.get(expr)) is None:
            found = self._values[expr] = self._value(expr)
        return found

    def where(self, *conditions: Expr) -> isl.Set:
        """Return the values of the atoms for which all the conditions hold."""
        result = self.universe
        for condition in conditions:
            if (found := self._sets.get(condition)) is None:
                found = self._sets[condition] = self._where(condition).coalesce()
            result = result.intersect(found)
        return result

    def instances(self, where: isl.Set, name: str, counters: Sequence[Var]) -> isl.Set:
        return where.unbind_params(self.tuple_of(name, counters))

    def relation(
        self, name: str, counters: Sequence[Var], values: Sequence[Expr | None]
    ) -> isl.Map:
        """Return the map from each instance to the values of the expressions. None is any value."""
        outputs = [Var(f"#{position}") for position in range(len(values))]
        pairs = zip(outputs, values, strict=True)
        where = self.where(*(build.eq(output, value) for output, value in pairs if value))
        image = where.unbind_params(self.tuple_of(None, outputs))
        return image.unbind_params_insert_domain(self.tuple_of(name, counters))

    def without(self, where: isl.Set, counters: Iterable[Var]) -> isl.Set:
        """Return the set with the counters projected out."""
        for counter in counters:
            where = where.project_out_param_id(self.id(counter))
        return where

    def condition(self, where: isl.Set) -> Expr:
        if where.is_empty():
            return build.FALSE
        if where.plain_is_universe():
            return build.TRUE
        ast = isl.AstBuild.from_context(isl.Set.universe(where.get_space()))
        return build.cast(self.from_ast(ast.expr_from_set(where), {}), BOOL)

    def from_ast(self, expr: isl.AstExpr, iterators: Mapping[str, Expr]) -> Expr:
        if expr.get_type() == KINDS.ast_expr_type.int:
            return Const(expr.get_val().to_python())
        if expr.get_type() == KINDS.ast_expr_type.id:
            name = expr.get_id().get_name()
            return iterators.get(name) or self._atoms[name]
        op = expr.get_op_type()
        args = [self.from_ast(expr.get_op_arg(n), iterators) for n in range(expr.get_op_n_arg())]
        if op == _AstOp.minus:
            return build.neg(args[0])
        if op in (_AstOp.cond, _AstOp.select):
            return Select(build.cast(args[0], BOOL), args[1], args[2])
        if op in (_AstOp.and_, _AstOp.and_then, _AstOp.or_, _AstOp.or_else):
            args = [build.cast(arg, BOOL) for arg in args]
        return reduce(_AST_OPERATORS[op], args)

    def tuple_of(self, name: str | None, variables: Sequence[Var]) -> isl.MultiId:
        space = isl.Space.set_alloc(self.context, 0, len(variables))
        ids = isl.IdList.alloc(self.context, len(variables))
        for variable in variables:
            ids = ids.add(self.id(variable))
        return isl.MultiId.from_id_list(
            space.set_tuple_name(isl.dim_type.set, name) if name else space, ids
        )

    def _number(self, value: float) -> isl.Val:
        return isl.Val.int_from_si(self.context, int(value))

    def _value(self, expr: Expr) -> isl.PwAff:
        if operands(expr) is None:
            return isl.PwAff.param_on_domain_id(self.universe, self.id(expr))
        value = self.value
        match expr:
            case Const(number):
                return isl.PwAff.val_on_domain(self.universe, self._number(number))
            case Unary(UnaryOp.NEG, a):
                return value(a).neg()
            case Unary(UnaryOp.ABS, a):
                return value(a).max(value(a).neg())
            case Binary(Op.MUL, Const(factor), a) | Binary(Op.MUL, a, Const(factor)):
                return value(a).scale_val(self._number(factor))
            case Binary(Op.FLOORDIV, a, Const(divisor)):
                return value(a).scale_down_val(self._number(divisor)).floor()
            case Binary(Op.MOD, a, Const(divisor)):
                return value(a).mod_val(self._number(divisor))
            case Binary(Op.WRAP, a, b):
                return value(Select(build.lt(a, 0), build.add(a, b), a))
            case Binary(Op.ADD, a, b):
                return value(a).add(value(b))
            case Binary(Op.SUB, a, b):
                return value(a).sub(value(b))
            case Binary(Op.MIN, a, b):
                return value(a).min(value(b))
            case Binary(Op.MAX, a, b):
                return value(a).max(value(b))
        assert isinstance(expr, Select)
        holds = self.where(expr.condition).indicator_function()
        return holds.cond(value(expr.then), value(expr.otherwise))

    def _where(self, condition: Expr) -> isl.Set:
        if operands(condition) is None:
            return self.where(build.lt(0, build.cast(condition, INDEX)))
        match condition:
            case Const(holds):
                return self.universe if holds else self.universe.complement()
            case Unary(_, negated):
                return self.where(negated).complement()
            case Binary(Op.AND, a, b):
                return self.where(a, b)
            case Binary(Op.OR, a, b):
                return self.where(a).union(self.where(b))
            case Binary(Op.IN_RANGE, a, b):
                return self.where(build.le(0, a), build.lt(a, b))
            # These two keep the bounds of tiles in one convex piece.
            case Binary(Op.LT | Op.LE as op, a, Binary(Op.MIN, b, c)):
                return self.where(Binary(op, a, b), Binary(op, a, c))
            case Binary(Op.LT | Op.LE as op, Binary(Op.MAX, a, b), c):
                return self.where(Binary(op, a, c), Binary(op, b, c))
        assert isinstance(condition, Binary)
        left, right = self.value(condition.a), self.value(condition.b)
        compare = {Op.LT: left.lt_set, Op.LE: left.le_set, Op.EQ: left.eq_set, Op.NE: left.ne_set}
        return compare[condition.op](right)
