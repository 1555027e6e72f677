"""A kernel with the interface of Numba's dispatchers."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from inspect import isgeneratorfunction
from types import FunctionType
from typing import Any, TextIO

import numpy as np

from tilery.abi.binding import parameter_names
from tilery.abi.models.arrays import ARRAY_CLASSES
from tilery.abi.signature import Sig
from tilery.api.kernel import Kernel
from tilery.api.pickling import Picklable
from tilery.errors import CompileError
from tilery.numba.core import generators, types
from tilery.numba.core.errors import TypingError, UnsupportedError, as_numba_error
from tilery.numba.core.options import options_of
from tilery.numba.core.serialize import ByValue, is_anonymous
from tilery.numba.core.sigutils import read_signature
from tilery.numba.core.specimens import NoSpecimen, specimen, type_of_sig, type_or_object
from tilery.numba.core.typeconv import ANY_CALL, best_signatures
from tilery.numba.core.typing.context import Context
from tilery.numba.core.typing.templates import Signature
from tilery.numba.unsupported import MODELLED
from tilery.options import Options
from tilery.runtime.cache.kernels import RECEIVED
from tilery.runtime.entries import Entry

Types = tuple[types.Type, ...]


@dataclass
class CompileResult:
    """What a dispatcher has for one signature. Its `entry_point` is the dispatcher itself."""

    entry_point: Dispatcher
    declared: Signature
    result: Sig | None = None  # This is known once code has been compiled.

    @property
    def objectmode(self) -> bool:
        return self.entry_point.is_interpreted

    @cached_property
    def signature(self) -> Signature:
        if self.declared.result is not None:
            return self.declared
        if self.result is None:
            self.entry_point._compile_for(self.declared.args)
        found = types.pyobject if self.result is None else type_of_sig(self.result)
        return self.declared.replace(return_type=found)


class Dispatcher(Kernel):
    """Once compilation is disabled, as by `signatures`, calls are converted to known ones."""

    typingctx = Context()
    typeof_pyval = staticmethod(type_or_object)

    def __init__(
        self,
        function: FunctionType,
        keywords: Mapping[str, Any],
        signatures: Sequence[Signature] | None = None,
    ) -> None:
        self.targetoptions = {"nopython": not keywords.get("forceobj"), **keywords}
        self.locals = self.targetoptions.pop("locals", {})
        cache = bool(self.targetoptions.pop("cache", True))
        self._can_compile = signatures is None
        self._known: dict[Types, CompileResult] = {}
        self._restricted: dict[Signature, Dispatcher] = {}
        self._code = function.__code__
        for signature in signatures or ():
            self._declare(signature)
        state = vars(self).copy()  # The function's own attributes must not replace these.
        super().__init__(function, self._options(), cache=cache)
        vars(self).update(state)

    def __repr__(self) -> str:
        return f"CPUDispatcher({self.py_func!r})"

    def __deepcopy__(self, memo: object = None) -> Dispatcher:
        """Return itself, as a function does."""
        return self

    __copy__ = __deepcopy__

    @property
    def is_interpreted(self) -> bool:
        return bool(self.targetoptions.get("forceobj"))

    @property
    def overloads(self) -> dict[Types, CompileResult]:
        return self._known

    @property
    def signatures(self) -> list[Types]:
        return list(self._known)

    @property
    def nopython_signatures(self) -> list[Signature]:
        return [] if self.is_interpreted else [x.signature for x in list(self._known.values())]

    def compile(self, sig: object) -> Dispatcher:
        """Compile for a signature now, as far as its types tell what the values will be like."""
        signature = read_signature(sig)
        known = self._known.get(signature.args)
        if known is None and not self._can_compile:
            raise RuntimeError("compilation disabled")
        if known is None:
            self._declare(signature)
            self._apply_options()
        try:
            if known is None or known.result is None:
                self._compile_for(signature.args)
        except CompileError:
            if known is None:
                del self._known[signature.args]
                self._apply_options()
            raise
        return self

    def get_overload(self, sig: object) -> Dispatcher:
        return self._known[read_signature(sig).args].entry_point

    def get_compile_result(self, sig: object) -> CompileResult:
        return self.compile(sig)._known[read_signature(sig).args]

    def disable_compile(self, val: bool = True) -> None:
        if val and not self._known:
            raise AssertionError("a dispatcher with no signatures could take no call")
        self._can_compile = not val
        self._apply_options()

    def _takes_foreign(self, arrays: list[Any]) -> bool:
        return False  # Numba takes no DLPack array.

    def recompile(self) -> None:
        """Take up any change to `targetoptions`. Globals are current without this."""
        self._apply_options()

    def enable_caching(self) -> None:
        self._cache = True

    def inspect_types(self, file: TextIO | None = None, signature: Types | None = None) -> None:
        """Print each signature, and what `explain` says of it."""
        for args, known in list(self._known.items()):
            if signature in (None, args):
                print(
                    self.py_func.__name__, known.signature, self._report(args), sep="\n", file=file
                )

    def parallel_diagnostics(self, signature: Types | None = None, level: int = 1) -> None:
        self.inspect_types(sys.stdout, signature)

    def restricted_to(self, signature: Signature) -> Dispatcher:
        """Return the function as a first-class one, whose calls are converted to a signature."""
        if signature not in self._restricted:
            self._restricted[signature] = Dispatcher(self.py_func, self._keywords(), [signature])
        return self._restricted[signature]

    def decorator(self) -> Callable[[FunctionType], Picklable]:
        declared: list[Any] = [x for x in self.options.signatures if x != ANY_CALL]
        return partial(_received, self._keywords(), declared, self._can_compile)

    @cached_property
    def _sent_function(self) -> object:
        return ByValue(self.py_func) if is_anonymous(self.py_func) else self.py_func

    def _keywords(self) -> dict[str, Any]:
        return {**self.targetoptions, "locals": self.locals, "cache": bool(self._cache)}

    def _report(self, args: Types) -> str:
        try:
            return str(self.explain(*map(specimen, args)))
        except NoSpecimen:
            return "Call explain() with such arguments to see what becomes of the loops."

    def _declare(self, signature: Signature) -> None:
        count = len(parameter_names(self._code))
        if len(signature.args) != count:
            raise TypeError(
                f"Signature mismatch: {len(signature.args)} argument types given, "
                f"but function takes {count} arguments"
            )
        self._known.setdefault(signature.args, CompileResult(self, signature))

    def _options(self) -> Options:
        signatures = tuple(known.declared for known in self._known.values())
        if self._can_compile:  # Only a declared result then changes what a call does.
            signatures = tuple(x for x in signatures if x.result is not None)
            signatures += (ANY_CALL,) * bool(signatures)
        options = options_of({**self.targetoptions, "locals": self.locals})
        inherited = options.inherited if self._can_compile else ()
        return replace(options, signatures=signatures, inherited=inherited)

    def _apply_options(self) -> None:
        if (options := self._options()) != self.options:
            self.options = options
            self._reset()

    def _reset(self) -> None:
        super()._reset()
        if self.is_interpreted:
            self.__call__ = self.py_func
        elif isgeneratorfunction(self.py_func):
            self._driver = Dispatcher(generators.drive, {"cache": self._cache})  # type: ignore[arg-type]
            self.__call__ = self._generate

    def _generate(self, /, *args: object, **keywords: object) -> Iterator[Any]:
        __tracebackhide__ = True
        signature = self._matching(tuple(map(type_or_object, self._values(args, keywords))))
        args, keywords = tuple(map(_as_typed, args)), {x: _as_typed(v) for x, v in keywords.items()}
        self._driver(self, False, *args, **keywords)  # It is compiled, or refused, here.
        self._known.setdefault(signature.args, CompileResult(self, signature))
        return generators.items_of(partial(self._driver, self, True, *args, **keywords))

    def _values(self, args: tuple[object, ...], keywords: dict[str, object]) -> tuple[object, ...]:
        __tracebackhide__ = True
        return tuple(map(_as_typed, super()._values(args, keywords)))

    def _compile_for(self, args: Types) -> None:
        try:
            values = tuple(map(specimen, args))
        except NoSpecimen:
            return
        if not (self.is_interpreted or isgeneratorfunction(self.py_func)):
            with self._looking_at(values, is_thorough=False):
                self._compile(values, self._entries, args)

    def _compile(
        self, values: tuple[object, ...], known: tuple[Entry, ...], args: Types | None = None
    ) -> None:
        __tracebackhide__ = True
        signature = self._matching(tuple(map(type_or_object, values)) if args is None else args)
        try:
            super()._compile(values, known)
        except CompileError as error:
            raise as_numba_error(error) from error.__cause__
        found = self._known.setdefault(signature.args, CompileResult(self, signature))
        if found.result is None and (added := [x for x in self._entries if x not in known]):
            found.result = added[0].result

    def _matching(self, args: Types) -> Signature:
        """Return the signature of a call. Raise TypeError if it may have none."""
        __tracebackhide__ = True
        if own := next((x for x in args if isinstance(x, tuple(MODELLED))), None):
            hint = "Pass its arrays and numbers instead."
            raise UnsupportedError(f"the data model of {own} needs Numba's compiler", hint=hint)
        if self._can_compile:
            return Signature(None, args)
        if found := best_signatures((known.declared for known in self._known.values()), args):
            return found[0]
        raise TypeError(f"No matching definition for argument type(s) {', '.join(map(str, args))}")


def _as_typed(value: object) -> object:
    """Return an argument as the plain array or the uint64 for which Numba takes it."""
    if type(value) is int and 1 << 63 <= value < 1 << 64:
        return np.uint64(value)
    if isinstance(value, np.ndarray) and type(value) not in (*ARRAY_CLASSES, np.recarray):
        if type_or_object(value) is types.pyobject:
            raise TypingError(f"Unsupported array type: {type(value).__name__} of {value.dtype}")
        return value.view(np.ndarray)
    return value


def _received(
    keywords: Mapping[str, Any],
    signatures: list[Signature],
    can_compile: bool,
    function: FunctionType,
) -> Dispatcher:
    """Decorate a function that came from another process."""
    RECEIVED.add(function)
    dispatcher = Dispatcher(function, keywords, signatures)
    dispatcher.disable_compile(not can_compile)
    return dispatcher
