"""Call one copy of a mathematical function where code uses it very many times.

                                      s = sin.1(a)          def sin.1(x):
y = sin(a) + sin(b) + ...     ->      t = sin.1(b)              return sin(x)
                                      y = s + t + ...

`expand_math` would put a hundred statements in the place of each. A generated formula would then
compile slowly, and overflow the instruction cache. The copy gives the same bits.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tilery.analysis.effects import effects
from tilery.ir.expressions import Broadcast, Const, Expr, Math, Var
from tilery.ir.statements import (
    NO_EFFECTS,
    Block,
    Call,
    For,
    Function,
    Program,
    Return,
    Role,
    Stmt,
    While,
)
from tilery.ir.visit import statements, walk
from tilery.mathlib.expansion import Recipe, expand
from tilery.mathlib.values import Symbolic
from tilery.passes.vector.expand_math import expand_math
from tilery.targets.cpu import Cpu

_MIN_USES = 32  # These are counted in one body of a loop, or outside all loops.
_MIN_NODES = 40  # A smaller expansion, as of a square, costs no more than a call.


def share_math(program: Program, cpu: Cpu) -> Program:
    copies: dict[Math, Function] = {}

    def is_large(pattern: Math) -> bool:
        return expand_math(_copy(pattern, ""), cpu).body.node_count >= _MIN_NODES

    def share(function: Function) -> Function:
        if not effects(function.body).has_math:
            return function
        crowded: set[int] = set()
        loops = (x.body for x in statements(function.body) if isinstance(x, For | While))
        for body in (function.body, *loops):
            own = list(_outside_loops(body))
            uses = Counter(_pattern(node) for node in walk(*own) if isinstance(node, Math))
            for pattern in (x for x, count in uses.items() if count >= _MIN_USES and is_large(x)):
                copies.setdefault(pattern, _copy(pattern, f"{pattern.name}.shared{len(copies)}"))
                crowded.update(map(id, own))
        if not crowded:
            return function
        return expand(function, recipe_for, cpu.fma, only=lambda stmt: id(stmt) in crowded)

    def recipe_for(node: Expr) -> Recipe | None:
        if isinstance(node, Math) and (copy := copies.get(pattern := _pattern(node))):
            return partial(_call, copy, pattern)
        return None

    functions = tuple(map(share, program.functions))
    return replace(program, functions=(*functions, *copies.values())) if copies else program


def _outside_loops(stmt: Stmt) -> Iterator[Stmt]:
    """Yield the simple statements that are in no inner loop."""
    if not stmt.substatements:
        yield stmt
    elif not isinstance(stmt, For | While):
        for inner in stmt.substatements:
            yield from _outside_loops(inner)


def _pattern(node: Math) -> Math:
    """Return the call with a parameter for each operand. A constant stays: recipes depend on it."""

    def operand(number: int, value: Expr) -> Expr:
        is_constant = isinstance(value.value if isinstance(value, Broadcast) else value, Const)
        return value if is_constant else Var(f"x{number}", type=value.type)

    return Math(node.name, tuple(operand(*pair) for pair in enumerate(node.args)))


def _copy(pattern: Math, name: str) -> Function:
    params = tuple(x for x in pattern.args if isinstance(x, Var))
    return Function(
        name, params, (pattern.type,), Block((Return((pattern,)),)), role=Role.OPERATION
    )


def _call(copy: Function, pattern: Math, *operands: Symbolic) -> Symbolic:
    code = operands[0].code
    result = code.names.fresh("m", pattern.type)
    pairs = zip(operands, pattern.args, strict=True)
    args = tuple(operand.expr for operand, formal in pairs if isinstance(formal, Var))
    code.statements.append(Call((result,), copy.name, args, callee=NO_EFFECTS, loc=code.loc))
    return Symbolic(code, result)
