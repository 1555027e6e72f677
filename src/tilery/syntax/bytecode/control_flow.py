"""Recovers compound statements from a graph.

A block runs until it jumps, or reaches a node to which other paths lead too. It hands that edge to
the statement around it, which adds up the paths of its blocks. The code goes on from the node in
the first block that has all of them.
"""

from __future__ import annotations

import ast
from contextlib import suppress
from dataclasses import dataclass, field, replace

from tilery.syntax.bytecode.blocks import (
    Block,
    make_finally,
    make_for,
    make_if,
    make_while,
    precedence,
)
from tilery.syntax.bytecode.comprehensions import from_loop
from tilery.syntax.bytecode.conditions import Condition, Conditions
from tilery.syntax.bytecode.flow import Flow
from tilery.syntax.bytecode.graph import Edge, Node, UnrecognisedError
from tilery.syntax.bytecode.positions import first_line
from tilery.syntax.bytecode.reader import ITERATOR_SLOTS
from tilery.syntax.bytecode.stack import Hidden, LoopIterator, Slot, Stack
from tilery.syntax.bytecode.statements import run


@dataclass
class _Loop:
    head: Node
    after: Node | None = None  # A `for` needs none, since its `break` drops the iterator.
    breaks: list[Edge] = field(default_factory=list)


@dataclass(frozen=True)
class _Scope:
    loop: _Loop | None = None
    outer_heads: frozenset[Node] = frozenset()
    handlers: tuple[Node, ...] = ()  # The block ends where the last of these no longer applies.

    def in_loop(self, loop: _Loop) -> _Scope:
        return _Scope(
            loop, self.outer_heads | {self.loop.head} if self.loop else frozenset(), self.handlers
        )


def recover_body(entry: Node, empty: Stack) -> Block:
    body, end = _Structurer(entry, empty).block(Edge(entry.following), empty, _Scope())
    if end:
        raise UnrecognisedError("paths that do not meet")
    return body


