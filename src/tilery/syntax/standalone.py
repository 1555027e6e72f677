"""Has CPython compile a function's tree without the text around it."""

from __future__ import annotations

import ast
import warnings
from itertools import pairwise
from types import CodeType


def compile_standalone(
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda,
    like: CodeType,
    *,
    flags: int,
    optimize: int = -1,
) -> CodeType:
    """Return the code of a definition that has the free variables and the class of another.

    Its nodes need their places.
    """
    pairs = pairwise(like.co_qualname.split("."))
    classes = [name for name, inner in pairs if name.isidentifier() and inner != "<locals>"]
    module = ast.parse(f"class {classes[-1] if classes else '_'}:\n def __tilery_scope__(): pass")
    scope = next(part for part in ast.walk(module) if isinstance(part, ast.FunctionDef))
    scope.args.args = [ast.copy_location(ast.arg(name), scope) for name in like.co_freevars]
    if isinstance(node, ast.Lambda):
        scope.body.append(ast.copy_location(ast.Expr(node), node))
    else:
        if node.name not in like.co_freevars:
            scope.body.append(ast.copy_location(ast.Global([node.name]), scope))
        scope.body.append(node)
    with warnings.catch_warnings(action="ignore"):  # Python has given them once already.
        code: CodeType = compile(module, like.co_filename, "exec", flags, True, optimize)
    for _ in ("class", "scope", "function"):
        code = [inner for inner in code.co_consts if isinstance(inner, CodeType)][-1]
    return code.replace(co_qualname=like.co_qualname)
