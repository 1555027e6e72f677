"""Places in the user's source."""

from __future__ import annotations

import os
from dataclasses import dataclass

_PACKAGE = os.path.dirname(__file__) + os.sep


def is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE)


@dataclass(frozen=True, slots=True)
class Location:
    file: str
    line: int
    column: int = 0  # in characters, from 0
    end_column: int = 0  # on the same line, exclusive
    function: str = ""
    caller: Location | None = None  # the call that was inlined, and so the whole inline stack

    def stack(self) -> list[Location]:
        """This place, and then each call that it was inlined into."""
        return [self, *(self.caller.stack() if self.caller else ())]

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"
