"""A tuple whose length is known only at run time, such as `tuple(vector)`."""

from __future__ import annotations

from dataclasses import dataclass

from tilery.frontend.core.values import Value


@dataclass(frozen=True)
class OpenTuple(Value):
    """It serves as a subscript or a shape. Only overloads that name this class apply to it."""

    items: Value  # This is an array or a list, to which nothing else refers.

    @property
    def cls(self) -> type:
        return tuple

    def describe(self) -> str:
        return "tuple whose length is not known at compile time"
