"""Which names a piece of syntax binds and reads, by Python's rules of scope."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterable, Iterator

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


def own_nodes(*roots: ast.AST, but: Container[ast.AST] = ()) -> Iterator[ast.AST]:
    """Yield the nodes of the roots' own scope in source order, except for the trees in `but`.

    The bodies of definitions and the variables of comprehensions are in other scopes.
    """
    stack = list(reversed(roots))
    while stack:
        if (node := stack.pop()) in but:
            continue
        yield node
        if isinstance(node, ast.comprehension):
            children: list[ast.AST] = [node.iter, *node.ifs]
        elif isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            children = _header_of(node)
        else:
            children = list(ast.iter_child_nodes(node))
        stack += reversed(children)


def body_of(
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef,
) -> list[ast.AST]:
    return [node.body] if isinstance(node, ast.Lambda) else list(node.body)


def _header_of(
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef,
) -> list[ast.AST]:
    """Return the children of a definition that are evaluated where it stands."""
    inside = set(body_of(node))
    return [child for child in ast.iter_child_nodes(node) if child not in inside]


def bindings(*roots: ast.AST, but: Container[ast.AST] = ()) -> Iterator[tuple[str, ast.AST]]:
    """Yield each name that is assigned, defined, imported or deleted, with its node."""
    for node in own_nodes(*roots, but=but):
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


def bound_names(*roots: ast.AST, but: Container[ast.AST] = ()) -> Names:
    return frozenset(name for name, _ in bindings(*roots, but=but))


def parameters(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> list[str]:
    """Return the names of the parameters, in the order of the code object's variables."""
    a = node.args
    return [p.arg for p in (*a.posonlyargs, *a.args, *a.kwonlyargs, a.vararg, a.kwarg) if p]


def declared(kind: type[ast.Global | ast.Nonlocal], nodes: Iterable[ast.AST]) -> Names:
    return union(node.names for node in nodes if isinstance(node, kind))


def read_names(*roots: ast.AST) -> Names:
    """Return the names whose values the roots need from their scope, in inner functions too."""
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
        if isinstance(node, FUNCTIONS):
            found |= free_names(node)
            stack += _header_of(node)
        elif isinstance(node, COMPREHENSIONS):
            first = node.generators[0]  # Its iterable alone is evaluated in the enclosing scope.
            inside = (child for child in ast.iter_child_nodes(node) if child is not first)
            own = bound_names(*(clause.target for clause in node.generators))
            found |= read_names(first.target, *first.ifs, *inside) - own
            stack.append(first.iter)
        else:
            stack += ast.iter_child_nodes(node)
    return frozenset(found)


def free_names(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Names:
    """Return the names of outer scopes that a function's body reads or declares `nonlocal`."""
    body = body_of(function)
    own = bound_names(*body).union(parameters(function))
    return read_names(*body) - (own - declared(ast.Nonlocal, own_nodes(*body)))


def dotted(node: ast.expr) -> tuple[str, ...]:
    """Return `a.b.c` as its three names, and any other kind of expression as no names."""
    if isinstance(node, ast.Attribute) and (owner := dotted(node.value)):
        return *owner, node.attr
    return (node.id,) if isinstance(node, ast.Name) else ()
