"""Numba's `stencil`. `rules/stencils.py` makes its loops."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from types import FunctionType
from typing import Any

from tilery.location import Location, users_part
from tilery.numba.core.dispatcher import Dispatcher
from tilery.numba.core.errors import NumbaValueError, TypingError

OPTIONS = ("neighborhood", "cval", "standard_indexing")


def stencil(func_or_mode: Any = "constant", **options: Any) -> Any:
    """Make a function give each element of a result, by subscripts that are relative to it."""
    if unknown := sorted(options.keys() - OPTIONS):
        raise NumbaValueError(f"Unknown stencil option {unknown[0]}")
    if not isinstance(func_or_mode, str):
        return StencilFunc(func_or_mode, options)
    if func_or_mode != "constant":
        raise NumbaValueError(f"Unsupported mode style {func_or_mode}")
    return partial(StencilFunc, options=options)


class StencilFunc(Dispatcher):
    """A kernel that makes the stencil and applies it, as a user's kernel could."""

    mode = "constant"

    def __init__(self, function: Any, options: Mapping[str, Any]) -> None:
        kernel = getattr(function, "py_func", function)
        if not isinstance(kernel, FunctionType):
            raise TypeError(f"The decorated object is not a function (got type {type(kernel)}).")
        neighborhood, cval, names = map(options.get, OPTIONS)
        reach = None if neighborhood is None else tuple(map(tuple, neighborhood))
        standard = (names,) if isinstance(names, str) else tuple(names or ())

        def apply(*args: Any, out: Any = None, neighborhood: Any = None) -> Any:
            made = stencil(kernel, neighborhood=reach, cval=cval, standard_indexing=standard)
            return made(*args, out=out, neighborhood=neighborhood)

        for name in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(apply, name, getattr(kernel, name))
        super().__init__(apply, {})  # type: ignore[arg-type]
        self.neighborhood, self._kernel, self._given = neighborhood, kernel, dict(options)

    def _compile(self, *args: Any) -> None:
        __tracebackhide__ = True
        try:
            super()._compile(*args)
        except TypingError as error:
            code, loc = self._kernel.__code__, users_part(error.loc)
            cls = type(error) if loc else NumbaValueError  # Such a mistake is in no one line.
            loc = loc or Location(code.co_filename, code.co_firstlineno)
            raise cls(error.message, loc, error.hint) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return StencilFunc, (Dispatcher(self._kernel, {}), self._given)
