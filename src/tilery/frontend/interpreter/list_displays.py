"""Takes a list display for a tuple, where nothing could tell the two apart."""

from __future__ import annotations

import ast

import numpy as np

from tilery.frontend.core.values import (
    Method,
    Static,
    Value,
)
from tilery.frontend.library.scipy.calls import takes_displays


class ListAsTuple(ast.Tuple):
    """Stands in a tree for a list display that is taken as a tuple."""


def as_tuple(node: ast.expr, *, nested: bool = True) -> ast.expr:
    """Return a list display as a tuple, which costs nothing, where the two cannot be told apart."""
    if not isinstance(node, ast.List | ast.Tuple):
        return node
    items = [as_tuple(item) for item in node.elts] if nested else node.elts
    return ast.copy_location(
        (ListAsTuple if isinstance(node, ast.List) else type(node))(items), node
    )


def keyword_value(callee: Value, keyword: ast.keyword) -> ast.expr:
    """Return a keyword's expression. NumPy tells a list from a tuple as `axis` and as `out`."""
    takes_either = is_numpys(callee) and keyword.arg not in ("axis", "out")
    return as_tuple(keyword.value) if takes_either or takes_displays(callee) else keyword.value


def is_numpys(callee: Value) -> bool:
    """Return whether the callee is NumPy's, and so takes a list for an array or a shape."""
    if isinstance(callee, Method):
        return issubclass(callee.receiver.cls, np.ndarray)
    function = callee.value if isinstance(callee, Static) else None
    module = str(getattr(function, "__module__", ""))
    return isinstance(function, np.ufunc) or module.partition(".")[0] == "numpy"
