"""Has CPython compile a function again, from a changed copy of its syntax tree."""

from __future__ import annotations
import __future__

import ast
import warnings
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType

from tilery.syntax.source import FunctionNode, Source
from tilery.syntax.standalone import compile_standalone


def rebuilt(
    function: FunctionType, source: Source, node: FunctionNode, constants: Mapping[str, object]
) -> FunctionType:
    """Return a function with a new definition, in which these strings stand for objects.

    One that names no constant is the same as before.
    """
    if not constants:
        return function
    original = function.__code__
    if source.lines:
        code = _compile_in_place(original, source, node, constants)
    else:
        code = compile_standalone(node, original, flags=0)
    return with_code(function, with_constants(code, constants))


def with_code(function: FunctionType, code: CodeType) -> FunctionType:
    """Return a copy of a function that runs other code, with the same globals and cells."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in code.co_freevars)
    made = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    made.__name__, made.__qualname__ = function.__name__, function.__qualname__
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def _compile_in_place(
    original: CodeType, source: Source, node: FunctionNode, constants: Mapping[str, object]
) -> CodeType:
    """Compile a definition within the original's surroundings, which give its names meaning."""
    place = node.lineno, node.col_offset

    class Swap(ast.NodeTransformer):
        def visit(self, old: ast.AST) -> ast.AST:
            if isinstance(old, type(node)) and (old.lineno, old.col_offset) == place:
                return node
            is_beside = isinstance(old, ast.expr) and not isinstance(node, ast.Lambda)
            return old if is_beside else self.generic_visit(old)

    flags = original.co_flags & __future__.annotations.compiler_flag
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with warnings.catch_warnings(action="ignore"):  # Python has given them once already.
        statements = ast.parse("\n".join(source.lines)).body
        around = [s for s in statements if s.lineno <= node.lineno <= (s.end_lineno or 0)]
        tree = Swap().generic_visit(ast.Module(around, []))
        assert isinstance(tree, ast.Module)
        module = compile(tree, original.co_filename, "exec", flags, dont_inherit=True)

    def is_new(code: CodeType) -> bool:
        """Return whether it is the definition's, and not that of another lambda on the line."""
        if (code.co_name, code.co_firstlineno) != (original.co_name, original.co_firstlineno):
            return False
        held = (x for inner in _codes(code) for x in inner.co_consts if isinstance(x, str))
        is_alike = code.co_varnames == original.co_varnames
        return not isinstance(node, ast.Lambda) or (is_alike and any(x in constants for x in held))

    return next(filter(is_new, _codes(module)))


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes(inner)


def with_constants(code: CodeType, constants: Mapping[str, object]) -> CodeType:
    """Return the code with objects in place of the strings that stand for them."""
    return code.replace(
        co_consts=tuple(
            with_constants(old, constants) if isinstance(old, CodeType) else constants.get(old, old)
            for old in code.co_consts
        )
    )
