"""Which variables may still be read, at each point of a function's syntax tree.

The frontend uses this to drop dead variables at joins, and `jit` to find what a part of a function
takes and gives. Sets of names are bit masks. Each pass over the statements settles one more level
of loops, and Python allows only twenty, so the time is linear in the size of the function.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

from tilery.syntax.names import Names, bound_names, read_names
from tilery.syntax.source import FunctionNode


class LiveSets:
    """The names that are live at one kind of point, for each statement that has such a point."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names  # These are indexed by the number of their bit.
        self.masks: dict[ast.stmt, int] = {}

    def __contains__(self, stmt: ast.stmt) -> bool:
        return stmt in self.masks

    def __getitem__(self, stmt: ast.stmt) -> Names:
        return _decode(self.masks[stmt], self._names)


class _Jumps(NamedTuple):
    """What is live at the place where each kind of jump arrives."""

    broken: int = 0
    continued: int = 0
    returned: int = 0
    raised: int = 0


class Liveness:
    """Any statement may raise. `may_suppress` tells whether a context manager may go on after that.

    An inner function's reads count where it is defined; see `Symbols.captured` for the later ones.
    """

    def __init__(
        self,
        body: Sequence[ast.stmt],
        may_suppress: Callable[[ast.expr], bool] = lambda manager: True,
    ) -> None:
        self._may_suppress = may_suppress
        self._names: list[str] = []
        self._numbers: dict[str, int] = {}
        self._read_by: dict[ast.AST, int] = {}
        self._lazily_read_by: dict[ast.expr, int] = {}
        self._is_probing = False  # This is set while a `finally` is walked only for its own reads.
        self.before = LiveSets(self._names)
        self.after = LiveSets(self._names)
        self.on_exception = LiveSets(self._names)
        # These are live before a loop decides whether to go on.
        self.at_head = LiveSets(self._names)
        # These are live once a loop has ended without a `break`.
        self.at_else = LiveSets(self._names)
        while True:
            heads = dict(self.at_head.masks)
            entry = self._block(body, 0, _Jumps())
            if heads == self.at_head.masks:
                break
        self.at_entry = _decode(entry, self._names)

    def add_copy(self, copy: ast.stmt, stmt: ast.stmt) -> None:
        """Give the copy of a statement the same live sets as the statement."""
        for table in (self.before, self.after, self.on_exception, self.at_head, self.at_else):
            if stmt in table:
                table.masks[copy] = table.masks[stmt]

    def _mask(self, names: Iterable[str]) -> int:
        mask = 0
        for name in names:
            if name not in self._numbers:
                self._numbers[name] = len(self._names)
                self._names.append(name)
            mask |= 1 << self._numbers[name]
        return mask

    def _reads(self, *nodes: ast.AST | None) -> int:
        mask = 0
        for node in filter(None, nodes):
            if node not in self._read_by:
                self._read_by[node] = self._mask(read_names(node))
            mask |= self._read_by[node]
        return mask

    def _lazy_reads(self, iterable: ast.expr) -> int:
        """Return what a loop's iterable may read at each step, as a generator expression does."""
        if iterable not in self._lazily_read_by:
            is_lazy = any(isinstance(node, ast.GeneratorExp) for node in ast.walk(iterable))
            self._lazily_read_by[iterable] = self._reads(iterable) if is_lazy else 0
        return self._lazily_read_by[iterable]

    def _kills(self, *targets: ast.expr) -> int:
        return self._mask(_overwritten(*targets))

    def _block(self, body: Sequence[ast.stmt], live: int, jumps: _Jumps) -> int:
        for stmt in reversed(body):
            self.after.masks[stmt], self.on_exception.masks[stmt] = live, jumps.raised
            self.before.masks[stmt] = live = self._statement(stmt, live, jumps) | jumps.raised
        return live

    def _statement(self, stmt: ast.stmt, live: int, jumps: _Jumps) -> int:
        """Return what is live before a statement, given what is live after it."""
        match stmt:
            case ast.Break():
                return jumps.broken
            case ast.Continue():
                return jumps.continued
            case ast.Return():
                return jumps.returned | self._reads(stmt)
            case ast.Raise():
                return self._reads(stmt)
            case ast.Assign(targets):
                return live & ~self._kills(*targets) | self._reads(stmt)
            case ast.AnnAssign(target, value=value) if value:
                return live & ~self._kills(target) | self._reads(target, value)
            case ast.FunctionDef(name):
                header = self._reads(stmt.args, stmt.returns, *stmt.decorator_list)
                return (live | self._reads(stmt)) & ~self._mask([name]) | header
            case ast.If(test, body, orelse):
                then = self._block(body, live, jumps)
                return then | self._block(orelse, live, jumps) | self._reads(test)
            case ast.For() | ast.AsyncFor() | ast.While():
                return self._loop(stmt, live, jumps)
            case ast.Try() | ast.TryStar():
                return self._try(stmt, live, jumps)
            case ast.With(items, body) | ast.AsyncWith(items, body):
                if any(self._may_suppress(item.context_expr) for item in items):
                    jumps = jumps._replace(raised=jumps.raised | live)
                needed = self._block(body, live | jumps.raised, jumps)  # `__exit__` may raise.
                named = filter(None, (item.optional_vars for item in items))
                return needed & ~self._kills(*named) | jumps.raised | self._reads(*items)
            case ast.Match(subject, cases):
                needed = live | self._reads(subject)
                for case in cases:
                    matched = self._block(case.body, live, jumps) | self._reads(case.guard)
                    captured = self._mask(sorted(bound_names(case.pattern)))
                    needed |= matched & ~captured | self._reads(case.pattern)
                return needed
        return live | self._reads(stmt)

    def _loop(self, stmt: ast.For | ast.AsyncFor | ast.While, live: int, jumps: _Jumps) -> int:
        self.at_else.masks[stmt] = done = self._block(stmt.orelse, live, jumps)
        head = self.at_head.masks.get(stmt, 0) | done | jumps.raised
        needed = self._block(stmt.body, head, jumps._replace(broken=live, continued=head))
        if isinstance(stmt, ast.While):
            self.at_head.masks[stmt] = head = head | needed | self._reads(stmt.test)
            return head
        needed = needed & ~self._kills(stmt.target) | self._reads(stmt.target)
        self.at_head.masks[stmt] = head = head | needed | self._lazy_reads(stmt.iter)
        return head | self._reads(stmt.iter)

    def _try(self, stmt: ast.Try | ast.TryStar, live: int, jumps: _Jumps) -> int:
        if stmt.finalbody:
            own = self._finally(stmt.finalbody, live, jumps)
            live, jumps = live | own, _Jumps(*(mask | own for mask in jumps))
        if isinstance(stmt, ast.TryStar):  # Several handlers may run, one after another.
            live |= self._reads(*stmt.handlers)
            jumps = jumps._replace(raised=jumps.raised | live)
        raised = jumps.raised
        for handler in stmt.handlers:
            named = self._mask([handler.name] if handler.name else [])
            raised |= self._block(handler.body, live, jumps) & ~named | self._reads(handler.type)
        succeeded = self._block(stmt.orelse, live, jumps)
        return self._block(stmt.body, succeeded, jumps._replace(raised=raised))

    def _finally(self, body: Sequence[ast.stmt], live: int, jumps: _Jumps) -> int:
        """Return what a `finally` clause needs for itself, whichever way it is left."""
        was_probing, self._is_probing = self._is_probing, True
        own = self._block(body, 0, jumps)
        self._is_probing = was_probing
        if not was_probing:  # Any jump may be under way, so the sets on record must cover them all.
            self._block(body, reduce(or_, jumps, live), jumps)
        return own


@lru_cache(maxsize=256)
def liveness(function: FunctionNode) -> Liveness:
    return Liveness([] if isinstance(function, ast.Lambda) else function.body)


def assigned_by_each_iteration(loop: ast.For) -> Names:
    """Return the names that are assigned before the body can read them or jump."""
    assigned, read = set(_overwritten(loop.target)), set(read_names(loop.target))
    for stmt in loop.body:
        if not isinstance(stmt, ast.Assign):
            break
        read |= read_names(stmt)
        assigned |= _overwritten(*stmt.targets) - read
    return frozenset(assigned)


def _overwritten(*targets: ast.expr) -> Names:
    """Return the variables that an assignment to these targets is sure to replace."""
    found: set[str] = set()
    for target in targets:
        if isinstance(target, ast.Tuple | ast.List):
            found |= _overwritten(*target.elts)
        elif isinstance(target, ast.Name):
            found.add(target.id)
    return frozenset(found)


def _decode(mask: int, names: Sequence[str]) -> Names:
    found = []
    while mask:
        number = mask.bit_length() - 1
        found.append(names[number])
        mask ^= 1 << number
    return frozenset(found)
