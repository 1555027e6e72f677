"""Which variables may still be read: after each statement, and if it raises."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tilery.syntax.names import NO_NAMES, Names, read_names, union


@dataclass(frozen=True)
class _Jumps:
    """What is live at the place where each kind of jump arrives."""

    broken: Names = NO_NAMES
    continued: Names = NO_NAMES
    returned: Names = NO_NAMES
    raised: Names = NO_NAMES


class Liveness:
    def __init__(
        self,
        body: Sequence[ast.stmt],
        may_suppress: Callable[[ast.expr], bool] = lambda manager: True,
    ) -> None:
        self.before: dict[ast.stmt, Names] = {}
        self.after: dict[ast.stmt, Names] = {}
        self.on_exception: dict[ast.stmt, Names] = {}
        self._may_suppress = may_suppress
        self._heads: dict[ast.stmt, Names] = {}
        while True:
            heads = dict(self._heads)
            self.at_entry = self._block(body, NO_NAMES, _Jumps())
            if heads == self._heads:
                break

    def same_as(self, copy: ast.stmt, stmt: ast.stmt) -> None:
        for table in (self.before, self.after, self.on_exception):
            table[copy] = table[stmt]

    def _block(self, body: Sequence[ast.stmt], live: Names, jumps: _Jumps) -> Names:
        for stmt in reversed(body):
            self.after[stmt], self.on_exception[stmt] = live, jumps.raised
            self.before[stmt] = live = self._statement(stmt, live, jumps) | jumps.raised
        return live

    def _statement(self, stmt: ast.stmt, live: Names, jumps: _Jumps) -> Names:
        match stmt:
            case ast.Break():
                return jumps.broken
            case ast.Continue():
                return jumps.continued
            case ast.Return():
                return jumps.returned | read_names(stmt)
            case ast.Raise():
                return read_names(stmt)
            case ast.Assign(targets):
                return live - union(map(_overwritten, targets)) | read_names(stmt)
            case ast.AnnAssign(target, value=value) if value:
                return live - _overwritten(target) | read_names(target, value)
            case ast.FunctionDef(name):
                header = read_names(stmt.args, *stmt.decorator_list)
                return (live | read_names(stmt)) - {name} | header
            case ast.If(test, body, orelse):
                sides = (self._block(side, live, jumps) for side in (body, orelse))
                return union(sides) | read_names(test)
            case ast.For() | ast.AsyncFor() | ast.While():
                return self._loop(stmt, live, jumps)
            case ast.Try() | ast.TryStar():
                return self._try(stmt, live, jumps)
            case ast.With(items, body) | ast.AsyncWith(items, body):
                if any(self._may_suppress(item.context_expr) for item in items):
                    jumps = replace(jumps, raised=jumps.raised | live)
                return self._block(body, live, jumps) | jumps.raised | read_names(*items)
            case ast.Match(subject, cases):
                tests = (part for case in cases for part in (case.pattern, case.guard) if part)
                bodies = (self._block(case.body, live, jumps) for case in cases)
                return live | union(bodies) | read_names(subject, *tests)
        return live | read_names(stmt)

    def _loop(self, stmt: ast.For | ast.AsyncFor | ast.While, live: Names, jumps: _Jumps) -> Names:
        done = self._block(stmt.orelse, live, jumps)
        head = self._heads.get(stmt, done)
        needed = self._block(stmt.body, head, replace(jumps, broken=live, continued=head))
        if isinstance(stmt, ast.While):
            self._heads[stmt] = done | needed | read_names(stmt.test)
            return self._heads[stmt]
        needed = needed - _overwritten(stmt.target) | read_names(stmt.target)
        self._heads[stmt] = done | needed | jumps.raised
        return self._heads[stmt] | read_names(stmt.iter)

    def _try(self, stmt: ast.Try | ast.TryStar, live: Names, jumps: _Jumps) -> Names:
        if final := stmt.finalbody:
            # Any jump may be under way. The last walk, which covers them all, is the one on record.
            own = self._block(final, NO_NAMES, jumps)
            self._block(final, live | union(vars(jumps).values()), jumps)
            live, jumps = live | own, _Jumps(*(names | own for names in vars(jumps).values()))
        if isinstance(stmt, ast.TryStar):  # several handlers may run, one after another
            reads = read_names(*stmt.handlers)
            live, jumps = live | reads, replace(jumps, raised=jumps.raised | live | reads)
        handled = union(self._block(handler.body, live, jumps) for handler in stmt.handlers)
        handled |= read_names(*(handler.type for handler in stmt.handlers if handler.type))
        succeeded = self._block(stmt.orelse, live, jumps)
        return self._block(stmt.body, succeeded, replace(jumps, raised=jumps.raised | handled))


def _overwritten(target: ast.expr) -> Names:
    if isinstance(target, ast.Tuple | ast.List):
        return union(map(_overwritten, target.elts))
    return frozenset({target.id}) if isinstance(target, ast.Name) else NO_NAMES
