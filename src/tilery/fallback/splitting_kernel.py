"""The object that `jit` makes: a kernel where the function compiles whole, or else its parts."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from tilery.abi.decorated import Decorated
from tilery.api.interpreted import interpreted
from tilery.api.kernel import WATCHERS, on_this_host
from tilery.api.pickling import Picklable
from tilery.api.specialise import COMPILER_LOCK, library
from tilery.errors import CompileError
from tilery.fallback.backoff import Backoff
from tilery.fallback.bailout import Bailout, warn
from tilery.fallback.bailout_kernel import BailoutKernel
from tilery.fallback.function_info import FunctionInfo
from tilery.fallback.own_frames import without_own_frames
from tilery.fallback.screening import may_compile_whole
from tilery.runtime.entries import Entry, Redirect, dispatcher
from tilery.syntax.names import COMPREHENSIONS, LOOPS, all_nodes
from tilery.syntax.source import source_of

if TYPE_CHECKING:
    from tilery.fallback.region import JitRegion
    from tilery.tools.report.compilation import Compilation
    from tilery.tools.report.report import Report
    from tilery.tools.report.section import FunctionReport


MAX_BACKOFFS = 64  # So many combinations of classes are remembered.


class SplittingKernel(BailoutKernel):
    def _reset(self) -> None:
        super()._reset()
        vars(self).pop("_info", None)
        vars(self).pop("residual", None)
        # The key is the classes of positional arguments for which the whole function was refused.
        self._backoffs: dict[tuple[type, ...], Backoff] = {}
        self.regions: list[JitRegion] = []  # Splitting fills this in the order of the lines.
        self._may_compile: bool | None = None
        self._residual: FunctionType | None = None
        self._was_called = False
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
        return interpreted(self._split(), self.options)

    def explain(self, /, *args: object, **keywords: object) -> Report:
        """Report as a kernel does. The parts of a split function are those compiled so far."""
        from tilery.tools.report.compilation import Compilation
        from tilery.tools.report.report import Report

        if self._is_promising(self._values(args, keywords)):
            with suppress(CompileError, OverflowError):
                return super().explain(*args, **keywords)

        def compilations(part: BailoutKernel) -> list[Compilation]:
            return [Compilation.of(part.py_func, part.compiled_for[0], part.options)]

        self._split()
        return Report([self._split_section(compilations)])

    def _split_section(
        self, compilations: Callable[[BailoutKernel], list[Compilation]]
    ) -> FunctionReport:
        from tilery.fallback.explanation import notes_on_regions
        from tilery.tools.report.notes import Note
        from tilery.tools.report.section import FunctionReport

        parts = [c for region in self.regions for k in region.kernels for c in compilations(k)]
        notes = list(notes_on_regions(self.regions, self._code.co_filename))
        whole = Note(None, "interpreted", "this function does not compile as a whole", None)
        return FunctionReport.of(self.py_func, parts, [whole, *notes])

    def _compile(self, values: tuple[object, ...], known: tuple[Entry, ...]) -> None:
        if not self._is_promising(values):
            raise Bailout
        super()._compile(values, known)

    def _is_promising(self, values: tuple[object, ...]) -> bool:
        """Return whether the whole function is worth offering to the compiler."""
        if self._may_compile is None:
            try:
                self._may_compile = may_compile_whole(self._info)
            except Exception:  # Splitting will meet it again, and report it.
                self._may_compile = False
        return self._may_compile and self._has_work(values)

    def _has_work(self, values: tuple[object, ...]) -> bool:
        """Return whether compiling may pay. Without loops or arrays, a new constant never does."""
        return (
            not any(isinstance(value, str) or callable(value) for value in values)
            or any(isinstance(value, np.ndarray) for value in values)
            or any(isinstance(node, LOOPS + COMPREHENSIONS) for node in all_nodes(self._info.node))
        )

    def _call_slowly(self, /, *args: object, **keywords: object) -> Any:
        classes = tuple(map(type, args))
        backoff = self._backoffs.get(classes)
        try:
            if backoff is None or backoff.is_due():
                try:
                    result = super()._call_slowly(*args, **keywords)
                except Bailout:
                    self._note_refusal(classes)
                else:
                    self._backoffs.pop(classes, None)
                    return result
            return Redirect(self.residual)
        except BaseException as error:
            error.__traceback__ = without_own_frames(error.__traceback__)
            raise

    def _note_refusal(self, classes: tuple[type, ...]) -> None:
        if len(self._backoffs) > MAX_BACKOFFS:
            self._backoffs.clear()
        self._backoffs.setdefault(classes, Backoff()).fail()

    def _values(self, args: tuple[object, ...], keywords: dict[str, object]) -> tuple[object, ...]:
        __tracebackhide__ = True
        values = super()._values(args, keywords)
        if residual := self._residual:
            function = self.py_func
            residual.__defaults__ = function.__defaults__
            residual.__kwdefaults__ = function.__kwdefaults__
        return values

    def _after_undo(self) -> Callable[..., Any]:
        return self.residual if self._residual else self._split_and_call

    def _split_and_call(self, /, *args: object, **keywords: object) -> Any:
        try:
            residual = self.residual
            with COMPILER_LOCK:  # Native code is to call it without this detour.
                self._install(self._entries)
            return residual(*args, **keywords)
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

    def _split(self) -> FunctionType:
        """Return the residual function, and warn of what stays in the interpreter."""
        # This late import keeps `import tilery` light.
        from tilery.fallback.residual import ResidualBuilder

        with COMPILER_LOCK:
            if self._residual:
                return self._residual
            function, reason = self.py_func, ""
            try:
                builder = ResidualBuilder(self._info, self.options, self._cache)
                self._residual = builder.function()
                self.regions = sorted(
                    builder.regions.values(), key=lambda r: r.summary.first.lineno
                )
            except CompileError as error:
                self._residual, reason = function, f"{error.message}. {error.hint}"
            except (RecursionError, SyntaxError):
                self._residual, reason = function, "it is nested too deeply to be split"
            except Exception as error:
                self._residual, reason = function, str(Bailout.of(error))
            if not self._entries and (reason or not self._may_gain_whole()):
                self._otherwise = interpreted(self._residual, self.options)
                self.__call__ = self._call_first
            for watch in WATCHERS:
                watch(self, None)
        if reason:
            line = function.__code__.co_firstlineno
            warn(function, line, f"'{function.__name__}' stays in the interpreter: {reason}")
        for region in self.regions:
            region.warn()
        return self._residual
