"""Numba's exceptions and warnings.

Tilery raises few of them. Libraries raise the others in their overloads, or filter them.
"""

from __future__ import annotations

from tilery.errors import CompileError
from tilery.location import Location


class NumbaError(CompileError):
    def __init__(
        self,
        msg: object = "",
        loc: Location | None = None,
        hint: str = "",
        others: tuple[CompileError, ...] = (),
    ) -> None:
        super().__init__(str(msg), loc, hint, others)

    @property
    def msg(self) -> str:
        return self.message


class TypingError(NumbaError):
    """A function cannot be compiled for these types of arguments."""


class UnsupportedError(NumbaError):
    pass


class UnsupportedRewriteError(UnsupportedError):
    pass


class UnsupportedParforsError(NumbaError):
    pass


class LoweringError(NumbaError):
    pass


class ForbiddenConstruct(LoweringError):
    pass


class CompilerError(NumbaError):
    pass


class ConstantInferenceError(NumbaError):
    pass


class DeprecationError(NumbaError):
    pass


class InternalError(NumbaError):
    pass


class NumbaRuntimeError(NumbaError):
    pass


class ForceLiteralArg(NumbaError):
    pass


class UnsupportedBytecodeError(Exception):
    pass


class RequireLiteralValue(TypingError):
    pass


class LiteralTypingError(TypingError):
    pass


class UntypedAttributeError(TypingError):
    pass


class NumbaValueError(TypingError):
    pass


class NumbaTypeError(TypingError):
    pass


class NumbaAttributeError(TypingError):
    pass


class NumbaAssertionError(TypingError):
    pass


class NumbaNotImplementedError(TypingError):
    pass


class NumbaKeyError(TypingError):
    pass


class NumbaIndexError(TypingError):
    pass


class NumbaWarning(Warning):
    pass


class NumbaPerformanceWarning(NumbaWarning):
    pass


class NumbaParallelSafetyWarning(NumbaWarning):
    pass


class NumbaTypeSafetyWarning(NumbaWarning):
    pass


class NumbaExperimentalFeatureWarning(NumbaWarning):
    pass


class NumbaInvalidConfigWarning(NumbaWarning):
    pass


class NumbaPedanticWarning(NumbaWarning):
    pass


class NumbaDebugInfoWarning(NumbaWarning):
    pass


class NumbaSystemWarning(NumbaWarning):
    pass


class NumbaIRAssumptionWarning(NumbaPedanticWarning):
    pass


class NumbaDeprecationWarning(NumbaWarning, DeprecationWarning):
    pass


class NumbaPendingDeprecationWarning(NumbaWarning, PendingDeprecationWarning):
    pass


class TypingTypeError(TypingError, TypeError):
    pass


class TypingAttributeError(TypingError, AttributeError):
    pass


class TypingIndexError(TypingError, IndexError):
    pass


class TypingValueError(TypingError, ValueError):
    pass


class TypingNameError(TypingError, NameError):
    pass


# Numba rejects an operation that no values of its types allow. Tilery raises when it is reached.
FOUND_AT_RUN_TIME: dict[type[BaseException], type[BaseException]] = {
    TypeError: TypingTypeError,
    AttributeError: TypingAttributeError,
    IndexError: TypingIndexError,
    NameError: TypingNameError,
}


def as_numba_error(error: CompileError) -> NumbaError:
    """Return a refusal as the exception that programs written for Numba catch."""
    if isinstance(error, NumbaError):
        return error
    return TypingError(error.message, error.loc, error.hint, error.others)
