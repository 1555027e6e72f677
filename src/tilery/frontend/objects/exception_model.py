"""What an exception class of the user's inherits from the builtin ones."""

from __future__ import annotations

from typing import Any

# `members` looks these up in the model instead. `args` is not there, and so is a plain field.
MODELLED = ("__init__", "__str__", "__setattr__", "__delattr__", "add_note", "args")


class BaseExceptionModel:
    def __init__(self, /, *args: Any) -> None:
        self.args = args

    def add_note(self: Any, note: Any, /) -> None:
        if not isinstance(note, str):
            raise TypeError("note must be a str")
        if not hasattr(self, "__notes__"):
            self.__notes__ = []
        self.__notes__.append(note)

    def __str__(self) -> str:
        if len(self.args) != 1:
            return str(self.args) if self.args else ""
        return repr(self.args[0]) if isinstance(self, KeyError) else str(self.args[0])
