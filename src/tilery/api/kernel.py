"""The object that the decorator makes: it compiles for each new kind of call, and dispatches."""

from __future__ import annotations

import functools
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from tilery.abi.binding import binder, parameter_names
from tilery.abi.lookup_log import log_capture, look_up
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.object_graphs import RecordKeys, surveying
from tilery.abi.models.scalars import fits_64_bits
from tilery.abi.references import Reference, resolve, with_arguments
from tilery.abi.signature import Sig, UnsupportedTypeError, sig_of
from tilery.api import numpy_errors
from tilery.api.interpreted import interpreted
from tilery.api.pickling import Picklable
from tilery.api.refusal_cache import RefusalCache, is_volatile
from tilery.api.specialise import COMPILER_LOCK, library, specialise
from tilery.errors import CallUndone, CompileError
from tilery.location import Location
from tilery.options import Options
from tilery.runtime import draws, foreign_arrays, printing
from tilery.runtime.cache.kernels import RECEIVED
from tilery.runtime.dispatchers import Surround, dispatcher, on_loan
from tilery.runtime.entries import Entry
from tilery.runtime.errstate import handled_errors
from tilery.runtime.loans import Terms
from tilery.runtime.vectorcall import Vectorcalled
from tilery.targets.cpu import selected_cpu
from tilery.targets.target import CPU

if TYPE_CHECKING:
    from tilery.tools.report.compilation import Compilation
    from tilery.tools.report.report import Report
    from tilery.tools.report.scops import ExportedScop

MAX_SPECIALISATIONS = 256  # A new lambda for each call would otherwise fill the memory.
# Each is called with a kernel and the arguments of each new specialisation, or with None for the
# arguments when `jit` splits the kernel.
WATCHERS: list[Callable[[Kernel, tuple[object, ...] | None], None]] = []

_MISMATCH = object()
# This keyword, which no parameter can have, says that a call's arrays only pass for NumPy's.
_IS_FOREIGN = "is foreign"
_TEXTS, _MAX_GLOBAL_TEXTS = (str, bytes), 3
_ATTEMPTS = 3  # Another thread may change a global while the compiler is at work.


def _mismatch(*values: object) -> object:
    return _MISMATCH


