"""Divide by a value that a loop does not change without the division instruction.

    for i in range(n):              m = (2**64 - 1) // d
        y[i] = x[i] // d      ->    for i in range(n):
                                        y[i] = mul_high(x[i], m) + ...

`mathlib/division.py` has the arithmetic. Preparing a divisor takes one division.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import effects
from tilery.ir.expressions import Binary, Broadcast, Cast, Const, Expr, Load, Op, Select, Unary, Var
from tilery.ir.names import Names
from tilery.ir.scope import Scope
from tilery.ir.statements import Block, For, Function, If, Let, LoopKind, Role, Stmt, While
from tilery.ir.variables import with_body
from tilery.ir.visit import map_children, rewrite, statements, walk
from tilery.mathlib.division import Division, by_multiplier, by_narrow_multiplier
from tilery.mathlib.expansion import Recipe, expand
from tilery.mathlib.values import CodeWriter
from tilery.passes.versions import with_statements


def prepare_divisors(function: Function) -> Function:
    """Rewrite a function in which nothing shadows."""
    if not (effects(function.body).has_loop and any(map(_is_division, walk(function.body)))):
        return function
    finder = _Finder(function)
    marked = with_body(function, finder.block(function.body))

    def recipe_for(node: Expr) -> Recipe | None:
        if isinstance(node, Binary) and (division := finder.divisions.get(_scalar(node.b))):
            return partial(division, node.op)
        return None

    return expand(marked, recipe_for, has_fma=False) if finder.divisions else function


def _is_division(node: object) -> bool:
    match node:
        case Binary(Op.FLOORDIV | Op.MOD, _, divisor):
            return not isinstance(_scalar(divisor), Const)
    return False


def _scalar(value: Expr) -> Expr:
    return value.value if isinstance(value, Broadcast) else value


@dataclass
class _Loop:
    stmt: For | While
    preheader: CodeWriter
    # It gives the value ahead of the loop of each let inside it, or None if that varies.
    values: dict[str, Expr | None] = field(default_factory=dict)
    prepared: dict[tuple[Expr, bool], Expr] = field(default_factory=dict)


class _Finder:
    """Prepares each divisor ahead of the outermost loop that keeps it, and names it anew."""

    def __init__(self, function: Function) -> None:
        self.divisions: dict[Expr, Division] = {}  # The keys are those names.
        self._cells = Memory(function).cells
        self._is_entry = function.role is Role.ENTRY
        self._names = Names(function)
        self._lets: Scope[str, Expr] = Scope()
        self._loops: list[_Loop] = []

    def block(self, block: Block, *, is_hot: bool = False) -> Block:
        with self._lets.nested():
            body = [new for old in block.body for new in self._statement(old, is_hot)]
        return with_statements(block, body)

    def _statement(self, stmt: Stmt, is_hot: bool) -> list[Stmt]:
        def visit(child: Any, is_inside_hot: bool = is_hot) -> Any:
            if isinstance(child, Block):
                return self.block(child, is_hot=is_inside_hot)
            return rewrite(child, self._marked) if is_hot else child

        match stmt:
            case Block():
                return [visit(stmt)]
            case Let(var, value):
                self._lets[var.name] = value
                for outer in self._loops:  # Copies of some code use the same names.
                    outer.values.pop(var.name, None)
            case If(guard=True):
                return [replace(stmt, then=visit(stmt.then))]
            case If(rare=True):
                return [replace(stmt, otherwise=visit(stmt.otherwise))]
            case For() | While():
                self._loops.append(_Loop(stmt, CodeWriter(self._names, False, loc=stmt.loc)))
                loop = replace(stmt, body=visit(stmt.body, _is_worth_it(stmt)))
                return [*self._loops.pop().preheader.statements, loop]
        return [map_children(stmt, visit)]

    def _marked(self, node: Any) -> Any:
        if not _is_division(node):
            return node
        divisor, lanes = node.b, node.type.lanes
        if lanes > 1 and isinstance(divisor, Var):
            divisor = self._lets.get(divisor.name) or divisor
        if (divisor := _scalar(divisor)).type.lanes > 1:
            return node
        for loop in self._loops:
            # A loop such as `while n % d == 0` often ends at once, and preparing would cost more.
            if effects(loop.stmt).jumps and not (self._is_entry and loop is self._loops[0]):
                continue
            closed = self._closed(divisor, loop)
            if closed and not isinstance(closed, Const):
                name = self._prepared(closed, loop, for_vectors=lanes > 1)
                return replace(node, b=Broadcast(name, lanes) if lanes > 1 else name)
        return node

    def _prepared(self, divisor: Expr, loop: _Loop, *, for_vectors: bool) -> Expr:
        if (key := (divisor, for_vectors)) not in loop.prepared:
            code, name = loop.preheader, self._names.fresh("divisor", divisor.type)
            # The arithmetic has a name of its own, so that only the marked divisions use this one.
            value = code.let(divisor)
            code.statements.append(Let(name, value.expr, loc=code.loc))
            loop.prepared[key] = name
            if for_vectors and divisor.type.bits < 64:
                self.divisions[name] = by_narrow_multiplier(value)
            else:
                self.divisions[name] = by_multiplier(value, for_vectors=for_vectors)
        return loop.prepared[key]

    def _closed(self, value: Expr, loop: _Loop) -> Expr | None:
        """Return an expression that has the same value ahead of the loop, or None."""
        inside = effects(loop.stmt)
        match value:
            case Var(name) if name in inside.binds:
                if not (definition := self._lets.get(name)):
                    return None
                if name not in loop.values:
                    closed = self._closed(definition, loop)
                    loop.values[name] = closed and loop.preheader.let(closed).expr
                return loop.values[name]
            case Load(cell):
                is_changed = cell in inside.writes or cell in inside.declares
                return value if cell in self._cells and not is_changed else None
            case Var() | Const() | Binary() | Unary() | Cast() | Select():
                operands = [x for x in value.children if isinstance(x, Expr)]
                parts = {x: closed for x in operands if (closed := self._closed(x, loop))}
                if all(x in parts for x in operands):
                    return map_children(value, parts.__getitem__)
        return None


def _is_worth_it(loop: For | While) -> bool:
    """Return whether the loop's own statements run often, unlike those that set up a schedule."""
    if isinstance(loop, For) and loop.is_brief:
        return False
    found = effects(loop.body)
    if not found.has_loop:
        return True
    loops = (x for x in statements(loop) if isinstance(x, For))
    return not (found.has_vectors or any(x.kind is LoopKind.PARALLEL for x in loops))
