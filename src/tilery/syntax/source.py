"""Find the syntax tree of a function, and prove that it is what Python compiled.

The tree comes from the function's text. If that is missing or has changed, `bytecode` recovers it.
"""

from __future__ import annotations
import __future__

import ast
import linecache
import sys
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType

from tilery.errors import CompileError
from tilery.location import Location
from tilery.syntax.class_scope import with_class_scope
from tilery.syntax.limits import MAX_OPERATIONS, count_operations, too_large

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(frozen=True)
class Source:
    node: FunctionNode
    file: str
    lines: list[str]  # There are none if the tree was recovered from bytecode.
    is_region: bool = False  # This is set if `jit` has outlined it from a function.

    def locate(
        self, node: ast.expr | ast.stmt | ast.pattern, function: str, caller: Location | None
    ) -> Location:
        if not self.lines:  # The column only tells the nodes of a line apart.
            place = node.col_offset
            return Location(self.file, true_line(node), place, place, function, caller)
        line = self.lines[node.lineno - 1].rstrip()
        encoded = line.encode()  # The tree counts bytes.

        def column(offset: int | None) -> int:
            return len(encoded[:offset].decode())

        end = column(node.end_col_offset) if node.end_lineno == node.lineno else len(line)
        return Location(self.file, node.lineno, column(node.col_offset), end, function, caller)


def true_line(node: ast.expr | ast.stmt | ast.pattern | ast.ExceptHandler) -> int:
    """Return the line to report. A recovered tree may have its nodes in another order."""
    return getattr(node, "true_line", node.lineno)


def source_of(function: FunctionType, used_at: Location | None) -> Source:
    """Return a function's source. Raise CompileError if it has none, or is too long."""
    code = function.__code__
    loc = used_at or Location(code.co_filename, code.co_firstlineno)
    if found := _search(function):
        # Shorter bytecode cannot hold so many operations, and most functions need no count.
        if len(code.co_code) > MAX_OPERATIONS and count_operations(found.node) > MAX_OPERATIONS:
            raise too_large(code.co_name, loc, expanded=False)
        return found
    if linecache.getlines(code.co_filename):
        raise CompileError(
            f"the text of '{code.co_name}' in {code.co_filename} is not what Python loaded, "
            "and its bytecode cannot be decompiled",
            loc,
            "If the file has changed, reload its module or restart Python.",
        )
    raise CompileError(
        f"the source of '{code.co_name}' cannot be found, and its bytecode cannot be decompiled",
        loc,
        "Define it in a file or a notebook cell, or move any `class` statement out of it.",
    )


def has_source(function: FunctionType) -> bool:
    return _search(function) is not None


def _search(function: FunctionType) -> Source | None:
    if isinstance(given := vars(function).get("__tilery_source__"), Source):
        return given
    code = function.__code__
    for text in _texts(code, function.__globals__):
        if text and (node := _find_in(text, code)):
            return Source(node, code.co_filename, text.split("\n"))
    recovered = _recover(code)
    return Source(recovered, code.co_filename, []) if recovered else None


def _texts(code: CodeType, module_globals: dict[str, object]) -> Iterator[str]:
    """Yield the texts from which Python may have made the code."""
    yield "".join(linecache.getlines(code.co_filename, module_globals))
    linecache.checkcache(code.co_filename)  # The cache may hold the file from before a reload.
    yield "".join(linecache.getlines(code.co_filename, module_globals))
    if typed_in := getattr(linecache, "_getlines_from_code", None):  # The prompt's, from 3.13 on.
        yield "".join(typed_in(code))
    if code.co_filename == "<string>" and sys.argv[:1] == ["-c"]:
        yield from sys.orig_argv[-len(sys.argv) :][:1]


@lru_cache(maxsize=256)
def _recover(code: CodeType) -> FunctionNode | None:
    from tilery.syntax.bytecode.decompiler import decompile  # Few programs need it.

    node = decompile(code)
    return node and with_class_scope(node, code)


@lru_cache(maxsize=256)
def _find_in(text: str, code: CodeType) -> FunctionNode | None:
    """Return the node of `text` that compiles to `code`, or None if there is none."""
    line = code.co_firstlineno
    with warnings.catch_warnings(action="ignore"):
        try:
            statements = _parse(text).body
            first = bisect_left(statements, line, key=lambda s: s.end_lineno or s.lineno)
            around = statements[first : bisect_right(statements, line, key=_first_line)]
            if not any(code in _codes(part, code) for part in _compilations(text, around, code)):
                return None
        except (SyntaxError, ValueError):
            return None
    candidates = [
        node
        for node in ast.walk(ast.Module(around, []))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        and _first_line(node) == line
        and getattr(node, "name", "<lambda>") == code.co_name
    ]
    # Of lambdas on one line, it is the innermost whose body has the code's instructions.
    found = max(reversed(candidates), key=lambda node: _instructions_in(node, code), default=None)
    return found and with_class_scope(found, code)


@lru_cache(maxsize=32)
def _parse(text: str) -> ast.Module:
    return ast.parse(text)


@lru_cache(maxsize=32)
def _imports(text: str) -> list[ast.stmt]:
    return [s for s in _parse(text).body if isinstance(s, ast.Import | ast.ImportFrom)]


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _compilations(text: str, around: list[ast.stmt], code: CodeType) -> Iterator[ast.Module]:
    """Yield the trees from which Python may have made the code. Imports affect its calls."""
    yield ast.Module([*_imports(text), *around], [])
    yield ast.Module(around, [])  # A notebook compiles one statement at a time.
    yield _parse(text)
    if rewriter := sys.modules.get("_pytest.assertion.rewrite"):
        tree = ast.parse(text)
        rewriter.rewrite_asserts(tree, text.encode(), code.co_filename)
        yield tree


def _codes(tree: ast.Module, like: CodeType) -> list[CodeType]:
    flags = like.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    codes = [compile(tree, like.co_filename, "exec", flags, dont_inherit=True)]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return codes


def _instructions_in(node: FunctionNode, code: CodeType) -> int:
    if not isinstance(node, ast.Lambda):
        return 0
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return sum(
        start <= (line or 0, column or 0) and (end_line or 0, end_column or 0) <= end
        for line, end_line, column, end_column in code.co_positions()
    )
