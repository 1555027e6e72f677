"""Describes places in the user's source."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace

_PACKAGE = os.path.dirname(__file__) + os.sep
_STANDARD = (os.path.dirname(os.__file__) + os.sep, "<frozen ")


def is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE)


def name_of_class(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def is_standard(file: str) -> bool:
    """Return whether it is a file of Python's own library."""
    return file.startswith(_STANDARD) and "-packages" not in file


def is_installed(file: str) -> bool:
    return "-packages" in file or is_standard(file)


@dataclass(frozen=True, slots=True)
class Location:
    file: str
    line: int
    column: int = 0  # Columns count characters, from 0.
    end_column: int = 0  # This is exclusive, and on the same line.
    function: str = ""
    caller: Location | None = None  # This is the call that was inlined, if any.
    # The code is that of a container or a string, which the user has only called here.
    is_internal: bool = field(default=False, compare=False)
    # Handlers wait for these classes, but no jump leads to them from the statement that is here.
    missed_classes: frozenset[str] = field(default=frozenset(), compare=False)

    def misses(self, cls: type[BaseException]) -> bool:
        """Return whether Python would take such a failure to a handler, which makes it a limit."""
        return any(name_of_class(base) in self.missed_classes for base in cls.__mro__)

    def stack(self) -> list[Location]:
        """Return this place, and then each call that it was inlined into."""
        return [self, *(self.caller.stack() if self.caller else ())]

    def library_call(self) -> Location | None:
        """Return the user's call of an installed library, if this place is in that library."""
        users = next((place for place in self.stack() if not is_installed(place.file)), None)
        return None if users is self else users

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def users_part(loc: Location | None) -> Location | None:
    """Return a location without the kernel of Tilery's own that has called the user's function."""
    if not loc or (is_ours(loc.file) and not loc.caller):
        return None
    return replace(loc, caller=users_part(loc.caller))
