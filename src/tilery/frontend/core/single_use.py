"""Sees to it that an iterator without state is consumed only once.

Such an iterator is only a recipe for a loop. A use that needs more, such as a second one or a join,
marks the place that made it. Translation then starts again, and that place makes a struct instead.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import NoReturn

from tilery.errors import CompileError
from tilery.frontend.core.bindings import PRESENCE, Variable
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.translation import Translation
from tilery.frontend.core.values import NONE, Key, Value, ValueType
from tilery.frontend.core.variables import assigned
from tilery.ir.expressions import Expr


class Ticket:
    """The right to do something once. It is a variable, so that it follows the flow of control."""

    def __init__(self, b: Builder) -> None:
        frames = (b.translation.site_number(b.site, ("ticket", n)) for n in count())
        variables = (Variable(frame, PRESENCE) for frame in frames)
        self._variable = next(x for x in variables if x not in b.bindings)
        self._binding = b.bindings[self._variable] = assigned(b, NONE)
        self._raw_depth = b.raw_depth

    def is_valid(self, b: Builder) -> bool:
        """Return whether no path to this place has used it."""
        return b.bindings.get(self._variable) is self._binding

    def use(self, b: Builder) -> bool:
        """Use it up, and return whether it was valid."""
        if not self.is_valid(b) or b.raw_depth != self._raw_depth:
            return False
        del b.bindings[self._variable]
        return True


@dataclass(frozen=True)
class Origin(ValueType):
    """The place that makes an iterator. It is also the iterator's type, which has no slots."""

    translation: Translation = field(compare=False, repr=False)
    maker: Hashable
    place: Hashable

    @staticmethod
    def here(b: Builder, maker: Hashable) -> Origin:
        loc = b.loc
        return Origin(b.translation, maker, (loc.file, loc.line, loc.column, loc.end_column))

    @property
    def has_state(self) -> bool:
        return self in self.translation.tiers

    def needs_state(self) -> NoReturn:
        """Start again, and make an iterator with state here. Raise CompileError if that failed."""
        if self.has_state:
            raise CompileError(
                "this iterator can only be consumed once, where it is made",
                hint="Write it in the `for` statement itself, or make it a list.",
            )
        self.translation.move_to_tier(self, 1)

    @property
    def key(self) -> Hashable:
        return self

    def general(self) -> ValueType:
        self.needs_state()

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> Value:
        self.needs_state()
