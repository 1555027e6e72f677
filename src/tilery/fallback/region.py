"""A region at run time: it takes the function's variables, runs a kernel, and hands them back."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from tilery.errors import UnsupportedValueError
from tilery.fallback.cautious import CautiousKernel
from tilery.fallback.extract import Extract, extract
from tilery.fallback.outline import Outline
from tilery.fallback.places import MISSING, Place, check_unaliased, follow, store
from tilery.fallback.refusal import Refusal, warn_about_loop
from tilery.fallback.repeatable import is_repeatable
from tilery.fallback.tracebacks import merged
from tilery.journal import last_noted, new_journal, note
from tilery.options import Options

MIN_ELEMENTS = 256  # of an operand, for array statements to gain from being compiled
# A region that has declined this many times in a row is then offered only once in a while.
PATIENCE = 50
PAUSE = 200e-6  # seconds

_QUIET = {"ignore", "warn"}  # settings of `np.errstate` under which NumPy only computes


@dataclass(frozen=True)
class _Variant:
    """The region as a kernel, for one way in which its paths lead to places."""

    extract: Extract
    kernel: CautiousKernel
    sources: tuple[int, ...]  # of the parameters, among the inputs and then the places
    stored: tuple[int, ...]  # the paths of the places that are outputs
    operands: tuple[tuple[int, int], ...]  # a source, and the axes that subscripts take away


class Region:
    # For the rewritten function, in which any global or builtin may be shadowed.
    MISSING = MISSING
    Unbound = NameError
    clock = perf_counter

    def __init__(self, outline: Outline, options: Options, cache: bool) -> None:
        self.outline = outline
        self.reason = outline.obstacle  # why it last stayed in the interpreter
        self.resumes = 0.0
        self._options, self._cache = options, cache
        self._declined = 0
        self._has_warned = False
        self._variants: dict[Hashable, _Variant | str] = {}
        self._paths = list(outline.paths)
        self._ways = [
            (path, outline.inputs.index(path.root), writes)
            for path, writes in outline.paths.items()
        ]

    @property
    def kernels(self) -> list[CautiousKernel]:
        """Those that have been compiled."""
        kernels = (v.kernel for v in self._variants.values() if isinstance(v, _Variant))
        return [kernel for kernel in kernels if kernel.compiled_for]

    def enter(self, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """The number of an exit or else an exception, then the outputs; or None, to decline."""
        try:
            if outcome := self._run(inputs):
                self._declined = 0
                return outcome
        except Refusal as refusal:
            self.reason = str(refusal)
        self._declined += 1
        if self._declined >= PATIENCE:
            self.resumes = perf_counter() + PAUSE
        self.warn()
        return None

    def warn(self) -> None:
        outline = self.outline
        if self.reason and outline.is_loop and not self._has_warned:
            self._has_warned = True
            warn_about_loop(outline.scope.function, outline.first.lineno, self.reason)

    @staticmethod
    def retrace() -> None:
        error = sys.exception()
        assert error and error.__traceback__
        error.__traceback__ = merged(error.__traceback__)

    def _run(self, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        places = [follow(path, inputs[root], writes) for path, root, writes in self._ways]
        values = [*inputs, *[place.value for place in places]]
        variant = self._variant(places, values)
        if not self.outline.is_loop and not _has_large_operand(variant, values):
            return None
        for position in variant.stored:
            check_unaliased(self._paths, places, position)
        if not _QUIET.issuperset(np.geterr().values()):
            raise Refusal("np.errstate asks to act on floating-point errors")

        parts = variant.extract
        arguments = [values[source] for source in variant.sources]
        extras: tuple[Any, ...] = ()
        if parts.journalled:
            extras = (note, new_journal(len(parts.journalled)))
        try:
            outcome = variant.kernel.__call__(*arguments, MISSING, *extras)
        except Refusal:
            raise
        except BaseException as error:
            self._refuse_if_python_goes_on(error, parts, arguments)
            noted = {
                name: last_noted(extras[-1], index, MISSING)
                for index, name in enumerate(parts.journalled)
            }
            outcome = (error, *(noted.get(name, MISSING) for name in parts.outputs))
        for index, position in enumerate(variant.stored, 1 + len(self.outline.outputs)):
            if outcome[index] is not MISSING:
                store(self._paths[position], places[position], outcome[index])
        try:
            return outcome  # type: ignore[no-any-return]
        finally:
            del outcome  # an exception's traceback holds this frame

    def _refuse_if_python_goes_on(
        self, error: BaseException, parts: Extract, arguments: list[Any]
    ) -> None:
        if isinstance(error, OverflowError | UnsupportedValueError):
            named = dict(zip(parts.parameters, arguments, strict=True))
            if is_repeatable(self.outline.scope, parts.body, named):
                raise Refusal(f"compiled code stopped with {error!r}") from None

    def _variant(self, places: list[Place], values: list[Any]) -> _Variant:
        key = (
            *[len(place.holders) for place in places],
            *[value is MISSING or (type(value) is np.ndarray and "array") for value in values],
        )
        if key not in self._variants:
            try:
                self._variants[key] = self._make_variant(places, values)
            except Exception as error:
                self._variants[key] = str(Refusal.of(error))
        variant = self._variants[key]
        if isinstance(variant, str):
            raise Refusal(variant)
        return variant

    def _make_variant(self, places: list[Place], values: list[Any]) -> _Variant:
        outline, paths = self.outline, self._paths
        depths = {path: len(place.holders) for path, place in zip(paths, places, strict=True)}
        names = [*outline.inputs, *(str(path.prefix(depth)) for path, depth in depths.items())]
        named = dict(zip(names, values, strict=True))
        unbound = frozenset(name for name in names if named[name] is MISSING)
        arrays = frozenset(name for name in names if type(named[name]) is np.ndarray)
        parts = extract(outline, depths, unbound, arrays)

        written = {str(path): position for position, path in enumerate(paths)}
        stored = tuple(written[name] for name in parts.outputs[len(outline.outputs) :])
        kernel = CautiousKernel(parts.function, self._options, cache=self._cache)
        kernel.withheld = outline.shared.union(paths[at].steps[-1].key for at in stored)
        operands = ((name, dropped) for name, dropped in outline.operands if name in named)
        return _Variant(
            parts,
            kernel,
            tuple(map(names.index, parts.parameters)),
            stored,
            tuple((names.index(name), dropped) for name, dropped in operands),
        )


def _has_large_operand(variant: _Variant, values: list[Any]) -> bool:
    for source, dropped in variant.operands:
        value = values[source]
        if isinstance(value, np.ndarray) and value.ndim > dropped and value.size >= MIN_ELEMENTS:
            return True
    return False
