"""Finds the failures that follow from sizes and counters alone, whatever memory holds.

After such a failure, arrays must hold exactly what they would hold in Python.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tilery.analysis.effects import effects
from tilery.ir.expressions import Expr
from tilery.ir.statements import Call, Check, For, If, Let, SizeFailure, Stmt


def size_failures(code: Stmt, inputs: Iterable[str]) -> frozenset[SizeFailure]:
    """Return the exceptions that the code may raise, each with the variables that decide it.

    Those are among `inputs` and the code's own counters.
    """
    return frozenset(_Finder(inputs).failures(code, frozenset()))


class _Finder:
    def __init__(self, inputs: Iterable[str]) -> None:
        self._sources = {name: frozenset({name}) for name in inputs}
        self._exits: frozenset[str] = frozenset()  # These decide whether control has left already.

    def _sources_of(self, *values: Expr) -> frozenset[str] | None:
        """Return the variables that decide the values, or None if they depend on data."""
        found = effects(*values)
        if found.reads or not found.names <= self._sources.keys():
            return None
        return frozenset().union(*(self._sources[name] for name in found.names))

    def failures(self, stmt: Stmt, controls: frozenset[str]) -> Iterator[SizeFailure]:
        """Yield those of a statement that the variables in `controls` decide to run."""
        own: frozenset[str] | None = frozenset()
        match stmt:
            case Let(var, value) if (used := self._sources_of(value)) is not None:
                self._sources[var.name] = used
            case Check(condition, exception) if (used := self._sources_of(condition)) is not None:
                yield SizeFailure(exception, used | controls | self._exits)
            case Call(args=args, callee=callee):
                given = dict(zip(callee.params, args, strict=False))
                for exception, params in callee.size_failures:
                    used = self._sources_of(*(given[name] for name in params if name in given))
                    if used is not None:
                        yield SizeFailure(exception, used | controls | self._exits)
            case For(var, start, stop) if (own := self._sources_of(start, stop)) is not None:
                self._sources[var.name] = own | {var.name}
            case If(condition):
                own = self._sources_of(condition)
        if own is not None:
            for inner in stmt.substatements:
                yield from self.failures(inner, controls | own)
            if stmt.substatements and effects(stmt).jumps:
                self._exits |= controls | own
