"""Relates the names that a script reads to the statements that bind them."""

from __future__ import annotations

import ast
import builtins
import symtable
from collections.abc import Iterable, Sequence
from typing import TypeVar

from tilery.reduce.python.edits import applied, nodes
from tilery.reduce.python.statements import FUNCTIONS, read_names

Statement = TypeVar("Statement", bound=ast.stmt)


def bound_names(statement: ast.AST) -> set[str]:
    """Return the names that a definition, an import or a plain assignment binds."""
    match statement:
        case ast.Import(aliases) | ast.ImportFrom(_, aliases):
            return {alias.asname or alias.name.partition(".")[0] for alias in aliases}
        case ast.Assign(targets):
            stored = (node for target in targets for node in nodes(target))
            return {it.id for it in stored if isinstance(it, ast.Name) and _is_stored(it)}
        case ast.AnnAssign(ast.Name(name)):
            return {name}
    return {statement.name} if isinstance(statement, (*FUNCTIONS, ast.ClassDef)) else set()


def _is_stored(name: ast.Name) -> bool:
    return isinstance(getattr(name, "ctx", None), ast.Store)


def needed_by(roots: Iterable[ast.AST], statements: Sequence[Statement]) -> list[Statement]:
    """Return the statements that bind what the roots read, directly or not, in their order."""
    waiting, needed = list(roots), set()
    bound = {statement: bound_names(statement) for statement in statements}
    while waiting:
        read = _free_names(waiting.pop())
        found = [it for it in statements if it not in needed and not read.isdisjoint(bound[it])]
        needed.update(found)
        waiting += found
    return [statement for statement in statements if statement in needed]


def _free_names(root: ast.AST) -> set[str]:
    """Return the variables that a node reads, but for a function's own. A star import binds "*"."""
    names = [node for node in nodes(root) if isinstance(node, ast.Name)]
    read = {"*", *(name.id for name in names if not _is_stored(name))}
    if not isinstance(root, FUNCTIONS):
        return read
    own = {node.arg for node in nodes(root) if isinstance(node, ast.arg)}
    own |= {name.id for name in names if _is_stored(name)}
    shared = {name for node in nodes(root) if isinstance(node, ast.Global) for name in node.names}
    return read - (own - shared)


def foreign_decorators(tree: ast.Module, function: ast.FunctionDef) -> list[ast.expr]:
    """Return the decorators of a function that the script does not define itself."""
    own = {node.name for node in nodes(tree) if isinstance(node, (*FUNCTIONS, ast.ClassDef))}
    return [it for it in function.decorator_list if own.isdisjoint(read_names(it))]


def without_orphans(old: ast.Module, new: ast.Module) -> ast.Module:
    """Remove from `new` each definition of names that `old` read and that nothing reads now."""
    before = read_names(old).keys()
    while True:
        lost = before - read_names(new).keys()
        orphans = [it for it in nodes(new) if (names := bound_names(it)) and names <= lost]
        if not orphans:
            return new
        new = applied(new, [dict.fromkeys(orphans, ())])


def undefined_names(source: str) -> set[str]:
    """Return the globals that are read and never bound. Raise SyntaxError for a bad program."""
    tables = [top := symtable.symtable(source, "<input>", "exec")]
    read, bound = set(), set(vars(builtins))
    for table in tables:
        tables += table.get_children()
        for symbol in table.get_symbols():
            if table is top or symbol.is_global():
                if symbol.is_assigned() or symbol.is_imported():
                    bound.add(symbol.get_name())
                elif symbol.is_referenced():
                    read.add(symbol.get_name())
    return read - bound