class Kernel(Vectorcalled, Picklable):
    # Each kernel has a `__call__` of its own, so that a call can go straight to native code.
    __slots__ = ("__call__", "_without_arrays")
    __call__: Callable[..., Any]
    _without_arrays: Callable[..., Any] | None  # If set, it serves the calls that pass no array.
    # The errors of a compilation that would only be raised again.
    _remembered_errors: tuple[type[Exception], ...] = (CompileError, OverflowError)

    def __init__(self, function: FunctionType, options: Options, *, cache: bool = False) -> None:
        Picklable.__init__(self, function, options)
        self._cache = cache
        self._trusts_cache = True
        self._draws = False  # This is set once it has been given a random generator.
        self._reset()

    def _reset(self) -> None:
        """Forget all compiled code, at first and whenever a reloader replaces the function's."""
        self._entries: tuple[Entry, ...] = ()
        self._run: Callable[..., Any] = _mismatch  # This takes one value for each parameter.
        self._refusals = RefusalCache(self._lookup_obstacle)
        self._was_volatile = False  # This is set once a global has differed at each read.
        self._loads_on_demand = True  # This is cleared once that has made a call be repeated.
        self._record_keys = RecordKeys()
        self._twins: dict[str, Kernel] = {}  # Each serves the calls whose arrays are on a target.
        self._surround: Surround | None = None  # If it is set, it has a gate.
        # This has a twin's surround, the `__call__` that tries that first, and what it tries next.
        self._detour: tuple[Any, ...] = ()
        self._bind = binder(self.py_func)
        self._code = self.py_func.__code__
        self.__call__, self._without_arrays = self._call_slowly, None

    def __repr__(self) -> str:
        return f"<tilery kernel {self.py_func.__qualname__}>"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def decorator(self) -> Callable[[FunctionType], Picklable]:
        return functools.partial(on_this_host, Kernel, self.options, self._cache)

    def explain(self, /, *args: object, **keywords: object) -> Report:
        """Report what the optimiser does with a call of these arguments, without making it."""
        from tilery.tools.report.report import Report
        from tilery.tools.report.section import FunctionReport

        values = self._values(args, keywords)
        arrays = list(foreign_arrays.foreign_in(values))
        kernel, views = self._for_arrays(arrays) if arrays else (self, None)
        values = foreign_arrays.substituted(values, views or {})
        return Report([FunctionReport.of(self.py_func, [kernel._compilation(values)])])

    def scops(self, /, *args: object, **keywords: object) -> list[ExportedScop]:
        """Return the loop nests of such a call. Each can be saved as JSCoP, to be edited."""
        from tilery.tools.report.scops import scops_of

        # They must be the nests that `schedule=` will see.
        return scops_of(self._compilation(self._values(args, keywords), inline_all=True))

    def _compilation(self, values: tuple[object, ...], *, inline_all: bool = False) -> Compilation:
        from tilery.tools.report.compilation import Compilation

        try:
            with self._looking_at(values, is_thorough=False):
                arguments, values = self._signature(values), self._as_compiled(values)
                options = replace(self._current_options(), inline_all=inline_all)
                return Compilation.of(self.py_func, arguments, options, values)
        except CompileError as error:
            raise error.with_traceback(None) from None

    @contextmanager
    def _looking_at(self, values: tuple[object, ...], *, is_thorough: bool) -> Iterator[None]:
        """Surround the compiler's work on a call, in which it may read the arguments' fields."""
        named = dict(zip(parameter_names(self._code), values, strict=True))
        with with_arguments(named), surveying(self._record_keys, is_thorough=is_thorough):
            yield

    def _current_options(self) -> Options:
        """Return the options for a call that is made under the present `np.errstate`."""
        return replace(self.options, handled_errors=handled_errors())

    def _signature(self, values: tuple[object, ...]) -> tuple[Sig, ...]:
        values = self._as_compiled(values)
        names = parameter_names(self._code)
        return tuple(map(self._argument_sig, names, values))

    def _argument_sig(self, name: str, value: object) -> Sig:
        if self.options.undo or self.options.signatures:
            return argument_sig(self._code, name, value)
        _check_range(name, value)
        try:
            return sig_of(value)
        except UnsupportedTypeError as error:  # The frontend lists it with the other obstacles.
            from tilery.abi.models.objects import Unusable

            return Unusable(error.description, error.hint)

    def _as_compiled(self, values: tuple[object, ...]) -> tuple[object, ...]:
        """Return the values that compiled code gets: a device array becomes its host address."""
        return foreign_arrays.as_compiled(values) if self.options.target.has_device else values

    def _values(self, args: tuple[object, ...], keywords: dict[str, object]) -> tuple[object, ...]:
        """Bind a call's arguments, and return one value for each parameter."""
        __tracebackhide__ = True
        function = self.py_func
        if function.__code__ is not self._code:
            self._reset()
        bind = self._bind
        bind.__defaults__, bind.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        return tuple(map(draws.stand_in, bind(*args, **keywords)))

    def _call_slowly(self, /, *args: object, **keywords: object) -> Any:
        """Serve a call that has no compiled code yet, or that native code cannot bind."""
        __tracebackhide__ = True
        is_foreign = keywords.pop(_IS_FOREIGN, False)
        if not is_foreign and (routed := self._route(args, keywords)):
            return routed()
        values = self._values(args, keywords)
        for attempt in range(_ATTEMPTS + 1):
            known = self._entries
            if is_foreign:
                self._admit_foreign()
            try:
                result = self._run(*values)
            except CallUndone as undone:
                if not (again := self._repeater()):
                    raise
                printing.skip_printed(undone, sys._getframe())
            else:
                again = None
            if again:
                return again(*args, **keywords)
            if result is not _MISMATCH:
                return result
            if self._was_volatile and known and any(map(is_volatile, known[0].captures)):
                break
            # If a sample has missed an item, or that two names share an object, look at everything.
            is_thorough = any([entry.reports_surprise() for entry in known])  # noqa: C419
            is_thorough |= not self._loads_on_demand
            self._trusts_cache = not (is_thorough and attempt > 1)
            try:
                with self._looking_at(values, is_thorough=is_thorough):
                    self._compile(values, known)
            except CompileError as error:
                if not self._record_keys.allow_all():
                    raise error.with_traceback(None) from None
        self._was_volatile = True
        raise self._volatile_error()

    def _route(
        self, args: tuple[object, ...], keywords: dict[str, object]
    ) -> Callable[[], Any] | None:
        """Return what makes a call with other libraries' arrays, unless this kernel does."""
        arrays = list(foreign_arrays.foreign_in((*args, *keywords.values())))
        kernel, views = self._for_arrays(arrays) if arrays else (self, None)
        if kernel is self and not views:
            return None
        call: Callable[..., Any] = kernel
        # If `jit` leaves the call to the interpreter, that gets the caller's own arrays if it can.
        if all(hasattr(array, "__getitem__") for array in arrays):
            call = functools.partial(Kernel._call_slowly, kernel, **{_IS_FOREIGN: True})
        if views:
            return functools.partial(
                foreign_arrays.call_with_views, call, args, keywords, arrays, views
            )

        def call_twin() -> Any:
            __tracebackhide__ = True
            result = call(*args, **keywords)
            self._try_first(kernel)
            return result

        return call_twin

    def _for_arrays(self, arrays: list[Any]) -> tuple[Kernel, dict[int, Any] | None]:
        """Return the kernel that serves other libraries' arrays, and any views for it."""
        own = self.options.target
        if not self._takes_foreign(arrays):
            return self, None
        target = foreign_arrays.target_of(arrays)
        views = foreign_arrays.numpy_views(arrays) if target is CPU else None
        if not views and (own.has_device or (target in (None, CPU) and not self.options.undo)):
            foreign_arrays.require_on(own, arrays, target)
        if own.has_device or target in (None, CPU):
            return self, views
        assert target
        if target.name not in self._twins:
            options = replace(self.options, target=target, debug=False, schedule=())
            self._twins[target.name] = self._new_twin(options)
        return self._twins[target.name], None

    def _new_twin(self, options: Options) -> Kernel:
        return type(self)(self.py_func, options, cache=self._cache)

    def _takes_foreign(self, arrays: list[Any]) -> bool:
        """Return whether these arrays are to pass for NumPy's."""
        return True

    def _try_first(self, twin: Kernel) -> None:
        """Send calls straight to a twin's code, whose gate soon turns away those for the CPU."""
        if twin._surround and self._detour[:2] != (twin._surround, self.__call__):
            behind = (
                self.__call__ if self._entries else dispatcher(library(), (), self._call_slowly)
            )
            if self._detour and self._detour[1] is self.__call__:
                behind = self._detour[2]
            self.__call__ = twin._through_gate(behind)
            self._detour = twin._surround, self.__call__, behind
            self._enable_vectorcall(library())

    def _through_gate(self, otherwise: Callable[..., Any]) -> Callable[..., Any]:
        entries, again = self._entries, self._repeater()
        return dispatcher(library(), entries, otherwise, self.py_func, again, None, self._surround)

    def _volatile_error(self) -> Exception:
        return CompileError(
            "a global that this function uses is different each time it is read, "
            "or it reaches an object's `__dict__` in a second way too",
            _location(self._code),
            "Read it once, outside the function, and pass the value as an argument.",
        )

    def _interpret(self, /, *args: object, **keywords: object) -> Any:
        """Make a call in the interpreter."""
        __tracebackhide__ = True
        function = numpy_errors.under(self.options, self.py_func)
        return interpreted(function, self.options)(*args, **keywords)

    def _after_undo(self) -> Callable[..., Any] | None:
        """Return what makes a call again once it is undone, or None to raise `CallUndone`."""
        return self._interpret

    def _repeater(self) -> Callable[..., Any] | None:
        """Do as `_after_undo`, for entries that may undo a call for an unexpected item too."""
        again = self._after_undo()
        may_repeat = again and any(entry.may_repeat for entry in self._entries)
        return functools.partial(self._repeat, again) if may_repeat else again

    def _repeat(self, otherwise: Any, /, *args: object, **keywords: object) -> Any:
        __tracebackhide__ = True
        with COMPILER_LOCK:
            kept = tuple(x for x in self._entries if not x.met_unexpected_item.is_set())
            if is_surprised := len(kept) < len(self._entries):
                self._loads_on_demand = False
                self._install(kept)
        return (self.__call__ if is_surprised else otherwise)(*args, **keywords)

    def _compile(self, values: tuple[object, ...], known: tuple[Entry, ...]) -> None:
        """Add an entry for these values. `known` are the entries that did not match them."""
        arguments = self._signature(values)
        with COMPILER_LOCK:
            if self._entries is not known:  # Another thread may have done the work.
                return
            self._refusals.raise_if_refused(arguments)
            self._admit(arguments)
            is_rare = sum(entry.reports_decline() for entry in known) > 0
            options = replace(self._current_options(), rare_orders=is_rare)
            options = replace(options, varying_texts=_varying_texts(known))
            options = replace(options, loads_on_demand=self._loads_on_demand)
            with self._refusals.remembering(arguments, *self._remembered_errors):
                entry = self._specialise(arguments, options)
            for watch in WATCHERS:
                watch(self, values)
            self._draws |= any(isinstance(value, draws.StandIn) for value in values)
            kept = known[: MAX_SPECIALISATIONS - 1]
            # The code for rare sizes would take the usual calls too, and is slower.
            self._install((*kept, entry) if is_rare else (entry, *kept))

    def _install(self, entries: tuple[Entry, ...]) -> None:
        """Make calls go to these entries."""
        native = dispatcher(library(), entries, _mismatch)
        target = self.options.target
        undo = self.options.undo or any(entry.handled_errors for entry in entries)
        captures = [capture for entry in entries for capture in entry.captures]
        run = target.wrap_call(native, self.py_func, captures, cache=self._cache, undo=undo)
        may_undo = (undo and target.has_device) or any(entry.may_undo for entry in entries)
        may_undo |= any(entry.may_repeat for entry in entries)
        if may_undo and any(entry.prints for entry in entries):
            run = printing.counted(run)
        may_draw = self._draws or draws.bit_generators_of(captures)
        terms = Terms(library(), captures, may_undo=may_undo) if may_draw else None
        self._run = on_loan(library(), entries, terms, run) if terms else run
        self._entries = entries
        self._enable_vectorcall(library())
        is_positional = len(parameter_names(self._code)) == self._code.co_argcount
        has_gate = isinstance(run, Surround) and run.gate and is_positional and not terms
        self._surround = run if has_gate and isinstance(run, Surround) else None
        if self._surround:
            self.__call__ = self._through_gate(self._call_slowly)
        elif run is not native:
            self.__call__ = dispatcher(library(), (), self._call_slowly)
        elif is_positional:
            otherwise, again = self._call_slowly, self._repeater()
            self.__call__ = dispatcher(library(), entries, otherwise, self.py_func, again, terms)

    def _admit(self, arguments: tuple[Sig, ...]) -> None:
        """Raise if the compiler should not be started just now. That error is not remembered."""

    def _admit_foreign(self) -> None:
        """Raise if the code must not be given arrays that only pass for NumPy's."""

    @staticmethod
    def _lookup_obstacle(reference: Reference) -> str | None:
        """Return why a reference must not be resolved to check a remembered refusal, if so."""
        return None

    def _specialise(self, arguments: tuple[Sig, ...], options: Options) -> Entry:
        """Return loaded code that has passed `_check_entry`."""
        entry = specialise(
            self.py_func, arguments, options, cache=self._cache and self._trusts_cache
        )
        try:
            self._check_entry(entry)
        except Exception:
            for capture in entry.captures:  # If the code came from the disk, none has been logged.
                if not self._lookup_obstacle(capture.reference):
                    look_up(capture.reference)
                log_capture(capture)
            raise
        return entry

    def _check_entry(self, entry: Entry) -> None:
        """Raise if newly compiled code must not be used."""
        for capture in entry.captures:
            if not isinstance(capture.sig, ConstantSig):
                _check_range(capture.reference.name, resolve(capture.reference))


