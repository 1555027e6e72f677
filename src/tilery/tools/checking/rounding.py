"""Makes Python round as compiled code may: each inexact operation errs by up to its allowance.

This changes the process for good, so it is for a child.
"""

from __future__ import annotations

import builtins
import cmath
import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from enum import Enum, auto
from random import Random
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from tilery.abi.decorated import Decorated
from tilery.options import Options
from tilery.tools.checking.allowances import Operation, Rule, rules_for
from tilery.tools.checking.arguments import Array
from tilery.tools.checking.instrumentation import HOOK, instrumented
from tilery.tools.checking.program import Reachable
from tilery.tools.checking.reach import is_library


class Pattern(Enum):
    """Says which errors share a sign. Errors grow most when they line up with the computation."""

    UPWARD = auto()
    OUTWARD = auto()  # All lead away from zero.
    BY_OPERATION = auto()
    BY_VALUE = auto()
    BY_ELEMENT = auto()


# Each entry gives two reruns, with opposite errors. Its numbers are the shares of the allowance to
# choose from. Small shares meet the roundings of later, exact operations that large ones may miss.
_FIRST = [
    (Pattern.UPWARD, (1.0,)),
    (Pattern.BY_ELEMENT, (-1.0, 1.0)),
    (Pattern.OUTWARD, (1.0,)),
    (Pattern.UPWARD, (0.25,)),
    (Pattern.UPWARD, (0.5,)),
]
_REPEATED = [
    (Pattern.BY_VALUE, (-1.0, 1.0)),
    (Pattern.BY_ELEMENT, (-0.25, 0.0, 0.25)),
    (Pattern.BY_OPERATION, (-1.0, 1.0)),
    (Pattern.BY_VALUE, (-0.25, 0.0, 0.25)),
    (Pattern.BY_ELEMENT, (-1.0, -0.75, -0.5, 0.5, 0.75, 1.0)),
    (Pattern.BY_ELEMENT, (-0.5, -0.25, 0.0, 0.25, 0.5)),
]
# For each type of number, these are the factor from a float64's ULP to its own, and its least ULP.
_PRECISIONS = {
    **dict.fromkeys([float, complex, np.float64, np.complex128], (1.0, 0.0)),
    **dict.fromkeys([np.float32, np.complex64], (2.0**29, 2.0**-149)),
}
_COMPLEX = (complex, np.complex64, np.complex128)
_ARRAYS = (np.ndarray, np.memmap)
_AT_MOST_ONE = {np.sin, np.cos, np.tanh, math.sin, math.cos, math.tanh, math.erf}
_OPERATORS = ("add", "sub", "mul", "truediv", "pow", "matmul")
_IN_PLACE = {getattr(operator, f"i{name}") for name in _OPERATORS}
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Rounding:
    """Is the hook of instrumented code. It gives an inexact operation a version that errs."""

    def __init__(self, program: Reachable, options: Options) -> None:
        self.operator = operator
        self.has_erred = False
        self._program = program
        self._is_fast = options.fastmath
        self._on_device = not options.target.rounds_exactly
        kernels = [value for value in program.values if isinstance(value, Decorated)]
        has_fastmath = any(kernel.options.fastmath for kernel in kernels)
        self._operators = _OPERATORS if has_fastmath else _OPERATORS[2:]
        self._originals: dict[FunctionType, CodeType] = {}
        self._versions: dict[tuple[object, bool, bool], Any] = {}
        self.start(0)
        vars(builtins)[HOOK] = self
        for value in program.values:
            if isinstance(value, FunctionType):
                self._instrument(value)

    def start(self, rerun: int) -> None:
        """Choose the errors for the rerun of this number."""
        pair = rerun // 2
        later = _REPEATED[(pair - len(_FIRST)) % len(_REPEATED)]
        self._pattern, shares = _FIRST[pair] if pair < len(_FIRST) else later
        self._shares = [-share if rerun % 2 else share for share in shares]
        self._random, self._generator = Random(pair), np.random.default_rng(pair)
        self._salt = self._random.getrandbits(63) | 1

    @property
    def share(self) -> float:
        """The largest part of an allowance that this rerun's errors use."""
        return max(map(abs, self._shares))

    def is_changed_by(self, options: Options) -> bool:
        """Return whether a helper with these options has freedoms that its caller lacks."""
        return options.fastmath > self._is_fast or options.target.has_device > self._on_device

    @contextmanager
    def under(self, options: Options) -> Iterator[None]:
        """Add the freedoms of a decorated helper while it runs."""
        before = self._is_fast, self._on_device
        self._is_fast |= options.fastmath
        self._on_device |= not options.target.rounds_exactly
        try:
            yield
        finally:
            self._is_fast, self._on_device = before

    @contextmanager
    def removed(self) -> Iterator[None]:
        """Give the functions their own code for a while, so that they can be compiled."""
        rewritten = {function: function.__code__ for function in self._originals}
        for function, code in self._originals.items():
            function.__code__ = code
        try:
            yield
        finally:
            for function, code in rewritten.items():
                function.__code__ = code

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
            key = callee, self._is_fast, self._on_device
            if (version := self._versions.get(key)) is None:
                version = self._version(callee)
                if version is not callee:  # A list's methods and closures come and go.
                    self._versions[key] = version
            return version
        return callee

    def _rules(self) -> Mapping[object, Rule]:
        return rules_for(fastmath=self._is_fast, on_device=self._on_device)

    def _version(self, callee: Any) -> Any:
        if rule := self._rules().get(callee):
            return self._erring(callee, rule)
        if callee is np.argsort:  # NumPy's order of equal keys is an accident.
            self.has_erred = True
            return lambda a, axis=-1, *args, **keywords: np.argsort(a, axis, stable=True)
        if isinstance(getattr(callee, "__self__", None), np.ufunc) and callee.__name__ == "at":
            return functools.partial(self._at, callee.__self__)
        is_new = isinstance(callee, FunctionType) and HOOK not in callee.__code__.co_names
        if is_new and callee not in self._originals and self._program.is_own(callee):
            self._instrument(callee)
        return callee

    def _instrument(self, function: FunctionType) -> None:
        if not is_library(function) and function.__module__ != "random":  # Draws are exact.
            self._originals[function] = function.__code__
            function.__code__ = instrumented(function, self._operators)

    def _method(self, method: Any) -> Any:
        """Treat a method of an array as the function of the same name."""
        array, function = method.__self__, vars(np).get(method.__name__)
        if type(array) not in (*_ARRAYS, *_PRECISIONS) or not callable(function):
            return method
        if (version := self(function)) is function:
            return method
        if function is np.sort:
            return lambda *args, **keywords: np.copyto(array, version(array, *args, **keywords))
        return functools.partial(version, array)

    def _at(self, ufunc: np.ufunc, array: Array, indices: Any, *operands: Any) -> None:
        before = array.copy()
        ufunc.at(array, indices, *operands)
        if array.dtype.kind in "fc" and (rule := self._rules().get(ufunc)):
            self._move(ufunc, rule, [before] * ufunc.nin, {}, array, array != before)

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
            if (kind := type(result)) in _PRECISIONS:
                number = complex(result) if kind in _COMPLEX else float(result)
                if (ulps := rule.shortcut(number, operands) if operands else None) == 0:
                    return result
                if ulps and number:
                    return self._moved_number(function, kind, number, ulps)
                self._move(function, rule, operands, keywords, box := np.array(result), True)
                return kind(box[()])
            if function is cmath.polar:
                return tuple(self._moved_number(function, float, part, 4) for part in result)
            is_view = (
                function is np.einsum and len(args) == 2 and np.may_share_memory(result, args[1])
            )
            if kind in _ARRAYS and result.dtype.type in _PRECISIONS and not is_view:
                where = keywords.get("where", True) if is_ufunc else True
                self._move(function, rule, operands, keywords, result, where)
            return result

        return erring

    def _moved_number(self, function: object, kind: type, number: complex, ulps: float) -> Any:
        factor, least = _PRECISIONS[kind]
        size = math.hypot(number.real, number.imag)
        if not size < (3.4e38 if least else math.inf):
            return kind(number)
        self.has_erred = True
        allowance = ulps * max(math.ulp(size) * factor, least)
        real = number.real + allowance * self._share(function, number.real)
        if isinstance(number, complex):
            return kind(complex(real, number.imag + allowance * self._share(kind, number.imag)))
        return kind(max(-1.0, min(real, 1.0)) if function in _AT_MOST_ONE else real)

    def _share(self, function: object, value: float) -> float:
        shares = self._shares
        match self._pattern:
            case Pattern.UPWARD:
                return shares[0]
            case Pattern.OUTWARD:
                return shares[0] * math.copysign(1, value)
            case Pattern.BY_OPERATION:
                key = int.from_bytes(getattr(function, "__name__", "").encode())
                return shares[(key * self._salt >> 50) % len(shares)]
            case Pattern.BY_VALUE:
                return shares[(hash(value) * self._salt >> 50) % len(shares)]
        return self._random.choice(shares)

    def _shares_of(self, function: object, values: Array) -> Any:
        match self._pattern:
            case Pattern.OUTWARD:
                return self._shares[0] * np.copysign(1, values)
            case Pattern.BY_VALUE:
                bits = values.astype(np.float64).view(np.uint64) * np.uint64(self._salt)
                mixed = (bits ^ bits >> np.uint64(32)) * _MIXER
                return np.take(self._shares, (mixed >> np.uint64(50)).astype(int), mode="wrap")
            case Pattern.BY_ELEMENT:
                return self._generator.choice(self._shares, values.shape)
        return self._share(function, 0)

    @np.errstate(all="ignore")
    def _move(
        self,
        function: Any,
        rule: Rule,
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        result: Array,
        where: Any,
    ) -> None:
        """Move the elements of `result` in place."""
        if not result.size or not result.flags.writeable:
            return
        args = [None if x is result else x for x in args]
        ignored = ("out", "where", "casting") if isinstance(function, np.ufunc) else ("out",)
        keywords = {name: value for name, value in keywords.items() if name not in ignored}
        operation = Operation(function, args, keywords, result, self._generator)
        allowance = 4 * operation.ulp
        with suppress(Exception):  # A rule knows only the arguments that compile.
            allowance = np.broadcast_to(rule.allowance(operation), result.shape)
        if not rule.keeps_sign:  # An error of a few subnormals stands for the sign of a zero.
            is_zero = (result == 0) & (allowance > 0) & (allowance <= 4 * operation.ulp_of(0))
            allowance = np.where(is_zero, -0.0, allowance)
        is_free = (np.signbit(allowance) | (allowance > 0)) & np.isfinite(result) & where
        if not is_free.any():
            return
        self.has_erred = True
        is_complex = result.dtype.kind == "c"
        for key, part in [(function, result.real), (complex, result.imag)][: 1 + is_complex]:
            shares = self._shares_of(key, part)
            moved = np.where(allowance > 0, part + allowance * shares, part)
            if not is_complex and rule.keeps_sign:
                moved = np.where(np.signbit(moved) == np.signbit(part), moved, part)
            elif not rule.keeps_sign:
                moved = np.where(moved == 0, np.copysign(0, shares), moved)
            if function in _AT_MOST_ONE and not is_complex:
                moved = np.clip(moved, -1, 1)
            np.copyto(part, moved, "unsafe", is_free)
