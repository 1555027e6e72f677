"""Rewrites a generator function as a function that runs it up to its next `yield`.

The IR has no jump into a loop. So `at` names the `yield` to resume from, and control walks down to
it, past all other statements. The variables that outlive a `yield` are fields of the generator.

    def count(n):                at = state
        k = 0                    if at == 0:
        while k < n:                 k = 0
            yield k       ->     while at != 0 or k < n:
            k += 1                   if at == 0:
                                         state = 1
                                         return k
                                     at = 0
                                     k += 1
                                 state = FINISHED
                                 return END
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from copy import deepcopy
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from tilery.frontend.core.iteration import END, returned
from tilery.frontend.objects.cursors import item_of, present, walkable
from tilery.syntax.liveness import Liveness
from tilery.syntax.names import (
    NO_NAMES,
    Names,
    bound_names,
    own_nodes,
    parameters,
    read_names,
    union,
)
from tilery.syntax.source import FunctionNode
from tilery.syntax.symbols import Symbols

GENERATOR, STATE, RESULT = "generator__", "state__", "result__"
UNSTARTED, FINISHED, RUNNING = 0, -1, -2  # Any other state is the number of a `yield`.

# The operands of these are all evaluated, in the order of their fields.
_STRICT = (
    *(ast.BinOp, ast.UnaryOp, ast.Call, ast.keyword, ast.Tuple, ast.List),
    *(ast.Subscript, ast.Attribute),
)


class StateMachine(NamedTuple):
    resume: ast.FunctionDef  # It takes the generator, and the value that is sent.
    fields: Names


class UnsupportedYieldError(Exception):
    def __init__(self, node: ast.expr | ast.stmt, where: str) -> None:
        super().__init__(f"`yield` cannot be compiled {where}")
        self.node = node


def _count_yields(*nodes: ast.AST) -> int:
    return sum(isinstance(x, ast.Yield | ast.YieldFrom) for x in own_nodes(*nodes))


def has_yield(*nodes: ast.AST) -> bool:
    return _count_yields(*nodes) > 0


def suspend(generator: Any, number: int) -> None:
    """Record that a generator stops at the yield of this number."""


def seeks(generator: Any, at: int, first: int, last: int) -> Any:
    """Return whether `at` is between these numbers, both included."""


def forward(source: Any, sent: Any, position: int = 0) -> Any:
    """Do as `item_of`, but send a value."""


@lru_cache(maxsize=256)
def state_machine(function: FunctionNode, *, survives_errors: bool) -> StateMachine:
    """Return the function that resumes a generator. Raise UnsupportedYieldError if there is none.

    An exception finishes a generator, unless it `survives_errors` as `map` does.
    """
    body = deepcopy(function.body)
    for node in ast.walk(ast.Module(body, []) if isinstance(body, list) else body):
        vars(node).pop("function", None)  # See `function_of`.
    statements = body if isinstance(body, list) else [ast.copy_location(ast.Return(body), body)]
    plain = _Lowering().block(statements)
    liveness, guards = Liveness(plain), _Guards()
    (resume,) = _code(
        """
