"""The kernel through which Python takes each item of a compiled generator."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tilery.abi.signature import Sig
from tilery.numba.core import types
from tilery.numba.core.arguments import (
    Types,
    as_typed,
)
from tilery.numba.core.dispatcher import CompileResult, Dispatcher
from tilery.options import Options
from tilery.runtime.draws import stand_in
from tilery.runtime.entries import Entry


class Stepper(Dispatcher):
    """Its calls are resumable. They cannot be made again, so their code must decline none."""

    def _values(self, args: tuple[Any, ...], keywords: dict[str, object]) -> tuple[object, ...]:
        function, state, given, named = args
        named = named and {name: stand_in(as_typed(x)) for name, x in named.items()}
        return function, state, tuple(stand_in(as_typed(x)) for x in given), named

    def _compile(
        self, values: tuple[Any, ...], known: tuple[Entry, ...], args: Types | None = None
    ) -> None:
        __tracebackhide__ = True
        function, _, given, named = values
        if args is None:
            args = function._types(function._values(given, named or {}))
        signature = function._matching(args)
        super()._compile(values, known, ())
        found = function._known.setdefault(signature.args, CompileResult(function, signature))
        found.result = types.pyobject

    def _specialise(self, arguments: tuple[Sig, ...], options: Options) -> Entry:
        options = replace(options, rare_orders=True, loads_on_demand=False)
        entry = super()._specialise(arguments, options)
        entry.make_resumable()
        return entry
