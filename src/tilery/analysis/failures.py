"""Finds the failures that follow from sizes and counters alone, whatever memory holds.

After such a failure, arrays must hold exactly what they would hold in Python.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Iterator

from tilery.analysis.effects import effects
from tilery.ir.expressions import Expr
from tilery.ir.statements import Call, Check, For, If, Let, Return, SizeFailure, Stmt
from tilery.ir.visit import statements


def size_failures(code: Stmt, inputs: Iterable[str]) -> frozenset[SizeFailure]:
    """Return the exceptions that the code may raise, each with the variables that decide it.

    Those are among `inputs`, the code's own counters, and the results of calls that they decide.
    """
    return frozenset(_Finder(inputs).failures(code, frozenset()))


def size_results(body: Stmt, params: Collection[str]) -> tuple[frozenset[str] | None, ...]:
    """Return the parameters that decide each result of a function, or None where data does."""
    finder = _Finder(params)
    deque(finder.failures(body, frozenset()), maxlen=0)
    if len(finder.returns) < sum(isinstance(stmt, Return) for stmt in statements(body)):
        return ()  # Data decides which of them runs.
    return tuple(
        None if None in used else frozenset(params) & frozenset().union(*filter(None, used))
        for used in zip(*finder.returns, strict=True)
    )


class _Finder:
    def __init__(self, inputs: Iterable[str]) -> None:
        self._sources = {name: frozenset({name}) for name in inputs}
        self._exits: frozenset[str] = frozenset()  # These decide whether control has left already.
        self.returns: list[list[frozenset[str] | None]] = []  # These decide each returned value.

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
            case Call(results, callee=callee):
                for exception, params in callee.size_failures:
                    if (used := self._sources_of(*_arguments(stmt, params))) is not None:
                        yield SizeFailure(exception, used | controls | self._exits)
                for var, deciding in zip(results, callee.size_results, strict=False):
                    if deciding is None:
                        continue
                    if (used := self._sources_of(*_arguments(stmt, deciding))) is not None:
                        self._sources[var.name] = used | {var.name}
            case Return(values):
                found = map(self._sources_of, values)
                self.returns.append([x if x is None else x | controls | self._exits for x in found])
            case For(var, start, stop) if (own := self._sources_of(start, stop)) is not None:
                self._sources[var.name] = own | {var.name}
            case If(condition):
                own = self._sources_of(condition)
        if own is not None:
            for inner in stmt.substatements:
                yield from self.failures(inner, controls | own)
            if stmt.substatements and effects(stmt).jumps:
                self._exits |= controls | own


def _arguments(call: Call, params: Collection[str]) -> list[Expr]:
    return [arg for name, arg in zip(call.callee.params, call.args, strict=False) if name in params]
