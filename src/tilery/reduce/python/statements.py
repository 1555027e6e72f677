"""Finds ways to remove statements, or to take the structure from around them."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator, Mapping

from tilery.reduce.python.edits import Edit, changed, nodes

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for _, value in ast.iter_fields(node):
        if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
            yield value


def read_names(tree: ast.AST) -> Counter[str]:
    """Count the reads of each name, as a variable or as an attribute."""
    return Counter(
        node.id if isinstance(node, ast.Name) else node.attr
        for node in nodes(tree)
        if isinstance(node, ast.Name | ast.Attribute) and not isinstance(node.ctx, ast.Store)
    )


def remove_unused(tree: ast.Module) -> Iterator[Edit]:
    """Remove docstrings, and definitions, imports and assignments whose name nothing reads."""
    read = read_names(tree)
    for node in nodes(tree):
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                is_unused = not read[name] and not name.startswith("__")
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                is_unused = not read[name]
            case ast.Import(names) | ast.ImportFrom(_, names):
                is_unused = not any(read[a.asname or a.name.partition(".")[0]] for a in names)
            case _:
                is_unused = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if is_unused:
            yield {node: []}


def remove_statements(tree: ast.Module) -> Iterator[Edit]:
    """Remove a statement and what only it needed. Uses follow definitions, so go backwards."""
    read = read_names(tree)
    definitions = {s.name: s for s in tree.body if isinstance(s, (*FUNCTIONS, ast.ClassDef))}
    for node in reversed(list(nodes(tree))):
        if isinstance(node, ast.stmt):
            yield {node: [], **{orphan: [] for orphan in _orphans(node, read, definitions)}}


def _orphans(
    removed: ast.stmt, read: Counter[str], definitions: Mapping[str, ast.stmt]
) -> list[ast.stmt]:
    found, lost = [removed], Counter[str]()
    for node in found:
        lost += read_names(node)
        found += [
            definitions[name]
            for name, count in lost.items()
            if count == read[name] and name in definitions and definitions[name] not in found
        ]
    return found[1:]


def remove_whole_statements(tree: ast.Module) -> Iterator[Edit]:
    """Remove a statement of the module or of one of its functions. These are the large cuts."""
    outer = {*tree.body, *(s for f in tree.body if isinstance(f, FUNCTIONS) for s in f.body)}
    read = read_names(tree)
    for edit in remove_statements(tree):
        node = next(iter(edit))
        if node in outer and not read[getattr(node, "name", "")]:
            yield edit


def unwrap_blocks(tree: ast.Module) -> Iterator[Edit]:
    """Replace a branch, a loop, a `with`, a `try` or a class by one of its blocks."""
    for node in nodes(tree):
        if not isinstance(node, ast.stmt) or isinstance(node, FUNCTIONS):
            continue
        parts = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
        for block in (block for part in parts for block in blocks(part)):
            yield {node: block}
        if isinstance(node, ast.For):
            for item in _first_items(node.iter):
                yield {node: [ast.Assign([node.target], item), *node.body]}
        for name in ("orelse", "finalbody"):
            if getattr(node, name, None):
                yield changed(node, **{name: []})


def _first_items(iterable: ast.expr) -> list[ast.expr]:
    match iterable:
        case ast.List(items) | ast.Tuple(items) if items:
            return items
        case ast.Call(ast.Name("range"), [start, _, *_]):
            return [start]
    return [ast.Constant(0)]


def keep_expressions(tree: ast.Module) -> Iterator[Edit]:
    """Replace a statement by an expression in it, and `x += y` by `x = y`."""
    for node in nodes(tree):
        if isinstance(node, ast.stmt) and not isinstance(node, ast.Expr):
            for name in ("value", "test", "iter", "exc", "subject"):
                if part := getattr(node, name, None):
                    yield {node: [ast.Expr(part)]}
        match node:
            case ast.AugAssign(target, _, value) | ast.AnnAssign(target, _, ast.expr() as value):
                yield {node: [ast.Assign([target], value)]}
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                pairs = list(zip(targets, values, strict=False))
                for left, right in pairs:
                    if len(pairs) > 1:
                        yield {left: [], right: []}
                    yield {node: [ast.Assign([left], right)]}


def keep_one_function(tree: ast.Module) -> Iterator[Edit]:
    """Replace the program by one function's body, dropping the calls that led to it."""
    imports = [s for s in tree.body if isinstance(s, ast.Import | ast.ImportFrom)]
    for node in nodes(tree):
        if isinstance(node, FUNCTIONS):
            yield changed(tree, body=[*imports, *map(without_return, node.body)])


def without_return(statement: ast.stmt) -> ast.stmt:
    if isinstance(statement, ast.Return):
        return ast.Expr(statement.value) if statement.value else ast.Pass()
    return statement
