"""How compiled code hands the work back to the interpreter, and how the user is told."""

from __future__ import annotations

import warnings
from types import FunctionType

from tilery.errors import CallUndone, ColdBranchError, CompileError, FallbackWarning
from tilery.location import Location


class Bailout(Exception):
    """The interpreter must do the work, and nothing has had an effect yet. The text says why.

    The obstacle lies at `loc`, or else wherever the variable or access path `subject` is used.
    """

    def __init__(self, reason: str = "", *, loc: Location | None = None, subject: str = "") -> None:
        super().__init__(reason)
        self.loc, self.subject = loc, subject

    def again(self) -> Bailout:
        """Return a copy, which has no traceback."""
        return type(self)(str(self), loc=self.loc, subject=self.subject)

    @staticmethod
    def of(error: Exception) -> Bailout:
        """Return a bailout whose text describes an error of the compiler."""
        if isinstance(error, Bailout):
            return error.again()
        if isinstance(error, OverflowError):
            return Bailout(str(error))
        if not isinstance(error, CompileError):
            return Bailout(f"the compiler failed with {error!r}")
        told = error.outside_libraries()
        reason, hint, loc = told.message, error.hint if told is error else "", told.loc
        where = loc
        if loc and loc.caller:
            reason += f", at {loc}"
            while loc.caller:
                loc = loc.caller
            reason += f", called from line {loc.line}"
        elif loc:
            reason += f", on line {loc.line}"
        return Bailout(f"{reason}. {hint}" if hint else reason, loc=where)


class NeedsObjects(Bailout):
    """A region's places will not do, but it may compile if it is given the objects themselves."""


def describe_limit(undone: CallUndone) -> str:
    limit = undone.args[0]
    where = f", on line {limit.loc.stack()[-1].line}" if limit.loc else ""
    if limit.exception is ColdBranchError:
        return f"it has reached the branch at {limit.loc}, which cannot be compiled"
    return f"compiled code stopped with {limit.error()!r}{where}"


def warn(function: FunctionType, line: int, message: str) -> None:
    file, module = function.__code__.co_filename, function.__module__
    registry = function.__globals__.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, FallbackWarning, file, line, module or "<unknown>", registry)


def warn_about_loop(function: FunctionType, line: int, reason: object) -> None:
    loop = f"the loop on line {line} of '{function.__name__}'"
    warn(function, line, f"{loop} stays in the interpreter: {reason}")
