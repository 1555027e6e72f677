"""Answers the questions that libraries put to Numba's typing context."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tilery.numba.core import types
from tilery.numba.core.errors import TypingError, UnsupportedError
from tilery.numba.core.typeconv import best_signatures, conversion, unify
from tilery.numba.core.typing.templates import Signature
from tilery.numba.core.typing.typeof import typeof


class Context:
    resolve_value_type = resolve_argument_type = staticmethod(typeof)
    unify_types = unify_pairs = staticmethod(unify)
    can_convert = staticmethod(conversion)

    def resolve_function_type(
        self, func: types.Type, args: Sequence[types.Type], kws: Mapping[str, types.Type]
    ) -> Signature | None:
        """Return the signature of a call of a decorated function, or None if it has none."""
        if kws or not isinstance(func, types.Dispatcher):
            raise UnsupportedError(f"the type of a call of {func} is known only while compiling")
        dispatcher = func.dispatcher
        if dispatcher.is_interpreted:
            return None
        if dispatcher._can_compile:
            try:
                dispatcher.compile(tuple(args))
            except TypeError as error:
                raise TypingError(error) from None
        declared = (known.declared for known in dispatcher.overloads.values())
        found = best_signatures(declared, args)
        return dispatcher.overloads[found[0].args].signature if found else None
