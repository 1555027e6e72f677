"""Which names a piece of syntax binds and reads, by Python's rules of scope."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

Names = frozenset[str]
NO_NAMES: Names = frozenset()

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
LOOPS = (ast.For, ast.AsyncFor, ast.While)


def union(groups: Iterable[Iterable[str]]) -> Names:
    return NO_NAMES.union(*groups)


def all_nodes(*roots: ast.AST) -> Iterator[ast.AST]:
    for root in roots:
        yield from ast.walk(root)


def own_nodes(*roots: ast.AST) -> Iterator[ast.AST]:
    """In source order, without the bodies of definitions or the variables of comprehensions."""
    stack = list(reversed(roots))
    while stack:
        yield (node := stack.pop())
        if isinstance(node, ast.comprehension):
            children: list[ast.AST] = [node.iter, *node.ifs]
        elif isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            inside = body_of(node)
            children = [child for child in ast.iter_child_nodes(node) if child not in inside]
        else:
            children = list(ast.iter_child_nodes(node))
        stack += reversed(children)


def body_of(
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef,
) -> list[ast.AST]:
    return [node.body] if isinstance(node, ast.Lambda) else list(node.body)


def bindings(*roots: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """Each name that is assigned, defined, imported or deleted, with the node that does it."""
    for node in own_nodes(*roots):
        match node:
            case ast.Name(name, ast.Store() | ast.Del()):
                yield name, node
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name, node
            case ast.alias(name, asname):
                yield asname or name.partition(".")[0], node
            case (
                ast.ExceptHandler(name=str(name))
                | ast.MatchAs(name=str(name))
                | ast.MatchStar(str(name))
                | ast.MatchMapping(rest=str(name))
            ):
                yield name, node


def bound_names(*roots: ast.AST) -> Names:
    return frozenset(name for name, _ in bindings(*roots))


def parameters(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Names:
    a = node.args
    return frozenset(
        p.arg for p in (*a.posonlyargs, *a.args, *a.kwonlyargs, a.vararg, a.kwarg) if p
    )


def declared(kind: type[ast.Global | ast.Nonlocal], nodes: Iterable[ast.AST]) -> Names:
    return union(node.names for node in nodes if isinstance(node, kind))


def read_names(*roots: ast.AST) -> Names:
    """Those of the surrounding scopes whose value is needed, by inner functions too."""
    found: set[str] = set()
    stack = list(roots)
    while stack:
        match node := stack.pop():
            case ast.Name(name, ast.Load() | ast.Del()):
                found.add(name)
                continue
            case ast.AugAssign(ast.Name(name)):
                found.add(name)
            case ast.Nonlocal(names):
                found.update(names)
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, FUNCTIONS):
            body = body_of(node)
            own = parameters(node) | bound_names(*body)
            found |= read_names(*body) - (own - declared(ast.Nonlocal, own_nodes(*body)))
            stack += (child for child in children if child not in body)
        elif isinstance(node, COMPREHENSIONS):
            found |= read_names(*children) - bound_names(*(c.target for c in node.generators))
            stack.append(node.generators[0].iter)
        else:
            stack += children
    return frozenset(found)


def dotted(node: ast.expr) -> tuple[str, ...]:
    """`a.b.c` as its three names; nothing for any other kind of expression."""
    if isinstance(node, ast.Attribute) and (owner := dotted(node.value)):
        return *owner, node.attr
    return (node.id,) if isinstance(node, ast.Name) else ()
