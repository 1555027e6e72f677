"""Find the loops of a region that other code can end, through a place or a shared variable.

`analysis.waiting` has the terms and the rules. It sees globals and arrays, but a region's places
are mere parameters by then. A flag's test becomes a variable of its own, which Python evaluates, so
a flag may have any type.

    while `job.state` != "done" and n < `job.limit`:
        ->
    while `(job.state != "done")` and n < `job.limit`:
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from tilery.fallback.region_exits import TakeExit, blocks_of
from tilery.syntax.names import (
    NO_NAMES,
    Names,
    all_nodes,
    bound_names,
    own_nodes,
    read_names,
    union,
)

Position = tuple[int, int]
_Loop = ast.For | ast.While
_Branch = ast.If | ast.While
_PLAIN_EXPRESSIONS = (
    *(ast.Name, ast.Attribute, ast.Constant, ast.Tuple),
    *(ast.Compare, ast.BoolOp, ast.UnaryOp, ast.BinOp),
)
_DECISIONS = (ast.Name, ast.Compare, ast.BoolOp, ast.UnaryOp, ast.Call)


def position(loop: ast.stmt) -> Position:
    return loop.lineno, loop.col_offset


class Waits:
    """Replaces the flags' tests in a body whose places are variables.

    `shared` are the names that other code can assign, and `local` are the region's other inputs.
    """

    def __init__(
        self, body: Sequence[ast.stmt], shared: Names, local: Names, arrays: Names, lists: Names
    ) -> None:
        self.loops: set[Position] = set()
        self.tests: dict[str, ast.expr] = {}
        self.flags = self.bounds = NO_NAMES  # Compiled code itself reads these.
        self._helpers = {
            name: read_names(stmt)
            for stmt in body
            if isinstance(stmt, ast.FunctionDef | ast.Assign)
            for name in bound_names(stmt)
        }
        self.flag_lists = NO_NAMES  # A copy of one of these would never change.
        self._shared, self._lists = shared - arrays - lists, lists
        self._assigned = assigned = bound_names(*body)
        self._read_only = self._shared - assigned
        self._unknown = local | assigned | arrays | lists  # Python cannot evaluate a test of these.
        self._arrays = arrays
        counted: set[ast.AST] = set()  # These lie in a loop that does more than repeat them.
        for loop in [node for node in own_nodes(*body) if isinstance(node, _Loop)]:
            if not _walks_array(loop):
                self._find(loop, has_bounds=loop not in counted)
            if isinstance(loop, ast.For) and bound_names(loop.target) & read_names(*loop.body):
                counted.update(own_nodes(*loop.body))

    def reads(self, *nodes: ast.AST) -> Names:
        """Return the names that the nodes read, in the inner functions that they call too."""
        found = read_names(*nodes)
        while more := union(self._helpers.get(name, ()) for name in found) - found:
            found |= more
        return found

    def _find(self, loop: _Loop, *, has_bounds: bool) -> None:
        changing = bound_names(loop) | self._arrays
        for branch in _deciding_branches(loop):
            branch.test = self._with_variables(branch.test)
        for part in _deciding_parts(loop):
            names = self.reads(part)
            found = names & self._shared.union(self.tests)
            if not names & changing:
                self.flags |= found
                self.flag_lists |= names & self._lists
            elif has_bounds:
                self.bounds |= found
            else:
                found &= self._assigned
            if found:
                self.loops.add(position(loop))

    def _with_variables(self, test: ast.expr) -> ast.expr:
        names = read_names(test)
        expressions = (node for node in ast.walk(test) if isinstance(node, ast.expr))
        is_plain = all(isinstance(node, _PLAIN_EXPRESSIONS) for node in expressions)
        if is_plain and names & self._read_only and not names & self._unknown:
            self.tests[name := f"({ast.unparse(test)})"] = test
            self._unknown |= {name}
            return ast.copy_location(ast.Name(name, ast.Load()), test)
        match test:
            case ast.BoolOp(_, operands):
                test.values = list(map(self._with_variables, operands))
            case ast.UnaryOp(ast.Not(), operand):
                test.operand = self._with_variables(operand)
        return test


def _walks_array(loop: _Loop) -> bool:
    """Return whether it is an innermost loop whose length an array or a list bounds."""
    inside = list(all_nodes(*loop.body))
    if not isinstance(loop, ast.For) or any(isinstance(node, _Loop) for node in inside):
        return False
    counters = bound_names(loop.target)
    subscripts = (node.slice for node in inside if isinstance(node, ast.Subscript))
    has_call = any(isinstance(node, ast.Call) for node in inside)
    return not has_call and any(_moves_with(x, counters) for x in subscripts)


def _moves_with(subscript: ast.expr, counters: Names) -> bool:
    match subscript:
        case ast.Name(name):
            return name in counters
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _moves_with(left, counters) or _moves_with(right, counters)
        case ast.Tuple(items):
            return any(_moves_with(item, counters) for item in items)
    return False


def _guarded(
    body: Sequence[ast.stmt], guards: tuple[_Branch, ...], *, is_nested: bool
) -> Iterator[tuple[ast.stmt, tuple[_Branch, ...], bool]]:
    """Yield each statement, the branches that decide if it runs, and whether it is in a loop."""
    for stmt in body:
        yield stmt, guards, is_nested
        if isinstance(stmt, ast.If | _Loop):
            inner = (*guards, stmt) if isinstance(stmt, ast.If) else guards
            yield from _guarded(stmt.body, inner, is_nested=is_nested or isinstance(stmt, _Loop))
            yield from _guarded(stmt.orelse, inner, is_nested=is_nested)
        elif isinstance(stmt, ast.Try | ast.With | ast.Match | ast.ExceptHandler | ast.match_case):
            for _, block in blocks_of(stmt):
                yield from _guarded(block, guards, is_nested=is_nested)
        if isinstance(stmt, ast.If) and isinstance(stmt.body[-1], ast.Continue):
            guards = (*guards, stmt)


def _deciding_branches(loop: _Loop) -> list[_Branch]:
    """Return the branches that lead to an exit, or to a constant that one of them tests."""
    inside = list(_guarded(loop.body, (), is_nested=False))
    found: dict[_Branch, None] = {loop: None} if isinstance(loop, ast.While) else {}
    for stmt, guards, is_nested in inside:
        if type(stmt) in (TakeExit, ast.Raise) or (isinstance(stmt, ast.Break) and not is_nested):
            found |= dict.fromkeys(guards)
    tested = read_names(*(branch.test for branch in found))
    for stmt, guards, _ in inside:
        is_constant = isinstance(stmt, ast.Assign) and isinstance(stmt.value, ast.Constant)
        if is_constant and bound_names(stmt) & tested:
            found |= dict.fromkeys(guards)
    return list(found)


def _deciding_parts(loop: _Loop) -> Iterator[ast.expr]:
    """Yield the comparisons and other operands of `and` and `or` on which an exit depends."""
    pending = [branch.test for branch in _deciding_branches(loop)]
    values: dict[str, list[ast.expr]] = {}
    for node in own_nodes(*loop.body):
        if isinstance(node, ast.Assign) and isinstance(node.value, _DECISIONS):
            for name in bound_names(node):
                values.setdefault(name, []).append(node.value)
    while pending:
        match part := pending.pop():
            case ast.BoolOp(_, operands):
                pending += operands
            case ast.UnaryOp(ast.Not(), operand):
                pending.append(operand)
            case _:
                yield part
                pending += (value for name in read_names(part) for value in values.pop(name, ()))
