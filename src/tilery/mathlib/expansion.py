"""Replace expressions with the statements that compute them.

                        m = x * x
y = hypot(x, z)   ->    m_1 = fma(z, z, m)
                        ...
                        y = m_7
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tilery.ir.expressions import Broadcast, Const, Expr
from tilery.ir.names import Names
from tilery.ir.statements import Block, Function, Stmt
from tilery.ir.visit import children, map_children, rewrite, rewrite_statements, walk
from tilery.mathlib.values import CodeWriter, Symbolic

Recipe = Callable[..., Symbolic]  # It takes a `Symbolic` for each of the expression's operands.


def expand(
    function: Function,
    recipe_for: Callable[[Expr], Recipe | None],
    has_fma: bool,
    has_libm: bool = False,
    only: Callable[[Stmt], bool] = lambda stmt: True,
) -> Function:
    """Return the function with each expression that has a recipe replaced by its result.

    Statements that fail `only` stay as they are. Nothing in the function may shadow, as after
    `uniquify_names`.
    """
    if not any(isinstance(node, Expr) and recipe_for(node) for node in walk(function.body)):
        return function
    names = Names(function)

    def expand_block(block: Stmt) -> Stmt:
        if not isinstance(block, Block):
            return block
        code = CodeWriter(names, has_fma, has_libm)
        for stmt in block.body:
            _write(code, stmt, recipe_for if only(stmt) else lambda node: None)
        return replace(block, body=tuple(code.statements))

    return replace(function, body=rewrite_statements(function.body, expand_block))


def _write(code: CodeWriter, stmt: Stmt, recipe_for: Callable[[Expr], Recipe | None]) -> None:
    """Write a statement after the code for its operands, which cannot fail and are used once."""
    code.loc = stmt.loc

    def follow(node: Expr) -> Expr:
        if (recipe := recipe_for(node)) is None:
            return node
        operands = (_as_constant(part) for part in children(node) if isinstance(part, Expr))
        return recipe(*map(code.let, operands)).expr

    stmt = map_children(stmt, lambda x: rewrite(x, follow) if isinstance(x, Expr) else x)
    code.statements.append(stmt)


def _as_constant(value: Expr) -> Expr:
    if isinstance(value, Broadcast) and isinstance(value.value, Const):
        return Const(value.value.value, type=value.type)
    return value