def resume(generator__, sent__):
    at__ = state__
    if at__ < 0:
        return END
    ENTER
    BODY
    state__ = FINISHED
    return END""",
        function,
        ENTER=[] if survives_errors else _code("state__ = RUNNING", function),
        BODY=_Returns().visit(ast.Module(guards.block(plain), [])).body,
    )
    assert isinstance(resume, ast.FunctionDef)
    resume.name = getattr(function, "name", "<lambda>")
    lazy = (read_names(x) for x in own_nodes(*plain) if isinstance(x, ast.GeneratorExp))
    live = union(
        liveness.after[x] | liveness.on_exception[x] | _delegating(x) for x in guards.yields
    )
    symbols = Symbols(resume)
    own = (symbols.locals & bound_names(*plain)).intersection(live.union(symbols.captured, *lazy))
    return StateMachine(resume, own.union(parameters(function), (STATE, RESULT)))


def _delegating(stmt: ast.stmt) -> Names:
    """Return the names that a `yield from` reads again each time that it is resumed."""
    is_delegating = isinstance(stmt, ast.Expr) and isinstance(stmt.value, ast.YieldFrom)
    return read_names(stmt) if is_delegating else NO_NAMES


_CONSTANTS: dict[str, Any] = {"END": END, "FINISHED": FINISHED, "RUNNING": RUNNING}
_CONSTANTS |= {
    x.__name__: x for x in (forward, item_of, present, returned, seeks, suspend, walkable)
}


def _code(template: str, place: ast.AST, **holes: Any) -> list[ast.stmt]:
    """Return statements. A hole takes a node, a list of statements, a name or a constant."""
    holes = _CONSTANTS | holes

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.AST:
            hole = holes.get(node.id, node)
            if isinstance(hole, ast.AST):
                return hole
            new = ast.Name(hole, node.ctx) if isinstance(hole, str) else ast.Constant(hole)
            return ast.copy_location(new, place)

        def visit_Expr(self, node: ast.Expr) -> Any:
            hole = holes.get(node.value.id) if isinstance(node.value, ast.Name) else None
            return hole if isinstance(hole, list) else self.generic_visit(node)

    module = ast.parse(template)
    for node in ast.walk(module):
        ast.copy_location(node, place)
    Filler().visit(module)
    return module.body


def _expression(template: str, place: ast.AST, **holes: Any) -> ast.expr:
    (stmt,) = _code(template, place, **holes)
    assert isinstance(stmt, ast.Expr)
    return stmt.value


class _Lowering:
    """Leaves each `yield` as a statement, within nothing but `if`, `while` and a `try`'s body."""

    def __init__(self) -> None:
        self._numbers = count()

    def _name(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}__"

    def block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        return [x for stmt in body for x in (self._statement(stmt) if has_yield(stmt) else [stmt])]

    def _statement(self, stmt: ast.stmt) -> list[ast.stmt]:
        before: list[ast.stmt] = []
        match stmt:
            case ast.Expr(value):
                stmt.value = self._hoisted(value, before)
                if isinstance(value, ast.Yield):
                    return before[:-1]
            case ast.AugAssign(ast.Name(name)):
                stmt.target = self._saved(
                    ast.copy_location(ast.Name(name, ast.Load()), stmt), before
                )
                stmt.target.ctx, stmt.value = ast.Store(), self._hoisted(stmt.value, before)
                return [*before, stmt, *_code("X = NEW", stmt, X=name, NEW=stmt.target.id)]
            case ast.Assign(_, value) | ast.AnnAssign(value=value) | ast.Return(value) if value:
                stmt.value = self._hoisted(value, before)
            case ast.If(test, body, orelse):
                stmt.test = self._hoisted(test, before)
                stmt.body, stmt.orelse = self.block(body), self.block(orelse)
                return [*before, stmt]
            case ast.While(test, body, orelse) if not has_yield(test):
                stmt.body, stmt.orelse = self.block(body), self.block(orelse)
                return [stmt]
            case ast.For():
                return self._for(stmt)
            case ast.Try():
                return self._try(stmt)
            case ast.Match(subject, cases) if not has_yield(*(x.guard or subject for x in cases)):
                return self._chosen_by(stmt, [case.body for case in cases])
            case ast.With():
                raise UnsupportedYieldError(stmt, "inside `with`")
        if has_yield(stmt):
            raise UnsupportedYieldError(stmt, "within this statement")
        return [*before, stmt]

    def _for(self, loop: ast.For) -> list[ast.stmt]:
        before: list[ast.stmt] = []
        iterable, ended = self._hoisted(loop.iter, before), self._name("ended")
        if isinstance(iterable, ast.List):
            iterable = ast.copy_location(ast.Tuple(iterable.elts, ast.Load()), iterable)
        if not has_yield(*loop.body, *loop.orelse):
            loop.iter = iterable
            return [*before, loop]
        template = """
SOURCE, TAKEN = walkable(ITERABLE), 0
while True:
    item__, TAKEN = item_of(SOURCE, TAKEN), TAKEN + 1
    if item__ is END:
        ENDED = True
        break
    TARGET = present(item__)
    BODY
del SOURCE"""
        holes: dict[str, Any] = {
            "ITERABLE": iterable,
            "TARGET": loop.target,
            "BODY": self.block(loop.body),
        }
        holes |= {"SOURCE": self._name("source"), "TAKEN": self._name("taken"), "ENDED": ended}
        lowered = [
            *before,
            *_code(template, loop, **holes),
        ]
        if not loop.orelse:
            return lowered
        holes = {"LOOP": lowered, "ORELSE": self.block(loop.orelse)}
        return _code("ENDED = False\nLOOP\nif ENDED:\n    ORELSE", loop, ENDED=ended, **holes)

    def _try(self, stmt: ast.Try) -> list[ast.stmt]:
        """Lower a `try`, unless it would have to run when a suspended generator is dropped."""
        if stmt.finalbody:
            raise UnsupportedYieldError(stmt, "in a `try` that has `finally`")
        for handler in stmt.handlers:
            caught = read_names(handler.type) if handler.type else {"BaseException"}
            if has_yield(*stmt.body) and not caught.isdisjoint(("BaseException", "GeneratorExit")):
                raise UnsupportedYieldError(stmt, "in a `try` that catches GeneratorExit")
            raises = (x for x in own_nodes(*handler.body) if isinstance(x, ast.Raise))
            if has_yield(*handler.body) and not all(x.exc for x in raises):
                raise UnsupportedYieldError(stmt, "in a handler that has a bare `raise`")
        stmt.body = self.block(stmt.body)
        named = [(x.body, x.name) for x in stmt.handlers if x.name and has_yield(*x.body)]
        for body, name in named:  # The name is unbound once its handler has been left.
            body[:0] = _code("NAME = caught__", stmt, NAME=name)
        lowered = self._chosen_by(stmt, [*(x.body for x in stmt.handlers), stmt.orelse])
        for body, name in named:
            body += _code("caught__ = NAME", stmt, NAME=name)
        return lowered

    def _chosen_by(self, stmt: ast.stmt, clauses: list[list[ast.stmt]]) -> list[ast.stmt]:
        """Move the clauses that yield behind their statement, which then only chooses one."""
        choice = self._name("choice")
        after: list[ast.stmt] = []
        for number, clause in enumerate(clauses, 1):
            if has_yield(*clause):
                holes = {"CHOICE": choice, "N": number, "BODY": self.block(clause)}
                after += _code("if CHOICE == N:\n    BODY", stmt, **holes)
                clause[:] = _code("CHOICE = N", stmt, **holes)
        return [*_code("CHOICE = 0", stmt, CHOICE=choice), stmt, *after] if after else [stmt]

    def _saved(self, value: ast.expr, before: list[ast.stmt]) -> ast.Name:
        name = self._name("value")
        before += _code("NAME = VALUE", value, NAME=name, VALUE=value)
        return ast.copy_location(ast.Name(name, ast.Load()), value)

    def _hoisted(self, node: Any, before: list[ast.stmt]) -> Any:
        """Return an expression without its yields, and add the statements that come before it."""
        if not has_yield(node):
            return node
        if isinstance(node, ast.Yield):
            item = self._hoisted(node.value, before) if node.value else None
            before += _code("yield ITEM", node, ITEM=item)
            return self._saved(ast.copy_location(ast.Name("sent__", ast.Load()), node), before)
        if isinstance(node, ast.YieldFrom):
            return self._delegated(node, self._hoisted(node.value, before), before)
        operands = [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr | ast.keyword)]
        last = max(n for n, operand in enumerate(operands) if has_yield(operand))
        is_plain = not any(isinstance(x, ast.Starred | ast.keyword) for x in operands[:last])
        if not (is_plain and isinstance(node, _STRICT)):
            raise UnsupportedYieldError(node, "within this expression")
        new = {x: self._saved(self._hoisted(x, before), before) for x in operands[:last]}
        new[operands[last]] = self._hoisted(operands[last], before)
        for name, old in ast.iter_fields(node):
            is_list = isinstance(old, list)
            setattr(node, name, [new.get(x, x) for x in old] if is_list else new.get(old, old))
        return node

    def _delegated(self, node: ast.YieldFrom, source: ast.expr, before: list[ast.stmt]) -> ast.expr:
        template = """
SOURCE, TAKEN = walkable(ITERABLE), 0
yield from (SOURCE, TAKEN)
RESULT = returned(SOURCE)
del SOURCE"""
        names = {hole: self._name(hole.lower()) for hole in ("SOURCE", "TAKEN", "RESULT")}
        before += _code(template, node, ITERABLE=source, **names)
        return _expression("RESULT", node, **names)


