"""Replace calls of math.h and wide ints with the arithmetic of `mathlib`.

The back end takes the other functions.

y = exp(x)   ->   k = rint(x / log(2))
                  y = polynomial(x - k * log(2)) * 2**k
"""

from __future__ import annotations

from functools import partial

from tilery.analysis.effects import effects
from tilery.ir.expressions import Expr, Math, Wide
from tilery.ir.statements import Function
from tilery.ir.types import FLOAT32, FLOAT64
from tilery.mathlib import FUNCTIONS, OF_PYTHON, OF_PYTHON_WITH_LIBM
from tilery.mathlib.expansion import Recipe, expand
from tilery.mathlib.wide_integers import wide
from tilery.targets.cpu import Cpu

_RECIPES = FUNCTIONS | OF_PYTHON | OF_PYTHON_WITH_LIBM


def expand_math(function: Function, cpu: Cpu) -> Function:
    if not effects(function.body).has_math:
        return function

    def recipe_for(node: Expr) -> Recipe | None:
        if isinstance(node, Wide):
            return partial(wide, node)
        if not isinstance(node, Math) or not (recipe := _RECIPES.get(node.name)):
            return None
        # Without FMA, float64 is cheaper than to split every product.
        return _through_float64(recipe) if node.type.bits == 32 and not cpu.fma else recipe

    return expand(function, recipe_for, cpu.fma, has_libm=True)


def _through_float64(recipe: Recipe) -> Recipe:
    return lambda *values: recipe(*(value.cast(FLOAT64) for value in values)).cast(FLOAT32)
