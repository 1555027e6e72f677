"""Recovers the expressions that branch: `and`, `or`, and `x if c else y`.

Tests that share a destination are one condition. With (where if true, where if false):

    a: (b, F)    b: (T, F)    ->    a and b: (T, F)

A condition is a value if each way from it only computes one, and they meet.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import NamedTuple

from tilery.syntax.bytecode.blocks import negated
from tilery.syntax.bytecode.flow import Flow
from tilery.syntax.bytecode.graph import Edge, Node, UnrecognisedError
from tilery.syntax.bytecode.stack import Placeholder, Stack


class Condition(NamedTuple):
    test: ast.expr
    true: Edge
    false: Edge

    def opposite(self) -> Condition:
        return Condition(negated(self.test), self.false, self.true)


class Value(NamedTuple):
    value: ast.expr
    end: Edge


class Conditions:
    def __init__(
        self, flow: Flow, empty: Stack, step: Callable[[Stack, Node], Edge | None]
    ) -> None:
        """`step` runs an instruction, or a comprehension's loop."""
        self._flow, self._empty, self._step = flow, empty, step
        self._operands: dict[Node, Condition | Value | None] = {}

    def at(self, node: Node, test: ast.expr) -> Condition | Value:
        """Return the largest condition or value that starts with a TEST."""
        condition = Condition(test, Edge(node.following), Edge(node.target))
        while larger := self._extended(node, condition):
            condition = larger
        return self._value(node, condition) or condition

    def _extended(self, node: Node, condition: Condition) -> Condition | None:
        test, true, false = condition
        first, second = self._operand(node, true), self._operand(node, false)
        for inner, other, is_on_true in ((first, false, True), (second, true, False)):
            if not isinstance(inner, Condition) or _is_later_assertion(inner, node.line):
                continue
            if inner.false.node is other.node:
                both = _chain(ast.And(), test if is_on_true else negated(test), inner.test)
                return Condition(both, inner.true, _join(inner.false, other))
            if inner.true.node is other.node:
                either = _chain(ast.Or(), negated(test) if is_on_true else test, inner.test)
                return Condition(either, _join(inner.true, other), inner.false)
        if isinstance(first, Condition) and isinstance(second, Condition):
            if second.true.node is first.false.node:
                second = second.opposite()
            if (first.true.node, first.false.node) == (second.true.node, second.false.node):
                ends = _join(first.true, second.true), _join(first.false, second.false)
                return Condition(ast.IfExp(test, first.test, second.test), *ends)
        return None

    def _value(self, node: Node, condition: Condition) -> Value | None:
        test, true, false = condition
        first, second = self._operand(node, true), self._operand(node, false)
        for kept, rest, op in ((true, second, ast.Or()), (false, first, ast.And())):
            if kept.node.op == "KEEP" and isinstance(rest, Value):
                end = _join(Edge(kept.node.following, kept.paths), rest.end)
                return Value(_chain(op, test, rest.value), end)
        if not isinstance(first, Value) or not isinstance(second, Value):
            return None
        if false.node.offset < true.node.offset:
            test, first, second = negated(test), second, first
        choice = ast.IfExp(test, first.value, second.value)
        return (
            Value(choice, _join(first.end, second.end))
            if first.end.node is second.end.node
            else None
        )

    def _operand(self, test: Node, edge: Edge) -> Condition | Value | None:
        """Return the expression that starts here, if any, and if only this edge leads to it."""
        start = edge.node
        if start.op == "KEEP" or start.handler is not test.handler or not self._continues(edge):
            return None
        if start not in self._operands:
            try:
                self._operands[start] = self._evaluate(edge)
            except UnrecognisedError:
                self._operands[start] = None
        return self._operands[start]

    def _evaluate(self, edge: Edge) -> Condition | Value | None:
        stack = self._empty.fork()
        while self._continues(edge):
            if edge.node.op == "TEST":
                found = self.at(edge.node, stack.pop())
                if isinstance(found, Condition):
                    return None if stack.items else found
                stack.push(found.value)
                edge = found.end
            elif (after := self._step(stack, edge.node)) and not stack.statements:
                edge = after
            else:
                return None
        is_one = len(stack.items) == 1 and not isinstance(stack.top, Placeholder)
        return Value(stack.pop(), edge) if is_one and not stack.assigned else None

    def _continues(self, edge: Edge) -> bool:
        return self._flow.is_complete(edge) and not self._flow.starts_while(edge.node)


def _is_later_assertion(condition: Condition, line: int) -> bool:
    """Return whether it is an `assert` within an `if`. Joined, they would have one line."""
    ends = condition.true.node, condition.false.node
    return any((x.op, x.arg) == ("LOAD_BUILTIN", "AssertionError") and x.line > line for x in ends)


def _join(first: Edge, second: Edge) -> Edge:
    return Edge(first.node, first.paths + second.paths)


def _chain(op: ast.boolop, *operands: ast.expr) -> ast.BoolOp:
    values: list[ast.expr] = []
    for x in operands:
        values += x.values if isinstance(x, ast.BoolOp) and type(x.op) is type(op) else [x]
    return ast.BoolOp(op, values)