_YIELD = """
if not HERE:
    BEFORE
    yielded__ = ITEM
    suspend(generator__, N)
    return yielded__
at__ = 0"""

_YIELD_FROM = """
if not HERE:
    BEFORE
item__, TAKEN = forward(SOURCE, sent__ if HERE else None, TAKEN), TAKEN + 1
if item__ is not END:
    yielded__ = present(item__)
    suspend(generator__, N)
    return yielded__
at__ = 0"""


class _Guards:
    """Numbers the yields, and makes the other statements give way while `at` names one."""

    def __init__(self) -> None:
        self.yields: list[ast.stmt] = []

    def _seeks(self, place: ast.AST, *stmts: ast.stmt, after: int = 0) -> ast.expr:
        """Return a test of whether `at` names a yield in these, which come `after` so many more."""
        first = len(self.yields) + after + 1
        holes = {"FIRST": first, "LAST": first + _count_yields(*stmts) - 1}
        return _expression("seeks(generator__, at__, FIRST, LAST)", place, **holes)

    def block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        start = 0
        for position, stmt in enumerate(body):
            if has_yield(stmt):
                later = self._seeks(stmt, *body[position + 1 :], after=_count_yields(stmt))
                code, start = self._resumed(list(body[start:position]), stmt), position + 1
                result += _code("if not LATER:\n    CODE", stmt, LATER=later, CODE=code)
        return [*result, *body[start:]]

    def _resumed(self, before: list[ast.stmt], stmt: ast.stmt) -> list[ast.stmt]:
        """Return a statement that yields, with the plain ones that lead up to it."""
        holes: dict[str, Any] = {"HERE": self._seeks(stmt, stmt), "BEFORE": before}
        match stmt:
            case ast.Expr(ast.Yield(item)):
                self.yields.append(stmt)
                return _code(_YIELD, stmt, ITEM=item, N=len(self.yields), **holes)
            case ast.Expr(ast.YieldFrom(ast.Tuple([ast.Name(source), ast.Name(taken)]))):
                self.yields.append(stmt)
                holes |= {"SOURCE": source, "TAKEN": taken, "N": len(self.yields)}
                return _code(_YIELD_FROM, stmt, **holes)
        assert isinstance(stmt, ast.If | ast.While | ast.Try)
        if not isinstance(stmt, ast.Try):
            holes["IN_BODY"] = self._seeks(stmt, *stmt.body)
            holes["IN_ELSE"] = self._seeks(stmt, *stmt.orelse, after=_count_yields(*stmt.body))
            test = "IN_BODY or not IN_ELSE and TEST"
            stmt.test = _expression(test, stmt.test, TEST=stmt.test, **holes)
        stmt.body, stmt.orelse = self.block(stmt.body), self.block(stmt.orelse)
        return [*(_code("if not HERE:\n    BEFORE", stmt, **holes) if before else ()), stmt]


class _Returns(ast.NodeTransformer):
    """Makes each of the generator's own returns finish it."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node

    def visit_Return(self, node: ast.Return) -> Any:
        if isinstance(node.value, ast.Name) and node.value.id == "yielded__":
            return node
        result = _code("result__ = VALUE", node, VALUE=node.value) if node.value else []
        return [*result, *_code("state__ = FINISHED\nreturn END", node)]
