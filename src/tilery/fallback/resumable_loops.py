"""Rewrites a loop so that a kernel can run any stretch of its iterations.

    for i, x in enumerate(a):           for k in range(start, stop):
        s += x                              if k >= len(a):
        if s > 9:                 ->            return 1            # the loop is over
            log.debug(s)                    i, x = k, a[k]
        n += 1                              s += x
                                            if s > 9:
                                                return 2            # a side exit
                                            n += 1
                                        return 0                    # the stretch is over

After a side exit the interpreter runs the rest of the iteration, and then offers the next stretch.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

from tilery.fallback.cold_branches import branches, has_loop
from tilery.fallback.function_info import FunctionInfo, package_of
from tilery.fallback.region_exits import RegionExit, TakeExit, cut_exits
from tilery.runtime.prange import prange
from tilery.syntax.names import LOOPS, all_nodes, bound_names

START, STOP, STEP, POSITION = "<start>", "<stop>", "<step>", "<iteration>"
MAX_HEIGHT = (
    3  # The iterations of a taller nest are so long that the interpreter's part is nothing.
)
_MAX_SIDE_EXITS = 12
_ITERATORS = (reversed, map, filter, iter, prange)
_MAY_BE_REFUSED = (ast.Call, ast.Attribute, ast.Yield, ast.Await, ast.Delete, ast.JoinedStr)


def operand_name(index: int) -> str:
    return f"<sequence {index}>"


def height(node: ast.AST) -> int:
    """Return how deeply loops nest in a statement's own text."""
    inner = (x for x in ast.iter_child_nodes(node) if not isinstance(x, ast.expr))
    return isinstance(node, LOOPS) + max(map(height, inner), default=0)


def is_resumable(info: FunctionInfo, loop: ast.stmt) -> bool:
    """Return whether it is a `while`, or a `for` that may well go through sequences."""
    if height(loop) > MAX_HEIGHT or info.reads_its_frame:
        return False
    if any(info.global_value(ast.Name(f.__name__)) is not f for f in (range, len)):
        return False
    match loop:
        case ast.For(
            iter=ast.Call(ast.Attribute(attr="items" | "keys" | "values")) | ast.GeneratorExp()
        ):
            return False
        case ast.For(iter=ast.Call(callee)):
            value = info.global_value(callee)
            return package_of(value) != "itertools" and not any(value is x for x in _ITERATORS)
    return isinstance(loop, ast.For | ast.While)


