"""The loops and the joins of a graph."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import inf

from tilery.syntax.bytecode.graph import Edge, Node, reachable

_MAX_GUESSES = 3


class Flow:
    def __init__(self, entry: Node) -> None:
        self._latches: dict[Node, list[Node]] = defaultdict(list)  # They jump back to the key.
        self._predecessors: dict[Node, list[Node]] = defaultdict(list)
        self._order: dict[Node, int] = {}  # A node comes after those that it leads to.
        self._search(entry)
        self._paths = Counter(
            other.past("KEEP")
            for node in self._order
            for other in node.successors()
            if node.op != "KEEP" and node not in self._latches.get(other, ())
        )

    def _search(self, entry: Node) -> None:
        path, active = [(entry, entry.edges())], {entry}
        while path:
            node, remaining = path[-1]
            if not remaining:
                active.remove(path.pop()[0])
                self._order[node] = len(self._order)
                continue
            other = remaining.pop()
            self._predecessors[other].append(node)
            if other in active:
                self._latches[other].append(node)
            elif other not in self._order:
                active.add(other)
                path.append((other, other.edges()))

    def is_complete(self, edge: Edge) -> bool:
        """Return whether these are all the paths to the node, but for those around its own loop."""
        return edge.paths >= self._paths[edge.node]

    def starts_while(self, node: Node) -> bool:
        return node in self._latches and node.op != "FOR_ITER"

    def is_loop_within(self, head: Node, handler: Node) -> bool:
        return all(handler in node.handlers() for node in self._loop(head))

    def _loop(self, head: Node) -> set[Node]:
        """Return the nodes from which the head is reached again."""

        def before(node: Node) -> list[Node]:
            return (self._latches if node is head else self._predecessors)[node]

        return set(reachable(head, before))

    def after_while(self, head: Node) -> Sequence[Node | None]:
        """Return where `break` may go, the likeliest first.

        That is where the ways out of the loop join the last of them, or else one of them.
        """
        body = self._with_handlers(head, self._loop(head))
        last_line = max(node.line for node in body)

        def lateness(source: Node, node: Node) -> tuple[float, float]:
            if node.op == "RETURN_NONE":
                return (inf if source.line == head.line else last_line), inf
            return (inf, 1) if source in self._latches.get(node, ()) else (node.line, node.offset)

        exits = [(x, y) for x in body for y in x.successors() if y not in body]
        if not exits:
            return [None]
        ways = [node for _, node in sorted(exits, key=lambda edge: lateness(*edge), reverse=True)]

        def distance(node: Node) -> float:
            """Order what follows the loop. The head of a loop around it comes last."""
            return inf if self._order[node] > self._order[head] else -self._order[node]

        rest = self._onwards(head, ways[0])
        joins = (rest & self._onwards(head, node) for node in ways)
        firsts = (min(nodes, key=distance) for nodes in joins if nodes)
        return [*dict.fromkeys([max(firsts, key=distance, default=ways[0]), *ways])][:_MAX_GUESSES]

    def _with_handlers(self, head: Node, loop: set[Node]) -> dict[Node, None]:
        """Add to a loop the rest of each `try` and `with` that starts in it."""
        handlers = [set(node.handlers()) for node in loop]
        inner = set.union(*handlers) - set.intersection(*handlers)
        inner |= {x.handler for x in inner if x.handler and x.op != "COPY"}  # They cover handlers.

        def within(node: Node) -> list[Node]:
            return [x for x in node.edges() if x in loop or inner.intersection((x, *x.handlers()))]

        return dict.fromkeys(reachable(head, within))  # This is a set with an order.

    def _onwards(self, head: Node, start: Node) -> set[Node]:
        """Return what runs from a way out of a loop, up to the head of a loop around it."""

        def ahead(node: Node) -> list[Node]:
            return node.successors() if self._order[node] < self._order[head] else []

        return {node for node in reachable(start, ahead) if node.op != "RETURN_NONE"}
