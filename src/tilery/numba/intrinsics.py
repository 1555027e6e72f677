"""`intrinsic`, which lets a function of the user's build LLVM instructions for a call."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from functools import partial, update_wrapper
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NoReturn

from tilery.abi.classes import about_members
from tilery.numba.core import errors, types

if TYPE_CHECKING:
    from tilery.numba.core.lowering import Lowered


class Intrinsic:
    """Its definition takes the types of a call, and returns a signature and a code generator."""

    def __init__(self, definition: Callable[..., Any], *, prefer_literal: bool = False) -> None:
        update_wrapper(self, definition)
        self._defn, self.prefer_literal = definition, prefer_literal
        self._name: str = getattr(definition, "__name__", "intrinsic")
        self._lowered: dict[object, Lowered | str] = {}

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        raise NotImplementedError(f"{self} is not usable in pure-python")

    def __repr__(self) -> str:
        return f"<intrinsic {self._name}>"

    def __reduce__(self) -> tuple[Any, ...] | str:
        module = sys.modules.get(self.__module__)
        if self.__module__ != "__main__" and getattr(module, self._name, None) is self:
            return str(self._name)
        return partial(Intrinsic, prefer_literal=self.prefer_literal), (self._defn,)

    def _set_uuid(self, uuid: str) -> None:
        """Do nothing. Numba's cache knows an intrinsic by that, and this one by its code."""

    def cache_identity(self) -> object:
        """`fingerprint` covers the rest."""
        return self._name, self.prefer_literal, str(self.parameters)

    @property
    def parameters(self) -> inspect.Signature:
        signature = inspect.signature(self._defn)
        return signature.replace(parameters=list(signature.parameters.values())[1:])

    def lowered(self, given: tuple[types.Type, ...]) -> Lowered | str:
        """Return the code for arguments of these types, or else why the definition declines."""
        if given not in self._lowered:
            self._lowered[given] = self._lower(given)
        return self._lowered[given]

    def _lower(self, given: tuple[types.Type, ...]) -> Lowered | str:
        from tilery.numba.core.cgutils import MissingFeatureError
        from tilery.numba.core.contexts import TypingContext
        from tilery.numba.core.lowering import lower

        try:
            found = self._defn(TypingContext(), *given)
        except MissingFeatureError:
            raise
        except errors.NumbaError as error:
            return error.msg
        return lower(self._name, *found) if found else ""


@about_members
def fingerprint(_: type, intrinsic: Intrinsic, given: tuple[types.Type, ...]) -> str:
    """Return a digest of an intrinsic's code, which may depend on any helper or global."""
    return sys.intern(sha256(repr(intrinsic.lowered(given)).encode()).hexdigest())


def intrinsic(definition: Any = None, /, *, prefer_literal: bool = False, **options: Any) -> Any:
    """Make a function for compiled code, whose instructions the decorated one builds."""
    make = partial(Intrinsic, prefer_literal=prefer_literal)
    return make if definition is None else make(definition)
