"""The expressions that Numba takes for constants, because CPython has folded them before.

So `2 ** -1` is 0.5 and `1 << 63` is a uint64, although neither would be if it had a variable.
"""

from __future__ import annotations

import ast
import dis
from functools import lru_cache

from tilery.frontend.core.values import Value, constant
from tilery.numba.rules.conversions import as_number


def literal(node: ast.expr) -> Value | None:
    """Return the value of an expression, if it is a single number in the function's bytecode."""
    return _folded(node) if _has_only_numbers(node) else None


def _has_only_numbers(node: ast.expr) -> bool:
    while isinstance(node, ast.BinOp):
        if not _has_only_numbers(node.right):
            return False
        node = node.left
    if isinstance(node, ast.UnaryOp):
        return _has_only_numbers(node.operand)
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float | complex)


@lru_cache(1024)
def _folded(node: ast.expr) -> Value | None:
    if isinstance(node, ast.Constant):
        return as_number(constant(node.value))
    code = compile(ast.unparse(node), "<literal>", "eval")
    if any(x.opname.startswith(("BINARY", "UNARY", "CALL")) for x in dis.get_instructions(code)):
        return None
    value = constant(eval(code))  # It only loads a constant.
    return as_number(value) or value