class _Structurer:
    def __init__(self, entry: Node, empty: Stack) -> None:
        self._flow = Flow(entry)
        self._conditions = Conditions(self._flow, empty, self._step_in_expression)

    def block(
        self,
        edge: Edge | None,
        outer: Stack,
        scope: _Scope,
        *pushed: ast.expr,
        enters: bool = False,
    ) -> tuple[Block, Edge | None]:
        """Return the statements from an edge on, and where they lead unless they end in a jump.

        If it `enters`, the caller has already dealt with the paths to the first node.
        """
        stack = outer.fork(*pushed)
        while edge:
            if not enters:
                if jump := self._jump(edge, scope.loop):
                    stack.statements.append(jump)
                    return stack.statements, None
                if not self._flow.is_complete(edge) or _leaves(edge.node, stack, scope):
                    break
            edge, enters = self._step(stack, edge.node, scope), False
        return stack.statements, edge

    def _jump(self, edge: Edge, loop: _Loop | None) -> ast.stmt | None:
        if loop and edge.node is loop.head:
            return ast.Continue()
        if loop and edge.node is loop.after:
            loop.breaks.append(edge)
            return ast.Break()
        return ast.Return(None) if edge.node.op == "RETURN_NONE" else None

    def _step(self, stack: Stack, node: Node, scope: _Scope) -> Edge | None:
        stack.line = node.line or stack.line
        if node in scope.outer_heads:
            raise UnrecognisedError("a jump to an outer loop")
        tries = [h for h in node.handlers() if h.op in ("EXCEPT", "FINALLY")]
        opened = next((h for h in reversed(tries) if h not in scope.handlers), None)
        starts_loop = self._flow.starts_while(node) and not (scope.loop and scope.loop.head is node)
        if starts_loop and not (opened and self._flow.is_loop_within(node, opened)):
            return self._while(stack, node, scope)
        if opened:
            return self._try(stack, node, opened, scope)
        match node.op:
            case "TEST":
                found = self._conditions.at(node, stack.pop())
                if isinstance(found, Condition):
                    return self._if(stack, found, scope)
                stack.push(found.value)
                return found.end
            case "FOR_ITER":
                return self._for(stack, node, scope)
            case "WITH":
                return self._with(stack, node, scope)
            case "POP_TOP" if isinstance(stack.top, LoopIterator) and not stack.has_value:
                return self._leave_for(stack, node, scope.loop)
        return _run(stack, node)

    def _step_in_expression(self, stack: Stack, node: Node) -> Edge | None:
        if node.op == "FOR_ITER":
            if len(stack.items) < 2:
                return None
            return self._for(stack, node, _Scope(handlers=tuple(node.handlers())[::-1]))
        return _run(stack, node)

    def _if(self, stack: Stack, condition: Condition, scope: _Scope) -> Edge | None:
        true, false = condition.true.node, condition.false.node
        if (false.line, false.offset) < (true.line, true.offset):
            condition = condition.opposite()
        body, body_end = self.block(condition.true, stack, scope)
        orelse, else_end = self.block(condition.false, stack, scope)
        if precedence(orelse) > precedence(body):
            condition = condition.opposite()
            body, body_end, orelse, else_end = orelse, else_end, body, body_end
        # If one branch ends in a jump, what follows the statement has become part of the other.
        line = first_line(orelse[0]) if else_end is None else 0
        count = next((k for k, x in enumerate(body) if first_line(x) > line > 0), len(body))
        body, rest = body[:count], body[count:]
        if body_end is None and not rest:
            orelse, rest = [], orelse
        stack.statements += [make_if(condition.test, body, orelse), *rest]
        return _meet(body_end, else_end)

    def _while(self, stack: Stack, head: Node, scope: _Scope) -> Edge | None:
        for after in self._flow.after_while(head):
            with suppress(UnrecognisedError):
                loop = _Loop(head, after)
                body = self._loop_body(Edge(head), stack, scope.in_loop(loop))
                stack.statements.append(make_while(body))
                return _meet(*loop.breaks)
        raise UnrecognisedError("a loop with no place for `break` to go")

    def _for(self, stack: Stack, head: Node, scope: _Scope) -> Edge | None:
        iterable, loop, targets = stack.pop(), _Loop(head), list[ast.expr]()
        item = Slot(lambda _, target: targets.append(target))
        iterator = [LoopIterator() for _ in range(ITERATOR_SLOTS)]
        is_comprehension = stack.top is not None and not isinstance(stack.top, Hidden)
        outer = stack.fork()
        if is_comprehension:
            outer.items.clear()
        body = self._loop_body(Edge(head.following), outer, scope.in_loop(loop), *iterator, item)
        if len(targets) != 1:
            raise UnrecognisedError("a loop that has no variable")
        statement, broken = make_for(targets[0], iterable, body), _meet(*loop.breaks)
        end: Edge | None = Edge(head.target)
        if is_comprehension:
            container = stack.pop()
            stack.line = container.lineno  # CPython orders the stores that follow by their lines.
            stack.push(from_loop(statement, container))
            stack.is_swapped = False
            return end
        if broken and broken.node is not head.target:
            statement.orelse, end = self.block(end, stack, scope)
        stack.emit(statement)
        return _meet(broken, end)

    def _loop_body(self, edge: Edge, stack: Stack, scope: _Scope, *pushed: ast.expr) -> Block:
        body, end = self.block(edge, stack, scope, *pushed, enters=True)
        if end:
            raise UnrecognisedError("a jump out of a loop")
        return body

    def _leave_for(self, stack: Stack, node: Node, loop: _Loop | None) -> Edge | None:
        """Make the `break` or the `return` of a constant that drops an iterator."""
        after, last = node.after(*["POP_TOP"] * ITERATOR_SLOTS), node.past("POP_TOP")
        if loop and after and loop.head.op == "FOR_ITER":
            returns = last.op == "RETURN_NONE" or (
                _returns_constant(last) and self._flow.is_complete(Edge(last))
            )
            if after is loop.head.jump or not returns:
                loop.breaks.append(Edge(after))
                stack.statements.append(ast.Break())
                return None
        if last.op != "RETURN_NONE" and not _returns_constant(last):
            raise UnrecognisedError("a jump out of two loops")
        return Edge(last)

    def _with(self, stack: Stack, node: Node, scope: _Scope) -> Edge | None:
        item, start = ast.withitem(stack.pop(), None), node.following
        inner = _within(scope, start.handler)
        if start.op == "POP_TOP":
            body, end = self.block(Edge(start.following), stack, inner)
        else:
            slot = Slot(lambda _, target: setattr(item, "optional_vars", target))
            body, end = self.block(Edge(start), stack, inner, slot)
        match body:
            case [ast.With(others, body)]:
                stack.emit(ast.With([item, *others], body))
            case _:
                stack.emit(ast.With([item], body or [ast.Pass()]))
        return _meet(end, Edge(node.target))

    def _try(self, stack: Stack, start: Node, handler: Node, scope: _Scope) -> Edge | None:
        body, end = self.block(Edge(start), stack, _within(scope, handler), enters=True)
        handling = _within(scope, handler.handler)
        if handler.op == "FINALLY":
            final, _ = self.block(Edge(handler.following), stack, handling)
            stack.statements.append(make_finally(body, final))
            return end
        statement = ast.Try(body or [ast.Pass()], [], [], [])
        if handled := self._handlers(stack, handler.following, statement.handlers, handling):
            statement.orelse, end = self.block(end, stack, scope)
        stack.statements.append(statement)
        return _meet(end, handled)

    def _handlers(
        self, stack: Stack, node: Node | None, clauses: list[ast.ExceptHandler], scope: _Scope
    ) -> Edge | None:
        ends = []
        while node and node.op != "RERAISE":
            types, line, following = stack.fork(), node.line, None
            if node.op != "POP_TOP":
                while node.op != "CHECK_EXC_MATCH":
                    run(types, node)
                    node = node.following
                node, following = node.following.following, node.following.target
            body, end = self.block(Edge(node.following), stack, scope)
            kind = types.pop() if following else None
            clauses.append(ast.ExceptHandler(kind, node.arg, body or [ast.Pass()], lineno=line))
            ends.append(end)
            node = following
        return _meet(*ends)


def _run(stack: Stack, node: Node) -> Edge | None:
    run(stack, node)
    return Edge(node.next) if node.next else None


def _within(scope: _Scope, handler: Node | None) -> _Scope:
    if handler is None:
        raise UnrecognisedError("a handler is missing")
    return replace(scope, handlers=(*scope.handlers, handler))


def _leaves(node: Node, stack: Stack, scope: _Scope) -> bool:
    """Return whether the node comes after the part of a `try` or `with` that is being read."""
    if node.op == "RERAISE":
        return True
    if not scope.handlers or scope.handlers[-1] in node.handlers():
        return False
    # No handler covers the last instructions of a `break` or a `return`.
    return not (stack.has_value or node.op == "POP_TOP" or _returns_constant(node))


def _returns_constant(node: Node) -> bool:
    return node.op == "LOAD_CONST" and node.following.op == "RETURN_VALUE"


def _meet(*edges: Edge | None) -> Edge | None:
    """Return the paths of all the blocks that do not end in a jump. They must lead to one node."""
    arriving = [edge for edge in edges if edge]
    if any(edge.node is not arriving[0].node for edge in arriving):
        raise UnrecognisedError("paths that do not meet")
    return Edge(arriving[0].node, sum(edge.paths for edge in arriving)) if arriving else None
