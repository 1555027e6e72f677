"""Finds ways to replace a whole program by the part of its run that failed.

    @with_plan(months=2)
    def bill(total, weights):         def bill(total, weights):
        split(total, weights)    ->       split(total, weights)    or    split(2900, [0.3, 0.7])
    for order in load(path):          bill(2900, [0.3, 0.7])
        bill(order)

A value that is too large to write is made again as the run made it, such as by
`np.random.default_rng(1).random((500, 300))`.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto

from tilery.reduce.python.edits import Edit, applied, nodes, with_fields
from tilery.reduce.python.names import bound_names, foreign_decorators, needed_by
from tilery.reduce.python.statements import FUNCTIONS
from tilery.reduce.python.trace import Trace, Visit

_LAST_FEW = 3  # A statement can fail after its expression, as an `assert` or a store does.
_MOST_CALLS = 12  # Only this many functions are replayed, the latest to run.
_DEEPEST_ORIGIN = 4
_MAKERS = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Subscript, ast.List, ast.Tuple, ast.Dict)


class _Fill(Enum):
    """Says what takes the place of a statement's operands."""

    VALUES = auto()  # The largest operands that have values become those.
    VARIABLES = auto()  # Only variables do, so calls and operators stay.
    ORIGINS = auto()  # As with VALUES, but a large object becomes the expression that made it.


def replay_statement(tree: ast.Module, trace: Trace) -> Iterator[Edit]:
    """Keep only a statement at which the run failed: its last visit, or else all known ones."""
    run = _Run(tree, trace)
    for statement in _last_statements(trace):
        spans = trace.spans(statement)
        for chosen in (spans[-1:], spans) if len(spans) > 1 else (spans,):
            for fill in _Fill:
                yield run.program([run.statement(statement, *span, fill) for span in chosen])


def replay_call(tree: ast.Module, trace: Trace) -> Iterator[Edit]:
    """Keep only a function, and its last call, or else all that are known."""
    run = _Run(tree, trace)
    functions = [node for node in nodes(tree) if isinstance(node, ast.FunctionDef)]
    owners = {node: function for function in functions for node in nodes(function)}
    suspects = _last_statements(trace) if _unfinished(trace) else _latest_first(trace)
    for function in list(dict.fromkeys(owners[it] for it in suspects if it in owners))[
        :_MOST_CALLS
    ]:
        plain = with_fields(function, decorator_list=foreign_decorators(tree, function))
        for fill in (_Fill.VALUES, _Fill.ORIGINS):
            calls = [ast.Expr(call) for call in run.calls(function, fill)]
            for chosen in (calls[-1:], calls) if calls else ():
                yield run.program([plain, *chosen])


def last_call(tree: ast.Module, trace: Trace, function: ast.FunctionDef) -> ast.Call | None:
    """Return a call of the function with the arguments that it last had, if it ran."""
    return next(reversed(_Run(tree, trace).calls(function, _Fill.VALUES)), None)


def _root(statement: ast.AST) -> ast.expr | None:
    """Return the expression that a statement evaluates first, unless that is a constant."""
    if isinstance(statement, ast.With):
        return statement.items[0].context_expr
    parts = (getattr(statement, it, None) for it in ("value", "test", "iter", "exc", "subject"))
    return next((part for part in parts if part and not isinstance(part, ast.Constant)), None)


def _is_store(statement: ast.AST) -> bool:
    """Return whether the statement assigns to an item or an attribute."""
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    is_assignment = isinstance(statement, ast.Assign | ast.AugAssign)
    return is_assignment and isinstance(targets[0], ast.Subscript | ast.Attribute)


def _latest_first(trace: Trace) -> list[ast.stmt]:
    """Return the statements that computed something, by when they last did."""
    times = trace.times
    begun = [it for it in times if isinstance(it, ast.stmt) and (_root(it) or _is_store(it))]
    return sorted(begun, key=lambda it: -max(times[it], times.get(_root(it) or it, 0)))


