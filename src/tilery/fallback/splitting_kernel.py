"""The object that `jit` makes: a kernel where the function compiles whole, or else its parts."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from tilery.abi.decorated import Decorated
from tilery.api.interpreted import interpreted
from tilery.api.kernel import WATCHERS, on_this_host
from tilery.api.pickling import Picklable
from tilery.api.specialise import COMPILER_LOCK, library
from tilery.errors import CompileError
from tilery.fallback import costs
from tilery.fallback.backoff import Backoff
from tilery.fallback.bailout import Bailout, warn
from tilery.fallback.bailout_kernel import BailoutKernel
from tilery.fallback.function_info import FunctionInfo
from tilery.fallback.gains import is_quicker_than_a_call, why_no_gain
from tilery.fallback.ledger import Ledger
from tilery.fallback.own_frames import without_own_frames
from tilery.fallback.probing import Probe
from tilery.fallback.scope import Scope
from tilery.fallback.screening import obstacle_to_whole
from tilery.options import Options
from tilery.runtime.dispatchers import Redirect, dispatcher
from tilery.runtime.entries import Entry
from tilery.runtime.foreign_arrays import foreign_in, target_of
from tilery.syntax.names import COMPREHENSIONS, all_nodes
from tilery.syntax.source import source_of
from tilery.targets.gpu import GpuTarget

if TYPE_CHECKING:
    from tilery.fallback.following import Follower
    from tilery.fallback.region import JitRegion
    from tilery.tools.report.compilation import Compilation
    from tilery.tools.report.report import Report
    from tilery.tools.report.section import FunctionReport


MAX_BACKOFFS = 64  # So many combinations of classes are remembered.
_MISSES = 256  # After so many calls that the interpreter has had to make, some are watched.
_SAMPLE = 32  # If three quarters of so many go the same way, the whole function is given up.
_TRIALS = 8  # A helper that takes objects is compiled if one of so many calls would repay that.
_MARGIN = 2  # A call's work must be so many times what it costs to copy its objects.
_TINY = 400  # For a function with less work, the mere call of a kernel is a burden.


class SplittingKernel(BailoutKernel):
    _takes_objects = True
    _owner: tuple[type, str] | None = None  # This class has it as a method, under this name.

    def __init__(
        self,
        function: FunctionType,
        options: Options,
        *,
        cache: bool = False,
        follower: Follower | None = None,
    ) -> None:
        """A helper, which the user has not decorated, shares the `follower` that has found it."""
        self._inherited = follower
        super().__init__(function, options, cache=cache)

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner = owner, name

    def _reset(self) -> None:
        super()._reset()
        for name in ("_info", "residual", "follower"):
            self.__dict__.pop(name, None)
        # The key is the classes of positional arguments for which the whole function was refused.
        self._backoffs: dict[tuple[type, ...], Backoff] = {}
        self.regions: list[JitRegion] = []  # Splitting fills this in the order of the lines.
        options, follower = replace(self.options, signatures=()), self._inherited
        self.scope = Scope(
            options, self._cache, bool(follower), follower.ledger if follower else Ledger()
        )
        self._may_compile: bool | None = None
        self._refusal = ""  # This says why the whole function was last left to the interpreter.
        self._residual: FunctionType | None = None
        self._was_called = self._is_settled = False
        self._has_met_arrays = bool(follower)  # A helper that is given up is not asked again.
        self._trials = _TRIALS if follower else 0
        self._misses = self._watched = 0
        self._otherwise: Callable[..., Any] = self._call_slowly
        self.__call__ = self._call_first

    def _call_first(self, /, *args: object, **keywords: object) -> Any:
        """Serve a call while no native code does. The first need not wait for that to be loaded."""
        __tracebackhide__ = True
        try:
            if not self._was_called:
                self._was_called = True
                result = self._call_slowly(*args, **keywords)
                return result.function(*args, **keywords) if type(result) is Redirect else result
            with COMPILER_LOCK:
                if self.__call__ == self._call_first:
                    self.__call__ = dispatcher(library(cache=self._cache), (), self._otherwise)
                    self._enable_vectorcall(library())
            return self.__call__(*args, **keywords)
        except BaseException as error:
            error.__traceback__ = without_own_frames(error.__traceback__)
            raise

    def decorator(self) -> Callable[[FunctionType], Picklable]:
        return functools.partial(on_this_host, SplittingKernel, self.options, self._cache)

    @functools.cached_property
    def _info(self) -> FunctionInfo:
        return FunctionInfo(self.py_func, source_of(self.py_func, None))

    @functools.cached_property
    def residual(self) -> Callable[..., Any]:
        """The function as the interpreter runs it, with its regions compiled."""
        return interpreted(self.split(), self.options)

    @functools.cached_property
    def follower(self) -> Follower | None:
        """What finds its helpers. NumPy's error model and devices have their own way with those."""
        from tilery.fallback.following import Follower

        if self._inherited or self.options.error_model == "numpy" or self.options.target.has_device:
            return self._inherited

        def split(helper: FunctionType) -> SplittingKernel:
            return SplittingKernel(helper, self.scope.options, cache=self._cache, follower=follower)

        follower = Follower(self.py_func, self.scope.ledger, split)
        return follower

    @property
    def runs_whole(self) -> bool:
        """Whether calls are still served by code for the whole function."""
        return self.has_code and not self._without_arrays

    def why_split(self) -> str:
        return self._refusal or "it has done too little work so far to repay compiling"

    def explain(self, /, *args: object, **keywords: object) -> Report:
        """Report as a kernel does. The parts of a split function are those compiled so far."""
        from tilery.fallback.explanation import has_section
        from tilery.tools.report.compilation import Compilation
        from tilery.tools.report.report import Report
        from tilery.tools.report.section import FunctionReport

        try:
            values = self._values(args, keywords)
            if self._without_arrays and np.ndarray not in map(type, values):
                raise Bailout(self._refusal)
            self._check_promising(values)
            return super().explain(*args, **keywords)
        except (Bailout, CompileError, OverflowError) as error:
            self._refusal = str(Bailout.of(error))

        def compilations(part: BailoutKernel) -> list[Compilation]:
            return [Compilation.of(part.py_func, x, part.options) for x in part.compiled_for[:1]]

        self.split()
        helpers = filter(has_section, self.follower.helpers.values() if self.follower else ())
        return Report(
            [
                FunctionReport.of(kernel.py_func, compilations(kernel))
                if kernel is not self and kernel.runs_whole
                else kernel._split_section(compilations)
                for kernel in (self, *(helper.kernel for helper in helpers))
            ]
        )

    def _split_section(
        self, compilations: Callable[[BailoutKernel], list[Compilation]]
    ) -> FunctionReport:
        from tilery.fallback.explanation import notes_on_calls, notes_on_regions
        from tilery.tools.report.notes import Note
        from tilery.tools.report.section import FunctionReport

        parts = [c for region in self.regions for k in region.kernels for c in compilations(k)]
        file = self._code.co_filename
        notes = [*notes_on_regions(self.regions, file), *notes_on_calls(self.scope, file)]
        text = f"this function is not compiled as a whole: {self.why_split()}"
        return FunctionReport.of(
            self.py_func, parts, [Note(None, "interpreted", text, None), *notes]
        )

    def _compile(self, values: tuple[object, ...], known: tuple[Entry, ...]) -> None:
        self._check_promising(values)
        self.forgone += costs.work_of_function(self.py_func).expected
        super()._compile(values, known)
        if not known and is_quicker_than_a_call(self._info, values):
            self._watch(_MISSES, self._step_aside)
        elif self._entries[0].has_shadows:
            self._watch(_TRIALS, self._call_next_weighed)

    def may_compile_whole(self) -> bool:
        """Return False if the function's text shows that it cannot."""
        if self._may_compile is None:
            try:
                self._refusal = obstacle_to_whole(self._info) or ""
            except Exception as error:  # Splitting will meet it again, and report it.
                self._refusal = str(Bailout.of(error))
            self._may_compile = not self._refusal
        return self._may_compile

    def _check_promising(self, values: tuple[object, ...]) -> None:
        """Raise Bailout unless the whole function is worth offering to the compiler."""
        if not self.may_compile_whole() or self._is_settled:
            raise Bailout(self._refusal)
        if self.options.target.has_device and list(foreign_in(values)):  # Copying costs more.
            return
        if reason := why_no_gain(self._info, values, is_followed=self.scope.is_followed):
            raise Bailout(reason)

    def _call_slowly(self, /, *args: object, **keywords: object) -> Any:
        if self._trials and (cost := self._doubtful_cost((*args, *keywords.values()))):
            self._trials -= 1
            return Redirect(functools.partial(self._call_probed, self.__call__, cost))
        classes = tuple(map(type, args))
        backoff = self._backoffs.get(classes)
        try:
            if backoff is None or backoff.is_due():
                try:
                    result = super()._call_slowly(*args, **keywords)
                except Bailout as bailout:
                    self._refusal = str(bailout)
                    self._note_refusal(classes, args)
                else:
                    self._backoffs.pop(classes, None)
                    return result
            self._note_miss()
            return Redirect(self.residual)
        except BaseException as error:
            error.__traceback__ = without_own_frames(error.__traceback__)
            raise

    def _takes_foreign(self, arrays: list[Any]) -> bool:
        """Only the user's own call asks for that. A helper's arrays keep their library's rules."""
        if not self._inherited:
            self.scope.foreign_classes.update(map(type, arrays))
            self.scope.meets_device_arrays |= isinstance(target_of(arrays), GpuTarget)
        return not self._inherited

    def _doubtful_cost(self, values: tuple[object, ...]) -> int:
        """Return what a call costs beyond the work that its text shows, if it copies objects."""
        reached = [x for x in costs.with_fields(values) if not costs.is_plain_data(x)]
        objects, numbers = costs.items_to_copy(values)
        cost = _MARGIN * (costs.ENTRY // 2 + costs.copying(objects + len(reached), numbers))
        excess = cost - costs.work_of_function(self.py_func).least if reached else 0
        self._trials *= excess > 0
        return max(excess, 0)

    def _note_refusal(self, classes: tuple[type, ...], args: tuple[object, ...]) -> None:
        if len(self._backoffs) > MAX_BACKOFFS:
            self._backoffs.clear()
        self._backoffs.setdefault(classes, Backoff()).refuse(args)

    def _note_miss(self) -> None:
        """Count a call that goes to the interpreter. Native code counts none that succeed."""
        self._misses += 1
        if self._misses % _MISSES == 0 and not self._watched:
            self._watch(_SAMPLE, functools.partial(self._settle_if_missed, self._misses))

    def _watch(self, calls: int, then: Callable[[], None]) -> None:
        """Count some calls in Python, and then do something."""
        self._watched = calls
        self.__call__ = functools.partial(self._call_watched, self.__call__, then)

    def _call_watched(
        self,
        call: Callable[..., Any],
        then: Callable[[], None],
        /,
        *args: object,
        **keywords: object,
    ) -> Any:
        __tracebackhide__ = True
        self._watched -= 1
        self._has_met_arrays |= np.ndarray in map(type, (*args, *keywords.values()))
        if self._watched <= 0:
            self._watched, self.__call__ = 0, call
            then()
        try:
            return call(*args, **keywords)
        except BaseException as error:
            error.__traceback__ = without_own_frames(error.__traceback__)
            raise

    def _settle_if_missed(self, before: int) -> None:
        """Send all calls straight to the residual function, if most of a sample have gone there."""
        if 4 * (self._misses - before) >= 3 * _SAMPLE:
            self._settle()

    def _call_next_weighed(self) -> None:
        self.__call__ = functools.partial(self._call_weighed, self.__call__)

    def _call_weighed(self, call: Callable[..., Any], /, *args: object, **keywords: object) -> Any:
        """If entering this call costs more than the text accounts for, probe the next one."""
        __tracebackhide__ = True
        self.__call__, before = call, self.tally()
        _, numbers = costs.items_to_copy((*args, *keywords.values()))
        try:
            return call(*args, **keywords)
        except BaseException as error:
            error.__traceback__ = without_own_frames(error.__traceback__)
            raise
        finally:
            cost = self.tally().cost_since(before, numbers) * _MARGIN
            if cost > costs.work_of_function(self.py_func).least and self.__call__ is call:
                self.__call__ = functools.partial(self._call_probed, call, cost)

    def _call_probed(
        self, call: Callable[..., Any], cost: int, /, *args: object, **keywords: object
    ) -> Any:
        """Let the interpreter make one call, and all later ones if that is quicker than copying."""
        __tracebackhide__ = True
        self.__call__, residual = call, self.residual
        helpers = self.follower.helpers.values() if self.follower else ()

        def gain() -> int:
            return sum(scope.gain for scope in {self.scope, *(x.kernel.scope for x in helpers)})

        probe, before = Probe(self._code.co_filename, cost), gain()
        try:
            with probe.counting():
                return residual(*args, **keywords)
        except BaseException as error:
            error.__traceback__ = without_own_frames(error.__traceback__)
            raise
        finally:
            if probe.work + gain() - before >= cost:
                self._trials = 0
            elif not self._trials:
                self._refusal = "its objects take longer to copy than it takes to run"
                self._settle()

    def _settle(self) -> None:
        """Leave calls to the interpreter, but for those with arrays if none has come yet."""
        self._without_arrays = self._quickest_residual()
        if self._has_met_arrays:
            self._is_settled, self._otherwise = True, self.residual
            self.__call__ = self._call_first
        elif self._is_tiny():
            self._leave_class()

    def _step_aside(self) -> None:
        """Leave calls on numbers to the function, unless an option changes what that computes."""
        function, options = self.py_func, self.options
        is_plain = options.error_model == "python" and interpreted(function, options) is function
        if is_plain and not (options.fastmath or options.debug):
            self._refusal = "on numbers, it is over before a kernel is entered"
            self._without_arrays = function
            self._leave_class()

    def _leave_class(self) -> None:
        """Put a plain method in this one's place, since CPython calls no other kind as quickly."""
        function = self.py_func
        if self._has_met_arrays or not self._owner or self._without_arrays is not function:
            return
        cls, name = self._owner
        if vars(cls).get(name) is self:
            vars(function).update(explain=self.explain, py_func=function)
            type.__setattr__(cls, name, function)

    def _quickest_residual(self) -> Callable[..., Any]:
        is_idle = self.split().__code__ is self.py_func.__code__
        return self.py_func if is_idle and self.residual is self._residual else self.residual

    def _is_tiny(self) -> bool:
        return costs.work_of_function(self.py_func).least < _TINY

    def _install(self, entries: tuple[Entry, ...]) -> None:
        super()._install(entries)
        self._watched = 0

    def _values(self, args: tuple[object, ...], keywords: dict[str, object]) -> tuple[object, ...]:
        __tracebackhide__ = True
        values = super()._values(args, keywords)
        if residual := self._residual:
            function = self.py_func
            residual.__defaults__ = function.__defaults__
            residual.__kwdefaults__ = function.__kwdefaults__
        return values

    def _after_undo(self) -> Callable[..., Any]:
        return self._note_undone

    def _note_undone(self, /, *args: object, **keywords: object) -> Any:
        self._refusal = "its calls keep meeting what compiled code cannot do, such as a big integer"
        try:
            self._note_miss()
            return self.residual(*args, **keywords)
        except BaseException as error:
            error.__traceback__ = without_own_frames(error.__traceback__)
            raise

    def _may_gain_whole(self) -> bool:
        """Return whether other arguments could make the whole function worth compiling."""
        if self._may_compile is False:
            return False
        nodes = list(all_nodes(self._info.node))
        callees = (self._info.global_value(x.func) for x in nodes if isinstance(x, ast.Call))
        return (
            bool(self.regions)
            or self._residual is not self.py_func
            or any(isinstance(node, COMPREHENSIONS) for node in nodes)
            or any(isinstance(callee, FunctionType | Decorated) for callee in callees)
        )

    def split(self) -> FunctionType:
        """Return the residual function, and warn of what stays in the interpreter."""
        # This late import keeps `import tilery` light.
        from tilery.fallback.residual import ResidualBuilder

        with COMPILER_LOCK:
            if self._residual:
                return self._residual
            function, reason = self.py_func, ""
            try:
                builder = ResidualBuilder(self._info, self.scope, self.follower)
                self._residual = builder.function()
                self.scope.rebuild = functools.partial(self._rebuild, builder.function)
                self.regions = sorted(
                    builder.regions.values(), key=lambda r: r.summary.first.lineno
                )
            except CompileError as error:
                self._residual, reason = function, f"{error.message}. {error.hint}"
            except (RecursionError, SyntaxError):
                self._residual, reason = function, "it is nested too deeply to be split"
            except Exception as error:
                self._residual, reason = function, str(Bailout.of(error))
            self._refusal = reason or self._refusal
            if self._inherited:
                return self._residual
            if not self._entries and (reason or not (self._may_gain_whole() or self._is_tiny())):
                self._is_settled, self._otherwise = True, interpreted(self._residual, self.options)
                self.__call__, self._without_arrays = self._call_first, self._otherwise
            for watch in WATCHERS:
                watch(self, None)
        if reason:
            line = function.__code__.co_firstlineno
            warn(function, line, f"'{function.__name__}' stays in the interpreter: {reason}")
        for region in self.regions:
            if not region.rest:
                region.warn()
        return self._residual

    def _rebuild(self, build: Callable[[], FunctionType]) -> None:
        """Take the offers that have been closed out of the calls that begin from now on."""
        with COMPILER_LOCK, suppress(RecursionError):
            if self._residual and self._residual is not self.py_func:
                self._residual.__code__ = build().__code__
            if self._without_arrays:
                self._without_arrays = self._quickest_residual()
