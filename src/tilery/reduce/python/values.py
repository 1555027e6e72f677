"""Finds the edits that a trace suggests: what never ran goes, and values replace what made them.

    plan = Plan(months=2)
    split(total, plan.weights())    ->    split(total, [0.3, 0.7])

Definitions that are then unused go in the same edit, since a value is often longer than its
expression. A trace only suggests what an edit will do. The test has the last word.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tilery.reduce.python.edits import Edit, Sweeping, changed, nodes
from tilery.reduce.python.names import bound_names, foreign_decorators
from tilery.reduce.python.replays import last_call
from tilery.reduce.python.statements import FUNCTIONS
from tilery.reduce.python.trace import Trace


def remove_unexecuted(tree: ast.Module, trace: Trace) -> Iterator[Edit]:
    """Remove each statement that never ran. A `yield` stays, since it makes a generator."""
    waiting: list[ast.AST] = [tree] if trace.times else []
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.stmt) and node in trace.visits and node not in trace.times:
            yields = any(isinstance(it, ast.Yield | ast.YieldFrom) for it in nodes(node))
            is_generator = yields and not isinstance(node, (*FUNCTIONS, ast.ClassDef))
            yield {node: [ast.Expr(ast.Yield())] if is_generator else []}
        else:
            waiting += reversed(list(ast.iter_child_nodes(node)))


def bypass_decorators(tree: ast.Module, trace: Trace) -> Iterator[Edit]:
    """Remove the script's own decorators, and call the function with what they passed to it."""
    calls = [node for node in nodes(tree) if isinstance(node, ast.Call)]
    for function in nodes(tree):
        if isinstance(function, ast.FunctionDef) and function.decorator_list:
            kept = foreign_decorators(tree, function)
            if kept != function.decorator_list and (direct := last_call(tree, trace, function)):
                own = (call for call in calls if getattr(call.func, "id", "") == function.name)
                edit = changed(function, decorator_list=kept)
                yield Sweeping({**edit, **{call: [direct] for call in own}})


def replace_variables(tree: ast.Module, trace: Trace) -> Iterator[Edit]:
    """Replace all that is read from a variable, a class or a function by its value."""
    parents = {child: node for node in nodes(tree) for child in ast.iter_child_nodes(node)}
    reads = defaultdict(list)
    for node in nodes(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            reads[node.id].append(node)
    names = [name for node in nodes(tree) for name in sorted(bound_names(node))]
    for name in dict.fromkeys(reversed(names)):
        uses = [_use_of(read, parents, trace) for read in reads[name]]
        if uses and all(uses):
            yield Sweeping({use: [trace.values[use]] for use in uses if use})


def replace_by_values(tree: ast.Module, trace: Trace) -> Iterator[Edit]:
    """Replace an expression by the value that it last had."""
    discarded = {node.value for node in nodes(tree) if isinstance(node, ast.Expr)}
    for node in nodes(tree):
        value = trace.values.get(node) if isinstance(node, ast.expr) else None
        if value and node not in discarded and ast.dump(node) != ast.dump(value):
            yield Sweeping({node: [value]})


def _use_of(read: ast.Name, parents: Mapping[ast.AST, ast.AST], trace: Trace) -> ast.AST | None:
    """Return the expression to replace for a read: for `x` in `f(x.a.b(), 1)`, it is `x.a.b()`."""
    node: ast.AST = read
    found = None
    while not isinstance(node, ast.stmt):
        found = node if node in trace.values else found
        parent = parents[node]
        is_chain = isinstance(parent, ast.Attribute) or getattr(parent, "func", None) is node
        if found and not is_chain:
            break
        node = parent
    return found