class ResumableLoop:
    def __init__(self, info: FunctionInfo, loop: ast.For | ast.While) -> None:
        self._info, self.original = info, loop
        self.operands: list[ast.expr] = []  # The interpreter evaluates these, once.
        self.is_range = isinstance(loop, ast.For) and self._is_call_of(loop.iter, range)
        self.counter = POSITION
        self._item: ast.expr = _load(POSITION)
        if isinstance(loop, ast.For):
            if self.is_range:
                self.operands.append(loop.iter)
                changing = bound_names(*loop.body) | info.shared_during(loop)
                if isinstance(loop.target, ast.Name) and loop.target.id not in changing:
                    self.counter = loop.target.id
            else:
                self._item = self._item_of(loop.iter)
        # A list that is used as a queue says nothing of how long the loop will be.
        grown = (x.value for x in all_nodes(loop) if getattr(x, "attr", "") in ("append", "extend"))  # type: ignore[attr-defined]
        self.may_grow = not set(map(ast.unparse, grown)).isdisjoint(map(ast.unparse, self.operands))
        self.body, self.exits = self._cut()
        self.finish = len(self.exits)  # This exit is taken in place of an iteration.
        head = info.liveness.at_head[loop]
        self.exits.append(RegionExit([self._at(ast.Continue())], head))
        # The key is the first statement of a branch, and the value is the number of its exit.
        self.side_exits: dict[ast.stmt, int] = {}
        for tail in list(self._tails(loop, []))[:_MAX_SIDE_EXITS]:
            self.side_exits[tail[0]] = len(self.exits)
            live = info.liveness.before[tail[0]]
            self.exits.append(RegionExit([*tail, self._at(ast.Continue())], live))
        self.body[0].body[:0] = map(self._at, self._prologue())  # type: ignore[attr-defined]

    def iterable(self, node: ast.expr, cursor: ast.expr) -> ast.expr:
        """Return a `for` loop's iterable, for the stretch that the interpreter runs."""
        new: Any = copy(node)
        if node in self.operands:
            method = ast.Attribute(cursor, "items", ast.Load())
            new = ast.Call(method, [ast.Constant(self.operands.index(node))], [])
        elif self._is_call_of(node, zip):
            new.args = [self.iterable(arg, cursor) for arg in new.args]
        else:
            skipped = ast.Attribute(cursor, "skipped", ast.Load())
            first = ast.BinOp(skipped, ast.Add(), ast.Constant(_first_count(new)))
            new.args, new.keywords = [self.iterable(new.args[0], cursor), first], []
        located: ast.expr = ast.fix_missing_locations(ast.copy_location(new, node))
        return located

    def _is_call_of(self, node: ast.expr, function: object) -> bool:
        return isinstance(node, ast.Call) and self._info.global_value(node.func) is function

    def _item_of(self, node: ast.expr) -> ast.expr:
        """Return an expression for an iterable's item, and note the sequences that it reads."""
        if (
            isinstance(node, ast.Call)
            and node.args
            and not any(isinstance(x, ast.Starred) for x in node.args)
        ):
            has_literals = all(isinstance(x.value, ast.Constant) for x in node.keywords)
            if self._is_call_of(node, zip) and has_literals:
                return ast.Tuple(list(map(self._item_of, node.args)), ast.Load())
            if self._is_call_of(node, enumerate) and (first := _first_count(node)) is not None:
                count = ast.BinOp(_load(POSITION), ast.Add(), ast.Constant(first))
                return ast.Tuple(
                    [count if first else count.left, self._item_of(node.args[0])], ast.Load()
                )
        self.operands.append(node)
        return ast.Subscript(
            _load(operand_name(len(self.operands) - 1)), _load(POSITION), ast.Load()
        )

    def _cut(self) -> tuple[list[ast.stmt], list[RegionExit]]:
        """Return the loop over one stretch, with the exits that the whole loop has."""
        loop, liveness = self.original, self._info.liveness
        stretch: ast.For | ast.While = ast.While(ast.Constant(True), loop.body, [])
        if isinstance(loop, ast.For):
            bounds = [_load(START), _load(STOP)]
            if self.is_range and len(given := loop.iter.args) not in (1, 2):  # type: ignore[attr-defined]
                bounds += given[2:] if _is_literal(given[2:]) else [_load(STEP)]
            counter = ast.Name(self.counter, ast.Store())
            stretch = ast.For(counter, ast.Call(_load("range"), bounds, []), loop.body, [])
        liveness.add_copy(self._at(stretch), loop)
        body, exits = cut_exits(stretch, liveness)
        exits[0] = RegionExit([self._at(ast.Continue())], liveness.at_head[loop])
        return body, exits

    def _prologue(self) -> Iterator[ast.stmt]:
        loop = self.original
        finish = TakeExit.by(self.finish, loop)
        if isinstance(loop, ast.While):
            # The count is tested first, so that it is seen not to overflow.
            is_over = ast.Compare(_load(POSITION), [ast.GtE()], [_load(STOP)])
            yield ast.If(is_over, [TakeExit.by(0, loop)], [])
            yield ast.AugAssign(ast.Name(POSITION, ast.Store()), ast.Add(), ast.Constant(1))
            yield ast.If(ast.UnaryOp(ast.Not(), loop.test), [finish], [])
            return
        for index in range(0 if self.is_range else len(self.operands)):  # A list may have shrunk.
            length = ast.Call(_load("len"), [_load(operand_name(index))], [])
            yield ast.If(ast.Compare(_load(POSITION), [ast.GtE()], [length]), [copy(finish)], [])
        if self.counter == POSITION:
            yield ast.Assign([loop.target], self._item)

    def _tails(self, node: Any, after: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
        """Yield each branch that may need a side exit, with the rest of its iteration."""
        blocks = [node.body] if node is self.original else [node.body, node.orelse]
        for branch in branches(node):
            is_own = any(branch[0] in block for block in blocks)
            may_be_refused = any(isinstance(x, _MAY_BE_REFUSED) for x in all_nodes(*branch))
            if is_own and may_be_refused and not has_loop(tail := [*branch, *after]):
                yield tail
        for block in blocks:
            for index, stmt in enumerate(block):
                if isinstance(stmt, ast.If):
                    yield from self._tails(stmt, [*block[index + 1 :], *after])

    def _at(self, stmt: ast.stmt) -> ast.stmt:
        return ast.fix_missing_locations(ast.copy_location(stmt, self.original))


def _first_count(call: ast.Call) -> int | None:
    """Return where an `enumerate` starts, if that is written out."""
    match call.args[1:], call.keywords:
        case [], []:
            return 0
        case ([ast.Constant(first)], []) | ([], [ast.keyword("start", ast.Constant(first))]):
            return first if type(first) is int else None
    return None


def _is_literal(nodes: Sequence[ast.expr]) -> bool:
    return len(nodes) == 1 and isinstance(nodes[0], ast.Constant)


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())
