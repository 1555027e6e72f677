"""Defines the ways in which Tilery can fail: the user's code, data or device, or a bug."""

from __future__ import annotations

import linecache
import re
import unicodedata
from typing import Any

from tilery.location import Location, is_standard


class CompileError(Exception):
    """The function uses something that cannot be compiled. The hint offers a way out."""

    __module__ = "tilery"

    def __init__(
        self,
        message: str,
        loc: Location | None = None,
        hint: str = "",
        others: tuple[CompileError, ...] = (),
    ) -> None:
        super().__init__(message, loc, hint, others)
        self.message = message
        self.loc = loc
        self.hint = hint
        self.others = others  # These are the function's further obstacles.
        # The line is quoted now, as the file may change, or be missing where this is unpickled.
        hints = [hint, *(other.hint for other in others)]
        texts = [_report(message, loc, hint), *map(str, others)]
        # Each piece of advice is given once, at its last obstacle.
        self._text = "\n\n".join(
            text.removesuffix(f"\n{hints[n]}") if hints[n] in hints[n + 1 :] else text
            for n, text in enumerate(texts)
        )

    def __str__(self) -> str:
        return self._text

    def outside_libraries(self) -> CompileError:
        """Return an error that lies in an installed library as one about the user's call of it."""
        if not (self.loc and (call := self.loc.library_call())):
            return self
        line = linecache.getline(call.file, call.line)
        callee = re.match(r"[\w.]+(?=\()", line[call.column :])
        name = callee[0] if callee else self.loc.stack()[-len(call.stack()) - 1].function
        cause = "" if is_standard(self.loc.file) else f"At {self.loc}, {self.message}.\n"
        hint = f"{cause}Call it outside the kernel, or use jit."
        return CompileError(f"{name}() is a library's, and cannot be compiled", call, hint)


class LimitError(Exception):
    """Python would go on, but compiled code cannot. This is never the program's own exception."""

    is_found_late = False  # The code may have run on past a place where Python would raise.


class IntegerLimitError(LimitError, OverflowError):
    """A Python int needs more than 64 bits. The user of `njit` sees a plain OverflowError."""


class StackLimitError(LimitError, RecursionError):
    """The thread's stack is full. The user of `njit` sees a plain RecursionError."""


class FloatLimitError(LimitError):
    """NumPy may meet an error that `np.errstate` handles. The call is always undone."""

    is_found_late = True


class MissedHandlerError(LimitError):
    """Memory has run out, or Python code has failed, where no jump leads to the handler."""


class ColdBranchError(LimitError):
    """The code has reached a branch that `jit` has left to the interpreter."""


class UnsupportedValueError(LimitError, ValueError):
    """Python would go on, with a value of another type than the one that was compiled."""

    __module__ = "tilery"


class CallDeclined(Exception):
    """A call's sizes are not those that the code assumes. Nothing is done, and nothing raised.

    Only a check at a program's start has this class. The dispatcher then tries the next entry.
    """


class RareOrderError(UnsupportedValueError):
    """A result turns out to have a rare memory order. The call is always undone.

    Under `njit` it is then declined, as by `CallDeclined`.
    """


class CallUndone(Exception):
    """A call has met a limit, and its effects are taken back. Python must now make it.

    The first argument is the `Failure` that describes the limit.
    """

    printed: tuple[Any, ...] = ()  # `runtime.printing` notes here what could not be taken back.


class FallbackWarning(UserWarning):
    """A loop stays in the interpreter under `jit`, or on the CPU when the target is a GPU."""

    __module__ = "tilery"


class DeviceError(RuntimeError):
    """The GPU is missing, lacks an ability, is full or was lost. NumPy arguments are intact."""

    __module__ = "tilery"


class DeviceMemoryError(DeviceError, MemoryError):
    """The GPU is full."""


class InternalError(Exception):
    """Tilery has a bug."""


def _report(message: str, loc: Location | None, hint: str) -> str:
    lines = [f"{loc}: {message}", *_quote(loc)] if loc else [message]
    while loc and (loc := loc.caller):
        lines += [f"called from {loc}", *_quote(loc)]
    return "\n".join([*lines, hint] if hint else lines)


def _quote(loc: Location) -> list[str]:
    """Return the source line, with carets under the place."""
    source = linecache.getline(loc.file, loc.line).rstrip()
    if not source:
        return []
    # A place without columns is the whole line.
    start = loc.column if loc.column != loc.end_column else len(source) - len(source.lstrip())
    end = loc.end_column if loc.end_column > loc.column else len(source)
    indent = _width(source[:start])
    carets = "^" * max(_width(source[:end]) - indent, 1)
    number = f"{loc.line:5}"
    return [f"{number} | {source.expandtabs(4)}", f"{'':{len(number)}} | {'':{indent}}{carets}"]


def _width(text: str) -> int:
    """Return the number of columns that the text takes in a terminal."""
    spacing = (char for char in text.expandtabs(4) if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)
