"""A control-flow graph with one instruction in each node."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class UnrecognisedError(Exception):
    """The bytecode has a form that the decompiler does not know."""


@dataclass(eq=False)
class Node:
    """An instruction. It has CPython's name, or one of these:

    TEST pops a value, and goes to `next` if that is true and to `jump` if not.
    KEEP, on an edge of a test, pushes the tested value again. Its argument is the value's truth.
    NOP only leads to `next`. `relink` drops it.
    """

    op: str
    arg: Any = None
    line: int = 0
    span: object = None  # The copies that CPython makes of an instruction have the same span.
    offset: int = 0
    next: Node | None = field(default=None, repr=False)
    jump: Node | None = field(default=None, repr=False)
    handler: Node | None = field(default=None, repr=False)

    @property
    def following(self) -> Node:
        if self.next is None:
            raise UnrecognisedError(f"nothing follows {self.op}")
        return self.next

    @property
    def target(self) -> Node:
        if self.jump is None:
            raise UnrecognisedError(f"{self.op} does not jump")
        return self.jump

    def successors(self) -> list[Node]:
        return [node for node in (self.next, self.jump) if node]

    def edges(self) -> list[Node]:
        return [node for node in (self.next, self.jump, self.handler) if node]

    def handlers(self) -> Iterator[Node]:
        """Yield the handlers around it, from the innermost."""
        handler = self.handler
        while handler:
            yield handler
            handler = handler.handler

    def after(self, *ops: str) -> Node | None:
        """Return the node after these instructions, if they start here."""
        node: Node | None = self
        for op in ops:
            if node is None or node.op != op:
                return None
            node = node.next
        return node

    def past(self, *ops: str) -> Node:
        """Return the first node from here on that is none of these instructions."""
        node = self
        while node.op in ops:
            node = node.following
        return node

    def forward_to(self, node: Node) -> None:
        self.op, self.arg, self.next, self.jump, self.handler = "NOP", None, node, None, None


class Edge(NamedTuple):
    """The paths that have reached a node. Code goes on from it once all of them have."""

    node: Node
    paths: int = 1


def reachable(start: Node, edges: Callable[[Node], list[Node]] = Node.edges) -> list[Node]:
    found, seen = [start], {start}
    for node in found:
        for other in edges(node):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


def relink(entry: Node) -> list[Node]:
    """Lead every edge past the NOPs, and return the nodes that remain. The entry comes first."""

    def resolve(node: Node | None) -> Node | None:
        seen = set()
        while node and node.op == "NOP":
            if node in seen:
                raise UnrecognisedError("an empty endless loop")
            seen.add(node)
            node = node.next
        return node

    def edges(node: Node) -> list[Node]:
        node.next, node.jump = resolve(node.next), resolve(node.jump)
        node.handler = resolve(node.handler)
        return node.edges()

    return reachable(entry, edges)
