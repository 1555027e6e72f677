"""The functions of math.h on a GPU. A device's own may be missing for float64, or too coarse."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

from tilery.ir.build import block, not_
from tilery.ir.expressions import Expr, Load, Math, Wide
from tilery.ir.grids import Dispatch
from tilery.ir.statements import Block, Exit, Function, HostCall, If, Label, Labelled, Stmt, While
from tilery.ir.visit import rewrite_statements
from tilery.mathlib import FUNCTIONS, OF_PYTHON
from tilery.mathlib.expansion import Recipe, expand
from tilery.mathlib.floats import cancelling_mul_add
from tilery.mathlib.values import Symbolic, where
from tilery.mathlib.wide_integers import wide


def _until(done: Label, body: Block) -> Stmt:
    return Labelled(done, block(While(body)))


def _fmod(x: Symbolic, y: Symbolic) -> Symbolic:
    """Return the remainder by long division, in which every step is exact."""
    code, size, divisor = x.code, abs(x), abs(y)
    is_defined = (size < math.inf) & (divisor > 0)
    rest, multiple = code.allocate("rest", x.type), code.allocate("multiple", x.type)
    code.store(rest, where(is_defined, size, x.like(math.nan)).expr)
    code.store(multiple, divisor.expr)
    for is_rising in (True, False):
        with code.inside(partial(_until, done := Label("done"))):
            left, step = code.let(Load(rest)), code.let(Load(multiple))
            goes_on = (step <= left - step) if is_rising else (divisor <= left)
            code.statements.append(If(not_(goes_on.expr), block(Exit(done))))
            if not is_rising:
                code.store(rest, where(step <= left, left - step, left).expr)
            code.store(multiple, (step * (2 if is_rising else 0.5)).expr)
    return code.let(Load(rest)).with_sign_of(x)


# Vulkan's fma may round twice. The frontend asks for it only where the sum cancels.
RECIPES: dict[str, Recipe] = {**FUNCTIONS, **OF_PYTHON, "fmod": _fmod, "fma": cancelling_mul_add}


def expand_shader_math(host: Function, *, has_fma: bool) -> Function:
    """Return the host's function, with the library functions in its dispatches written out."""

    def recipe_for(node: Expr) -> Recipe | None:
        if isinstance(node, Wide):
            return partial(wide, node)
        return RECIPES[node.name] if isinstance(node, Math) else None

    def rule(stmt: Stmt) -> Stmt:
        if not (isinstance(stmt, HostCall) and isinstance(stmt.function, Dispatch)):
            return stmt
        shader = expand(stmt.function.shader, recipe_for, has_fma)
        return replace(stmt, function=replace(stmt.function, shader=shader))

    return replace(host, body=rewrite_statements(host.body, rule))
