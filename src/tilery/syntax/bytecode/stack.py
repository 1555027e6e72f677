"""A stack of syntax trees, on which instructions run, and the statements that they make."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from types import CodeType
from typing import TypeVar

from tilery.syntax.bytecode.graph import UnrecognisedError

N = TypeVar("N", bound=ast.AST)


class Placeholder(ast.expr):
    """An item of the stack that is no expression. CPython refuses a tree that still has one."""


class Hidden(Placeholder):
    """What a statement keeps on the stack while those within it run."""


class LoopIterator(Hidden):
    pass


class SavedVariable(Hidden):
    """The outer value of the variable of a comprehension."""


class Slot(Placeholder):
    """An item of an unpacked sequence, or the like. `fill` takes the target of its store."""

    def __init__(self, fill: Callable[[Stack, ast.expr], None]) -> None:
        self.fill = fill


class InPlace(Placeholder):
    def __init__(self, op: ast.operator, value: ast.expr) -> None:
        self.op, self.value = op, value


class Chain(Placeholder):
    """The start of a chained comparison."""

    def __init__(self, compare: ast.Compare) -> None:
        self.compare = compare


class Code(Placeholder):
    def __init__(self, code: CodeType) -> None:
        self.code = code


class Function(Placeholder):
    """An inner function that is not yet stored, or a comprehension that is not yet called."""

    def __init__(self, node: ast.FunctionDef) -> None:
        self.node = node


class AssertionFailure(Placeholder):
    message: ast.expr | None = None


class Import(Placeholder):
    def __init__(self, statement: ast.Import | ast.ImportFrom) -> None:
        self.statement = statement


class Stack:
    def __init__(self, define: Callable[[CodeType], ast.FunctionDef], items: Iterable[ast.expr]):
        self.define = define  # It decompiles an inner function.
        self.items = list(items)
        self.statements: list[ast.stmt] = []
        self.line = 0
        self.keywords: tuple[str, ...] = ()  # These are for the next call.
        self.assigned: list[tuple[ast.expr, ast.expr]] = []  # These are parts of `a, b = x, y`.
        self.is_swapped = False

    def fork(self, *pushed: ast.expr) -> Stack:
        return Stack(self.define, [*self.items, *pushed])

    @property
    def top(self) -> ast.expr | None:
        return self.items[-1] if self.items else None

    @property
    def has_value(self) -> bool:
        return not all(isinstance(item, Hidden) for item in self.items)

    def located(self, node: N) -> N:
        vars(node).setdefault("lineno", self.line)
        return node

    def push(self, value: ast.expr) -> None:
        self.items.append(self.located(value))

    def pop(self) -> ast.expr:
        return self.take(1)[0]

    def take(self, count: int) -> list[ast.expr]:
        """Pop so many items, and return them with the deepest first."""
        start = self._start(count)
        taken, self.items[start:] = self.items[start:], []
        return taken

    def peek(self, depth: int) -> ast.expr:
        return self.items[self._start(depth)]

    def swap(self, depth: int) -> None:
        other = self._start(depth)
        self.items[other], self.items[-1] = self.items[-1], self.items[other]
        self.is_swapped |= not any(isinstance(item, Hidden) for item in self.items[other:])

    def emit(self, statement: ast.stmt) -> None:
        self.statements.append(self.located(statement))
        self.is_swapped = False

    def _start(self, count: int) -> int:
        if count > len(self.items):
            raise UnrecognisedError("the stack is too short")
        return len(self.items) - count


def expect(value: ast.AST | None, kind: type[N]) -> N:
    if not isinstance(value, kind):
        raise UnrecognisedError(f"{type(value).__name__} in place of {kind.__name__}")
    return value