def _varying_texts(entries: tuple[Entry, ...]) -> tuple[str, ...]:
    """Return the globals for which so many strings have been compiled in that it does not pay."""
    captures = (capture for entry in entries for capture in entry.captures)
    values = {
        (x.reference, x.sig)
        for x in captures
        if isinstance(x.sig, ConstantSig) and type(x.sig.value) in _TEXTS
    }
    counts = Counter(reference for reference, _ in values)
    return tuple(sorted(x.spelling for x, count in counts.items() if count >= _MAX_GLOBAL_TEXTS))


def argument_sig(code: CodeType, name: str, value: object) -> Sig:
    """Return an argument's `Sig`. Raises CompileError or OverflowError if it has none."""
    _check_range(name, value)
    with _as_compile_error(code, name):
        return sig_of(value)


@contextmanager
def _as_compile_error(code: CodeType, name: str) -> Iterator[None]:
    try:
        yield
    except UnsupportedTypeError as error:
        message = f"argument '{name}' is {error.description}"
        raise CompileError(message, _location(code), error.hint) from None


def _location(code: CodeType) -> Location:
    return Location(code.co_filename, code.co_firstlineno)


def on_this_host(
    make: Callable[..., Picklable], options: Options, cache: bool, function: FunctionType
) -> Picklable:
    """Decorate a function that came from another process, for this machine's CPU."""
    RECEIVED.add(function)
    return make(function, replace(options, cpu=selected_cpu()), cache=cache)


def _check_range(name: str, value: object) -> None:
    if not fits_64_bits(value):
        raise OverflowError(f"'{name}' does not fit the 64 bits that a compiled int has")
