"""Removes from a graph what CPython adds to the source: code that cleans up, and copies of blocks.

These rewrites lose information, and may be mistaken. `equivalence` never sees their result.
They add these instructions:

    CHAIN        A comparison that another continues.
    WITH         Enters a context. Its `jump` is where the code goes on after a suppressed error.
    EXCEPT, FINALLY, EXIT       The three kinds of handler.
    YIELD_FROM, RETURN_NONE
"""

from __future__ import annotations

from tilery.syntax.bytecode.equivalence import constant_key
from tilery.syntax.bytecode.graph import Node, UnrecognisedError, relink

COMPARISONS = ("COMPARE_OP", "IS_OP", "CONTAINS_OP")
STORES = ("STORE_FAST", "STORE_DEREF", "STORE_GLOBAL")


def simplify(entry: Node, *, trusts_spans: bool) -> None:
    for rule in (_drop_hidden_handlers, _name_handler, _replace_idiom):
        for node in relink(entry):
            rule(node)
    for handler in relink(entry):
        if handler.op in ("EXIT", "FINALLY"):
            _skip_normal_exits(handler, relink(entry))
    for node in relink(entry):
        if _returns_none(node):
            node.op, node.next, node.handler = "RETURN_NONE", None, None
    while _merge_copies(relink(entry), trusts_spans):
        pass


def _drop_hidden_handlers(node: Node) -> None:
    """Keep only the handlers of `try` and `with`, and those that mark the extent of a handler."""
    node.handler = next((h for h in node.handlers() if h.op in ("PUSH_EXC_INFO", "COPY")), None)


def _name_handler(node: Node) -> None:
    if node.op != "PUSH_EXC_INFO":
        return
    first = node.following
    if first.op == "WITH_EXCEPT_START":
        node.op = "EXIT"
    elif first.op == "POP_TOP":
        node.op = "EXCEPT"
    else:
        types = ("LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF", "LOAD_ATTR", "BUILD_TUPLE")
        node.op = "EXCEPT" if first.past(*types).op == "CHECK_EXC_MATCH" else "FINALLY"


def _replace_idiom(node: Node) -> None:
    if end := node.after("RETURN_GENERATOR", "POP_TOP"):
        node.forward_to(end)
    elif end := node.after("BEFORE_WITH") or node.after(
        "COPY", "LOAD_SPECIAL", "SWAP", "SWAP", "LOAD_SPECIAL", "CALL"
    ):
        _enter_context(node, end)
    elif (compare := node.after("SWAP", "COPY")) and compare.op in COMPARISONS:
        node.op, node.arg = "CHAIN", (compare.op, compare.arg)
        node.next = compare.following.following
    elif (send := node.after("LOAD_CONST")) and send.op == "SEND":
        node.op, node.next = "YIELD_FROM", send.target.past("END_SEND")
    elif (test := node.after("COPY", "LOAD_BUILTIN", "IS_OP")) and test.op == "TEST":
        node.forward_to(test.target)  # The other edge has a loop that stands for `any` or the like.
    elif end := node.after("POP_EXCEPT") or node.after("SWAP", "POP_EXCEPT"):
        node.forward_to(_past_unbinding(end))


def _enter_context(node: Node, body: Node) -> None:
    handler = body.handler
    test = handler and handler.after("EXIT", "WITH_EXCEPT_START")
    if not handler or not test:
        raise UnrecognisedError("a `with` that has no handler")
    suppressed = test.following.after("POP_TOP", "POP_EXCEPT")
    for _ in range(2 if node.op == "BEFORE_WITH" else 3):
        suppressed = suppressed and suppressed.after("POP_TOP")
    node.op, node.arg, node.next, node.jump = "WITH", None, body, suppressed
    handler.next = None


def _past_unbinding(node: Node) -> Node:
    """Skip the `e = None; del e` that ends an `except ... as e`."""
    store = node.after("LOAD_CONST")
    if store and node.arg is None and store.op in STORES:
        delete = store.following
        if delete.op.startswith("DELETE") and delete.arg == store.arg:
            return delete.following
    return node


def _skip_normal_exits(handler: Node, nodes: list[Node]) -> None:
    """Lead each way out of a `with` or a `try` past its copy of the handler's work."""

    def skipped(node: Node | None) -> Node | None:
        if node is None or handler in node.handlers():
            return node
        if handler.op == "FINALLY":
            return _past_copy(handler, node)
        end = node.past("SWAP").after("LOAD_CONST", "LOAD_CONST", "LOAD_CONST", "CALL", "POP_TOP")
        if end is None:
            raise UnrecognisedError("a way out of `with` that does not exit")
        return end

    for node in nodes:
        if handler in node.handlers():
            node.next, node.jump = skipped(node.next), skipped(node.jump)


def _past_copy(handler: Node, copy: Node) -> Node:
    pairs, seen = [(handler.following, copy)], set()
    for original, node in pairs:
        if original.op == "RERAISE":
            return node
        if original.op != node.op:
            break
        if original not in seen:
            seen.add(original)
            pairs += zip(original.successors(), node.successors(), strict=False)
    raise UnrecognisedError("a `finally` that does not end")


def _returns_none(node: Node) -> bool:
    if node.op != "LOAD_CONST" or node.arg is not None:
        return False
    end = node.following
    return end.op == "RETURN_VALUE" and end.span == node.span


def _merge_copies(nodes: list[Node], trusts_spans: bool) -> bool:
    """Merge the nodes that do the same and go on alike. Return whether there were any."""
    known: dict[object, Node] = {}
    handlers = {node.handler for node in nodes}
    for node in sorted(nodes, key=lambda node: -node.offset):
        place: object = node.span if trusts_spans or _is_in_test(node) else node
        if node.op in ("RETURN_NONE", "RERAISE", "KEEP"):
            place = None
        elif trusts_spans and node.op in ("LOAD_FAST", "STORE_FAST"):
            place = node.line  # Two of these may have been one instruction, with one span.
        elif node in handlers:
            place = node
        edges = (other and other.past("NOP") for other in (node.next, node.jump, node.handler))
        key = node.op, constant_key(node.arg), place, *edges
        if (same := known.setdefault(key, node)) is not node:
            node.forward_to(same)
    return len(known) < len(nodes)


def _is_in_test(node: Node) -> bool:
    """Return whether it computes a condition. CPython copies that of a `while`."""
    while node.next and not node.jump and not node.op.startswith(("STORE", "POP", "DELETE")):
        node = node.next
    return node.op == "TEST"