def _unfinished(trace: Trace) -> list[ast.stmt]:
    """Return the statements that an exception or a crash left, the innermost first."""
    return [
        statement
        for statement in _latest_first(trace)
        if isinstance(statement, ast.Raise)
        or trace.times.get(_root(statement) or statement, 0) < trace.times[statement]
    ]


def _last_statements(trace: Trace) -> list[ast.stmt]:
    """Return the statements at which the run most likely failed, the latest first."""
    latest, unfinished = _latest_first(trace), set(_unfinished(trace))
    return [it for rank, it in enumerate(latest) if rank < _LAST_FEW or it in unfinished]


class _Run:
    """Writes parts of a run as code that needs none of the run's variables."""

    def __init__(self, tree: ast.Module, trace: Trace) -> None:
        self._tree, self._trace = tree, trace
        self._globals = {name for statement in tree.body for name in bound_names(statement)}
        own = {node.name for node in nodes(tree) if isinstance(node, FUNCTIONS)}
        self._makers: dict[str, list[tuple[int, int, ast.expr]]] = defaultdict(list)
        for node, visits in trace.visits.items():
            callee = getattr(node, "func", None)
            is_own = getattr(callee, "id", getattr(callee, "attr", "")) in own
            if isinstance(node, _MAKERS) and not is_own:
                for start, visit in zip([0, *(it.time for it in visits)], visits, strict=False):
                    self._makers[visit.identity].append((start, visit.time, node))

    def program(self, body: Sequence[ast.stmt]) -> Edit:
        """Return the edit that leaves only these statements, and the definitions that they need."""
        defined = {statement.name for statement in body if isinstance(statement, FUNCTIONS)}
        others = [it for it in self._tree.body if defined.isdisjoint(bound_names(it))]
        return {self._tree: [ast.Module([*needed_by(body, others), *body], [])]}

    def statement(self, statement: ast.stmt, start: float, end: float, fill: _Fill) -> ast.stmt:
        """Return what the statement did first, in its visit between these times."""
        root = _root(statement)
        if root is None or _is_store(statement) or isinstance(statement, ast.Raise | ast.Assert):
            return applied(statement, [self._operands(statement, start, end, fill)])
        return applied(ast.Expr(root), [self._operands(root, start, end, fill)])

    def calls(self, function: ast.FunctionDef, fill: _Fill) -> list[ast.Call]:
        """Return the known calls of a function. An argument that cannot be written becomes 0."""
        given, trace = function.args, self._trace
        first = next((it for it in function.body if it in trace.times), function.body[0])

        def argument(parameter: ast.arg, time: float) -> ast.expr:
            visit = trace.between(parameter, 0, time)
            return (visit and self._value(visit, fill, 0)) or ast.Constant(0)

        return [
            ast.Call(
                ast.Name(function.name, ast.Load()),
                [argument(it, time) for it in given.posonlyargs + given.args],
                [ast.keyword(it.arg, argument(it, time)) for it in given.kwonlyargs],
            )
            for time, _ in trace.spans(first)
        ]

    def _operands(
        self, root: ast.AST, start: float, end: float, fill: _Fill, depth: int = 0
    ) -> Edit:
        edit, waiting = {}, list(ast.iter_child_nodes(root))
        while waiting:
            node = waiting.pop()
            visit = self._trace.between(node, start, end)
            stays = fill is _Fill.VARIABLES and not isinstance(node, ast.Name | ast.Attribute)
            if visit and visit.identity and fill is not _Fill.VALUES:
                stays |= isinstance(node, ast.Name) and node.id in self._globals
            if visit and not stays and (value := self._value(visit, fill, depth)):
                edit[node] = [value]
            else:
                waiting += ast.iter_child_nodes(node)
        return edit

    def _value(self, visit: Visit, fill: _Fill, depth: int) -> ast.expr | None:
        if fill is _Fill.ORIGINS and visit.identity and depth < _DEEPEST_ORIGIN:
            earlier = (it for it in self._makers[visit.identity] if it[1] <= visit.time)
            if origin := max(earlier, key=lambda it: it[1], default=None):
                start, end, maker = origin
                return applied(maker, [self._operands(maker, start, end, fill, depth + 1)])
        return visit.value
