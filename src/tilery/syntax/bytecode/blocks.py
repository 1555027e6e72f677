"""Builds compound statements as people write them, from blocks that end in explicit jumps."""

from __future__ import annotations

import ast
from collections.abc import Iterator

Block = list[ast.stmt]
Jump = type[ast.Continue] | type[ast.Return]

_OPPOSITES: dict[type, type[ast.cmpop]] = {
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
}


def negated(test: ast.expr) -> ast.expr:
    """Return a test of the opposite truth. An order is never reversed, because of NaN."""
    result: ast.expr
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return operand
        case ast.Compare(left, [op], right) if type(op) in _OPPOSITES:
            result = ast.Compare(left, [_OPPOSITES[type(op)]()], right)
        case ast.BoolOp(op, values):
            other = ast.Or() if isinstance(op, ast.And) else ast.And()
            result = ast.BoolOp(other, [negated(value) for value in values])
        case _:
            result = ast.UnaryOp(ast.Not(), test)
    result.lineno = getattr(test, "lineno", 0)
    return result


def make_if(test: ast.expr, body: Block, orelse: Block) -> ast.stmt:
    match body, orelse:
        case [ast.Assert(ast.Constant(False), message)], []:
            return ast.Assert(negated(test), message)
        case [], [_, *_]:
            return ast.If(negated(test), orelse, [])
    return ast.If(test, body or [ast.Pass()], orelse)


def precedence(block: Block) -> int:
    """Return how strongly a branch asks to come first. A bare jump has no line to order it by."""
    match block:
        case [ast.Assert(ast.Constant(False))]:
            return 3
        case [ast.Break() | ast.Return(None)]:
            return 2
        case [ast.Continue()]:
            return 1
    return 0


def make_while(body: Block) -> ast.While:
    """Return the loop for the body of a `while True`.

    if not c: break
    ...                   ->    while c: ...
    continue
    """
    test: ast.expr = ast.Constant(True)
    orelse: Block = []
    match body:
        case [ast.If(stop, [ast.Break()], []), *rest]:
            test, body = negated(stop), rest
        case [ast.If(go, first, []), *rest] if rest and _is_closed(first):
            others = rest[:-1] if isinstance(rest[-1], ast.Break) else rest
            if not any(_loop_jumps(others)):
                test, body, orelse = go, first, others
    return ast.While(test, without_last(ast.Continue, body) or [ast.Pass()], orelse)


def _is_closed(block: Block) -> bool:
    return isinstance(block[-1], ast.Continue | ast.Break | ast.Return | ast.Raise)


def make_finally(body: Block, final: Block) -> ast.Try:
    """Return a `try` with `finally`, and with the handlers of one that is all of its body."""
    final = final or [ast.Pass()]
    match body:
        case [ast.Try(inner, handlers, orelse, []), *rest]:
            if not rest or all(_is_closed(handler.body) for handler in handlers):
                return ast.Try(inner, handlers, [*orelse, *rest], final)
    return ast.Try(body or [ast.Pass()], [], [], final)


def _loop_jumps(block: Block) -> Iterator[ast.AST]:
    """Yield each `break` and `continue` of the loop that the block is in."""
    nodes: list[ast.AST] = [*block]
    for node in nodes:
        if isinstance(node, ast.Break | ast.Continue):
            yield node
        nodes += (
            node.orelse if isinstance(node, ast.For | ast.While) else ast.iter_child_nodes(node)
        )


def without_last(jump: Jump, block: Block) -> Block:
    """Return a loop's or a function's body without the jumps that only go to its end.

    if a:                   if a:
        x; continue   ->        x
    y; continue             else:
                                y
    """

    def ends_in_jump(block: Block) -> bool:
        return bool(block) and isinstance(block[-1], jump) and not getattr(block[-1], "value", None)

    def stripped(block: Block) -> Block:
        return without_last(jump, block)

    if ends_in_jump(block) or jump is ast.Continue:
        for k, branch in enumerate(block):
            if isinstance(branch, ast.If) and not branch.orelse and ends_in_jump(branch.body):
                arms = stripped(branch.body), stripped(block[k + 1 :])
                return [*block[:k], make_if(branch.test, *arms)]
    block = block[:-1] if ends_in_jump(block) else block
    match last := block[-1] if block else None:
        case ast.If(test, body, orelse):
            return [*block[:-1], make_if(test, stripped(body), stripped(orelse))]
        case ast.For() | ast.While():
            last.orelse = stripped(last.orelse)
        case ast.With():
            last.body = stripped(last.body) or [ast.Pass()]
        case ast.Try():
            for handler in last.handlers:
                handler.body = stripped(handler.body) or [ast.Pass()]
            if not last.orelse:
                last.body = stripped(last.body) or [ast.Pass()]
            last.orelse = stripped(last.orelse)
    return block


def make_for(target: ast.expr, iterable: ast.expr, body: Block) -> ast.For:
    return ast.For(target, iterable, without_last(ast.Continue, body) or [ast.Pass()], [])
