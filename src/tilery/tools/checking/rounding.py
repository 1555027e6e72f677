"""Makes Python round as compiled code may: each inexact operation errs by up to its allowance.

This changes the process for good, so it is for a child.
"""

from __future__ import annotations

import builtins
import cmath
import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from tilery.options import Options
from tilery.tools.checking.allowances import COMPLEX, Rule
from tilery.tools.checking.arguments import Array
from tilery.tools.checking.instrumentation import HOOK, instrumented
from tilery.tools.checking.noise import PRECISIONS, Noise
from tilery.tools.checking.operations import rules_for
from tilery.tools.checking.partitions import partitioned
from tilery.tools.checking.program import Reachable
from tilery.tools.checking.reach import is_library

_ARRAYS = (np.ndarray, np.memmap)
_OPERATORS = ("add", "sub", "mul", "truediv", "pow", "matmul")
_IN_PLACE = {getattr(operator, f"i{name}") for name in _OPERATORS}


class Rounding:
    """Is the hook of instrumented code. It gives an inexact operation a version that errs."""

    def __init__(self, program: Reachable, options: Options, *, has_fastmath: bool) -> None:
        self.operator = operator
        self.noise = Noise(0)
        self._program = program
        self._is_fast = options.fastmath
        self._on_device = options.target.has_device
        self._rounds_loosely = not options.target.rounds_exactly
        self._operators = _OPERATORS if has_fastmath else _OPERATORS[2:]
        self._originals: dict[FunctionType, CodeType] = {}
        self._rewritten: dict[CodeType, CodeType] = {}
        self._versions: dict[tuple[object, bool, bool, bool], Any] = {}
        vars(builtins)[HOOK] = self
        for value in program.values:
            if isinstance(value, FunctionType):
                self._instrument(value)

    def is_changed_by(self, options: Options) -> bool:
        """Return whether a helper with these options has freedoms that its caller lacks."""
        target = options.target
        return (
            options.fastmath > self._is_fast
            or target.has_device > self._on_device
            or not (target.rounds_exactly or self._rounds_loosely)
        )

    @contextmanager
    def under(self, options: Options) -> Iterator[None]:
        """Add the freedoms of a decorated helper while it runs."""
        before = self._is_fast, self._on_device, self._rounds_loosely
        self._is_fast |= options.fastmath
        self._on_device |= options.target.has_device
        self._rounds_loosely |= not options.target.rounds_exactly
        try:
            yield
        finally:
            self._is_fast, self._on_device, self._rounds_loosely = before

    @contextmanager
    def removed(self) -> Iterator[None]:
        """Give the functions their own code for a while, so that they can be compiled."""
        for function, code in self._originals.items():
            function.__code__ = code
        try:
            yield
        finally:
            for function, code in self._originals.items():
                function.__code__ = self._rewritten[code]

    def __call__(self, callee: Any) -> Any:
        """Return what to call in place of `callee`."""
        kind = type(callee)
        if kind is BuiltinMethodType and isinstance(callee.__self__, np.ndarray | np.generic):
            return self._method(callee)
        if kind is MethodType:
            self(callee.__func__)
        elif kind is functools.partial:
            return functools.partial(self(callee.func), *callee.args, **callee.keywords)
        elif callee is map or callee is functools.reduce:
            return lambda function, *args, **keywords: callee(self(function), *args, **keywords)
        elif kind in (BuiltinMethodType, FunctionType, np.ufunc, type(np.sum)):
            key = callee, self._is_fast, self._on_device, self._rounds_loosely
            if (version := self._versions.get(key)) is None:
                version = self._version(callee)
                if version is not callee:  # A list's methods and closures come and go.
                    self._versions[key] = version
            return version
        return callee

    def _rules(self) -> Mapping[object, Rule]:
        return rules_for(
            fastmath=self._is_fast, on_device=self._on_device, rounds_loosely=self._rounds_loosely
        )

    def _version(self, callee: Any) -> Any:
        if rule := self._rules().get(callee):
            return self._erring(callee, rule)
        if callee is np.argsort:  # NumPy's order of equal keys is an accident.
            self.noise.has_erred = True
            return lambda a, axis=-1, *args, **keywords: np.argsort(a, axis, stable=True)
        if callee is np.partition or callee is np.argpartition:  # So is the order around `kth`.
            self.noise.has_erred = True
            return functools.partial(partitioned, callee, self._on_device)
        if isinstance(getattr(callee, "__self__", None), np.ufunc) and callee.__name__ == "at":
            return functools.partial(self._at, callee.__self__)
        is_new = isinstance(callee, FunctionType) and HOOK not in callee.__code__.co_names
        if is_new and callee not in self._originals and self._program.is_own(callee):
            self._instrument(callee)
        return callee

    def _instrument(self, function: FunctionType) -> None:
        if not is_library(function) and function.__module__ != "random":  # Draws are exact.
            code = self._originals[function] = function.__code__
            if code not in self._rewritten:  # A loop may make many closures of one code.
                self._rewritten[code] = instrumented(function, self._operators)
            function.__code__ = self._rewritten[code]

    def _method(self, method: Any) -> Any:
        """Treat a method of an array as the function of the same name."""
        array, function = method.__self__, vars(np).get(method.__name__)
        if type(array) not in (*_ARRAYS, *PRECISIONS) or not callable(function):
            return method
        if (version := self(function)) is function:
            return method
        if function is np.sort or function is np.partition:
            return lambda *args, **keywords: np.copyto(array, version(array, *args, **keywords))
        return functools.partial(version, array)

    def _at(self, ufunc: np.ufunc, array: Array, indices: Any, *operands: Any) -> None:
        before = array.copy()
        ufunc.at(array, indices, *operands)
        if array.dtype.kind in "fc" and (rule := self._rules().get(ufunc)):
            self.noise.move(ufunc, rule, [before] * ufunc.nin, {}, array, array != before)

    def _erring(self, function: Any, rule: Rule) -> Callable[..., Any]:
        is_ufunc = isinstance(function, np.ufunc)
        count = function.nin if is_ufunc else 2
        is_in_place = function in _IN_PLACE
        takes_iterator = function in (sum, math.prod)

        def erring(*args: Any, **keywords: Any) -> Any:
            operands = args = (list(args[0]), *args[1:]) if takes_iterator else args
            if is_in_place or (is_ufunc and (keywords or len(args) > count)):
                operands = tuple(x.copy("K") if type(x) in _ARRAYS else x for x in args[:count])
            result = function(*args, **keywords)
            if (kind := type(result)) in PRECISIONS:
                number = complex(result) if kind in COMPLEX else float(result)
                if (ulps := rule.shortcut(number, operands) if operands else None) == 0:
                    return result
                if ulps and number:
                    return self.noise.moved_number(function, kind, number, ulps)
                self.noise.move(function, rule, operands, keywords, box := np.array(result), True)
                return kind(box[()])
            if function is cmath.polar:
                return self(abs)(complex(args[0])), self(cmath.phase)(args[0])
            array = _new_array(function, args, result)
            if type(array) in _ARRAYS and array.dtype.type in PRECISIONS:
                where = keywords.get("where", True) if is_ufunc else True
                self.noise.move(function, rule, operands, keywords, array, where)
            return result

        return erring


def _new_array(function: object, args: tuple[Any, ...], result: Any) -> Any:
    """Return the part of a result that the function has computed, or None for a mere view."""
    if function is np.einsum and len(args) == 2 and np.may_share_memory(result, args[1]):
        return None
    return result[0] if function is np.histogram else result
