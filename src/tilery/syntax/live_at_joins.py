"""Which names are a function's own, and which of them may still be read at each join."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache

from tilery.syntax.source import FunctionNode

Names = frozenset[str]
_NONE: Names = frozenset()


def _own_nodes(*roots: ast.AST, but: Sequence[ast.AST] = ()) -> Iterator[ast.AST]:
    """The nodes that bind names in the roots' own scope, among others."""
    stack = list(roots)
    while stack:
        if (node := stack.pop()) in but:
            continue
        yield node
        if isinstance(node, ast.comprehension):
            stack += [node.iter, *node.ifs]
        elif not isinstance(node, ast.FunctionDef | ast.Lambda):
            stack += ast.iter_child_nodes(node)


def bound_names(*roots: ast.AST, but: Sequence[ast.AST] = ()) -> Names:
    found = set()
    for node in _own_nodes(*roots, but=but):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            found.add(node.name)
        elif isinstance(node, ast.alias):
            found.add(node.asname or node.name.partition(".")[0])
    return frozenset(found)


def _read_names(root: ast.AST) -> Names:
    names = (node for node in ast.walk(root) if isinstance(node, ast.Name))
    return frozenset(node.id for node in names if not isinstance(node.ctx, ast.Store))


def _overwritten(target: ast.expr) -> Names:
    if isinstance(target, ast.Tuple | ast.List):
        return _NONE.union(*map(_overwritten, target.elts))
    return frozenset({target.id}) if isinstance(target, ast.Name) else _NONE


def assigned_by_each_iteration(loop: ast.For) -> Names:
    """Of the names that are assigned before the body can read them or jump."""
    assigned, read = _overwritten(loop.target), _read_names(loop.target)
    for stmt in loop.body:
        if not isinstance(stmt, ast.Assign):
            break
        read |= _read_names(stmt)
        assigned |= _NONE.union(*map(_overwritten, stmt.targets)) - read
    return assigned


def parameters(node: FunctionNode) -> list[str]:
    """In the order of the code object's variables."""
    a = node.args
    found = (*a.posonlyargs, *a.args, *a.kwonlyargs, a.vararg, a.kwarg)
    return [parameter.arg for parameter in found if parameter]


class Liveness:
    def __init__(self, function: FunctionNode) -> None:
        body = [function.body] if isinstance(function, ast.Lambda) else function.body
        nodes = list(_own_nodes(*body))
        self.globals = _NONE.union(*(n.names for n in nodes if isinstance(n, ast.Global)))
        nonlocals = _NONE.union(*(n.names for n in nodes if isinstance(n, ast.Nonlocal)))
        self.locals = (bound_names(*body) - self.globals - nonlocals).union(parameters(function))
        yields = (node for node in nodes if isinstance(node, ast.Yield | ast.YieldFrom))
        self.first_yield = min(yields, key=lambda node: node.lineno, default=None)
        # An inner function may read these at any time.
        inner = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.Lambda)]
        self.shared = _NONE.union(*map(free_names, inner)) & self.locals

        self.after: dict[ast.stmt, Names] = {}  # of each `if` and loop
        self.at_head: dict[ast.stmt, Names] = {}  # of each loop
        self.at_else: dict[ast.stmt, Names] = {}
        while isinstance(function, ast.FunctionDef):
            before = dict(self.at_head)
            self._block(function.body, _NONE, _NONE, _NONE)
            if before == self.at_head:
                break

    def _block(self, body: Sequence[ast.stmt], live: Names, broken: Names, head: Names) -> Names:
        for stmt in reversed(body):
            live = self._statement(stmt, live, broken, head)
        return live

    def _statement(self, stmt: ast.stmt, live: Names, broken: Names, head: Names) -> Names:
        match stmt:
            case ast.Break():
                return broken
            case ast.Continue():
                return head
            case ast.Return() | ast.Raise():
                return _read_names(stmt)
            case ast.Assign(targets):
                return live.difference(*map(_overwritten, targets)) | _read_names(stmt)
            case ast.AnnAssign(target, value=value) if value:
                return live - _overwritten(target) | _read_names(stmt)
            case ast.AugAssign(target):
                return live | _overwritten(target) | _read_names(stmt)
            case ast.If(test, body, orelse):
                self.after[stmt] = live
                then, otherwise = (self._block(side, live, broken, head) for side in (body, orelse))
                return then | otherwise | _read_names(test)
            case ast.For() | ast.While():
                self.after[stmt] = live
                self.at_else[stmt] = done = self._block(stmt.orelse, live, broken, head)
                body_needs = self._block(
                    stmt.body, again := self.at_head.get(stmt, done), live, again
                )
                if isinstance(stmt, ast.While):
                    self.at_head[stmt] = done | body_needs | _read_names(stmt.test)
                    return self.at_head[stmt]
                body_needs = body_needs - _overwritten(stmt.target) | _read_names(stmt.target)
                if any(isinstance(node, ast.GeneratorExp) for node in ast.walk(stmt.iter)):
                    body_needs |= _read_names(stmt.iter)
                self.at_head[stmt] = done | body_needs
                return self.at_head[stmt] | _read_names(stmt.iter)
        return live | _read_names(stmt)


def free_names(function: FunctionNode) -> Names:
    mentioned = frozenset(node.id for node in ast.walk(function) if isinstance(node, ast.Name))
    return mentioned - liveness(function).locals


@lru_cache(maxsize=256)
def liveness(function: FunctionNode) -> Liveness:
    return Liveness(function)
