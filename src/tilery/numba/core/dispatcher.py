"""A kernel with the interface of Numba's dispatchers."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from inspect import isgeneratorfunction
from types import FunctionType
from typing import Any, TextIO

from tilery.abi.binding import parameter_names
from tilery.api.kernel import Kernel
from tilery.api.pickling import Picklable
from tilery.errors import CompileError
from tilery.numba.core import generators, types
from tilery.numba.core.arguments import (
    Types,
    WithDefaults,
    as_typed,
    choose_signature,
    refuse_data_models,
)
from tilery.numba.core.errors import UnsupportedError, as_numba_error
from tilery.numba.core.options import options_of
from tilery.numba.core.rebound_globals import GlobalsWatch
from tilery.numba.core.serialize import ByValue, is_anonymous
from tilery.numba.core.sigutils import read_signature
from tilery.numba.core.specimens import NoSpecimen, specimen
from tilery.numba.core.typeconv import ANY_CALL
from tilery.numba.core.typing.context import Context
from tilery.numba.core.typing.results import type_of_sig, type_or_object
from tilery.numba.core.typing.templates import Signature
from tilery.options import Options
from tilery.runtime.cache.kernels import RECEIVED
from tilery.runtime.entries import Entry


@dataclass
class CompileResult:
    """What a dispatcher has for one signature. Its `entry_point` is the dispatcher itself."""

    entry_point: Dispatcher
    declared: Signature
    result: types.Type | None = None  # This is known once code has been compiled.

    @property
    def objectmode(self) -> bool:
        return self.entry_point.is_interpreted

    @cached_property
    def signature(self) -> Signature:
        if self.declared.result is not None:
            return self.declared
        if self.result is None:
            self.entry_point._compile_for(self.declared.args)
        return self.declared.replace(
            return_type=types.pyobject if self.result is None else self.result
        )


class Dispatcher(Kernel):
    """Once compilation is disabled, as by `signatures`, calls are converted to known ones."""

    typingctx = Context()
    typeof_pyval = staticmethod(type_or_object)

    def __init__(
        self,
        function: FunctionType,
        keywords: Mapping[str, Any],
        signatures: Sequence[Signature] | None = None,
        watch: GlobalsWatch | None = None,
    ) -> None:
        self.targetoptions = {"nopython": not keywords.get("forceobj"), **keywords}
        self.locals = self.targetoptions.pop("locals", {})
        cache = bool(self.targetoptions.pop("cache", True))
        self._can_compile = signatures is None
        self._known: dict[Types, CompileResult] = {}
        self._restricted: dict[Signature, Dispatcher] = {}
        self._code = function.__code__
        self._globals_watch = watch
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
        """Those that were declared are compiled now, and so this may raise TypingError."""
        for args, known in list(self._known.items()):
            if known.result is None:
                self._compile_for(args)
        return list(self._known)

    @property
    def nopython_signatures(self) -> list[Signature]:
        return [] if self.is_interpreted else [self._known[x].signature for x in self.signatures]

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

    def inspect_llvm(self, signature: Types | None = None) -> Any:
        """Return the LLVM IR for a signature, or a dict that has it for each."""
        return self._listing("llvm", signature)

    def inspect_asm(self, signature: Types | None = None) -> Any:
        """Return the machine code for a signature, or a dict that has it for each."""
        return self._listing("assembly", signature)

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

    def _listing(self, detail: str, args: Types | None) -> Any:
        from tilery.tools.report.details import DETAILS

        if args is None:
            return {x: self._listing(detail, x) for x in self._known}
        try:
            kernel, values = self._call_for(self._known[args].declared.args)
        except NoSpecimen:
            hint = "Call explain() with such arguments instead."
            raise UnsupportedError(f"{args} does not say enough of the values", hint=hint) from None
        return DETAILS[detail](kernel._compilation(values))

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
            from tilery.numba.core.stepper import Stepper  # It is a subclass of this class.

            self._driver = Stepper(generators.step, {"cache": self._cache})  # type: ignore[arg-type]
            self.__call__ = self._generate

    def _install(self, entries: tuple[Entry, ...]) -> None:
        super()._install(entries)
        if watch := self._globals_watch:
            self.__call__ = partial(watch.call, self.__call__)
            watch.check()

    def _generate(self, /, *args: object, **keywords: object) -> Iterator[Any]:
        __tracebackhide__ = True
        return generators.items_of(self._driver(self, [], args, keywords or None))

    def _values(self, args: tuple[object, ...], keywords: dict[str, object]) -> tuple[object, ...]:
        __tracebackhide__ = True
        values = tuple(map(as_typed, super()._values(args, keywords)))
        code = self._code
        names = code.co_varnames[: code.co_argcount]
        omitted = [n for n, name in enumerate(names) if n >= len(args) and name not in keywords]
        return WithDefaults(values, omitted) if omitted else values

    def _types(self, values: tuple[object, ...]) -> Types:
        """Return the types of a call's arguments. A declared signature takes a default as it is."""
        omitted = values.omitted if isinstance(values, WithDefaults) and self._can_compile else ()
        return tuple(
            types.Omitted(x) if n in omitted else type_or_object(x) for n, x in enumerate(values)
        )

    def _call_for(self, args: Types) -> tuple[Dispatcher, tuple[object, ...]]:
        """Return the kernel that serves a signature, and usual values for it. Raise NoSpecimen."""
        values = tuple(map(specimen, args))
        if self.is_interpreted or not isgeneratorfunction(self.py_func):
            return self, values
        if len(values) != self._code.co_argcount:
            raise NoSpecimen
        return self._driver, (self, [], values, None)

    def _compile_for(self, args: Types) -> None:
        try:
            kernel, values = self._call_for(args)
        except NoSpecimen:
            return
        if not self.is_interpreted:
            with kernel._looking_at(values, is_thorough=False):
                kernel._compile(values, kernel._entries, args)

    def _compile(
        self, values: tuple[object, ...], known: tuple[Entry, ...], args: Types | None = None
    ) -> None:
        __tracebackhide__ = True
        signature = self._matching(self._types(values) if args is None else args)
        try:
            super()._compile(values, known)
        except CompileError as error:
            raise as_numba_error(error) from error.__cause__
        found = self._known.setdefault(signature.args, CompileResult(self, signature))
        if found.result is None and (added := [x for x in self._entries if x not in known]):
            found.result = type_of_sig(added[0].result, added[0].crossing)

    def _matching(self, args: Types) -> Signature:
        """Return the signature of a call. Raise TypeError if it may have none."""
        __tracebackhide__ = True
        refuse_data_models(args)
        if self._can_compile:
            return Signature(None, args)
        return choose_signature(self.py_func, [x.declared for x in self._known.values()], args)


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
