"""Makes fresh names for variables."""

from __future__ import annotations

from collections.abc import Iterable

from tilery.ir.expressions import Var
from tilery.ir.statements import For, Function, Stmt
from tilery.ir.types import INDEX, Type
from tilery.ir.visit import declared_vars, statements


def declared_names(root: Stmt) -> set[str]:
    """Return the names of all the variables that are declared within, counters included."""
    return {
        var.name
        for stmt in statements(root)
        for var in ((stmt.var,) if isinstance(stmt, For) else declared_vars(stmt))
    }


class Names:
    """Hands out names that a function does not declare anywhere."""

    def __init__(self, function: Function, reserved: Iterable[str] = ()) -> None:
        self._taken = {param.name for param in function.params} | set(reserved)
        self._taken |= declared_names(function.body)
        self._suffixes: dict[str, int] = {}

    def fresh(self, stem: str, type_: Type = INDEX) -> Var:
        """Return a variable named `stem`, or else the next unused `stem_N`."""
        name = stem
        while name in self._taken:
            suffix = self._suffixes[stem] = self._suffixes.get(stem, 0) + 1
            name = f"{stem}_{suffix}"
        self._taken.add(name)
        return Var(name, type=type_)
