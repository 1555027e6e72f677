"""One call, made in Python and in compiled code, in a child process."""

from __future__ import annotations

import copy
import io
import random
import signal
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any

import numpy as np

from tilery.binding import binder, parameter_names
from tilery.checking.child import TIMED_OUT, last_word, limit_time
from tilery.checking.comparison import EXACT, Tolerance, difference, public_type
from tilery.checking.copies import Array, arrays_in, copy_arguments, is_writeable, on_host
from tilery.checking.findings import WRONG_VALUE, Finding, Kind
from tilery.checking.leeway import tolerance_for
from tilery.checking.reach import reachable
from tilery.device.api import DeviceLostError
from tilery.errors import CompileError, DeviceError, InternalError, UnsupportedValueError
from tilery.kernel import Kernel

SECONDS = 10.0  # of CPU time for the interpreter
_COMPILE_SECONDS = 30.0
_BUT_FOR_ZEROS = "but for the signs of zeros that a minimum, a maximum or a sort chose"
_MAY_BE_ROUNDING = (
    "\nSome of its operations may differ in the last digits. "
    "If it branches on those, or magnifies them, this is no fault."
)
_PACKAGE = __file__.removesuffix("checking/trial.py")


@dataclass(frozen=True)
class Call:
    kernel: Kernel
    args: tuple[Any, ...]
    keywords: Mapping[str, Any] = field(default_factory=dict)
    must_return: bool = False  # if Python raises, spare the time to compile

    def on_host(self) -> Call:
        """A child process cannot reach its parent's arrays on a device."""
        args, values = on_host((self.args, tuple(self.keywords.values())))
        return replace(self, args=args, keywords=dict(zip(self.keywords, values, strict=True)))


@dataclass
class _Outcome:
    error: Exception | None
    values: dict[str, object]  # all that the call gave or could change, by name


def trial(prepare: Callable[[], Call], seconds: float = SECONDS) -> Finding:
    """`prepare` runs in the child too. Nothing that either does reaches this process."""
    finding, status = last_word(lambda: _findings(prepare, seconds))
    if finding is not None and (status == 0 or status in TIMED_OUT):
        return finding
    ending = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
    is_compiled = finding is not None and finding.kind is Kind.HANG
    return Finding(Kind.CRASH if is_compiled else Kind.UNDECIDED, f"the process ended: {ending}")


def _findings(prepare: Callable[[], Call], seconds: float) -> Iterator[Finding]:
    """Ahead of each stage comes what it means if that stage never ends."""
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    try:
        yield Finding(Kind.TOO_LARGE, f"Python needs more than {seconds:g} s")
        limit_time(seconds + _COMPILE_SECONDS)
        call = prepare()
        values = reachable(call.kernel, call.args, *call.keywords.values())
        limit_time(seconds)
        with _interpreted(values):
            expected = _run(call, values)
        if isinstance(expected.error, MemoryError | RecursionError):
            yield Finding(Kind.TOO_LARGE, f"Python raises {expected.error!r}")
            return
        if expected.error and call.must_return:
            raise expected.error
        yield Finding(Kind.HANG, f"no result after {seconds + _COMPILE_SECONDS:g} s")
        limit_time(seconds + _COMPILE_SECONDS)
        yield _compare(call, values, _run(call, values), expected)
    except Exception as error:
        yield Finding(Kind.UNDECIDED, repr(error))


@contextmanager
def _interpreted(values: list[object]) -> Iterator[None]:
    """Decorated helpers run as plain Python too."""
    with ExitStack() as undo:
        for kernel in values:
            if isinstance(kernel, Kernel):
                undo.callback(setattr, kernel, "__call__", kernel.__call__)
                kernel.__call__ = kernel.py_func
        yield


def _run(call: Call, values: list[object]) -> _Outcome:
    """Leaves globals and random generators as they were."""
    given = (call.args, tuple(call.keywords.values()))
    args, keyword_values = copy_arguments(given, _copy_container)
    keywords = dict(zip(call.keywords, keyword_values, strict=True))
    function = call.kernel.py_func
    names = parameter_names(function.__code__)
    bound = dict(zip(names, binder(function)(*args, **keywords), strict=True))
    outcome = _Outcome(None, {})
    shared = [a for a in arrays_in(tuple(reachable(call.kernel))) if is_writeable(a)]
    with _restored(shared, values), redirect_stdout(io.StringIO()):
        try:
            outcome.values["the result"] = call.kernel(*args, **keywords)
        except Exception as error:
            outcome.error = error
        outcome.values |= bound
        outcome.values["global arrays"] = [array.copy() for array in shared]
    return outcome


def _copy_container(value: object) -> object:
    """`jit` takes any object. One that cannot be copied, such as a file, is shared."""
    if not callable(value) and not isinstance(value, np.random.Generator):
        with suppress(TypeError, copy.Error):
            return copy.deepcopy(value)
    return value


@contextmanager
def _restored(arrays: list[Array], values: list[object]) -> Iterator[None]:
    with ExitStack() as undo:
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(random.setstate, random.getstate())
        for array in arrays:
            undo.callback(np.copyto, array, array.copy())
        for value in values:
            if isinstance(value, np.random.Generator):
                undo.callback(setattr, value.bit_generator, "state", value.bit_generator.state)
            elif isinstance(value, FunctionType):
                undo.callback(value.__globals__.update, dict(value.__globals__))
            elif isinstance(value, list):
                undo.callback(value.__setitem__, slice(None), value.copy())
            elif isinstance(value, dict | set):
                undo.callback(value.update, value.copy())
                undo.callback(value.clear)
        yield


def _compare(call: Call, values: list[object], actual: _Outcome, expected: _Outcome) -> Finding:
    has_numpy_errors = call.kernel.options.error_model == "numpy"
    if has_numpy_errors and isinstance(expected.error, ArithmeticError | ValueError):
        return Finding(Kind.UNDECIDED, f'error_model="numpy" spares it {expected.error!r}')
    if actual.error or expected.error:
        return _compare_errors(actual.error, expected.error)
    tolerance = tolerance_for(values, call.kernel.options)
    if not _first_difference(actual, expected, EXACT):
        return Finding(Kind.SAME, "bit for bit")
    if not (found := _first_difference(actual, expected, tolerance)):
        return Finding(Kind.SAME, "within rounding" if tolerance.rounding else _BUT_FOR_ZEROS)
    return Finding(Kind.DIFFERENT, found + _MAY_BE_ROUNDING * tolerance.rounding, WRONG_VALUE)


def _first_difference(actual: _Outcome, expected: _Outcome, tolerance: Tolerance) -> str | None:
    found = (difference(actual.values[k], v, tolerance, k) for k, v in expected.values.items())
    return next(filter(None, found), None)


def _compare_errors(actual: Exception | None, expected: Exception | None) -> Finding:
    """What was written before an exception is not compared: loops may have been reordered."""
    if isinstance(actual, CompileError):
        return Finding(Kind.REFUSED, str(actual), actual.message)
    if isinstance(actual, DeviceError):
        is_lost = isinstance(actual, DeviceLostError)
        return Finding(Kind.CRASH if is_lost else Kind.UNDECIDED, str(actual))
    got, want = (public_type(e).__name__ if e else "nothing" for e in (actual, expected))
    if got == want:
        return Finding(Kind.SAME, f"both raise {got}")
    if isinstance(actual, UnsupportedValueError) or (
        isinstance(actual, OverflowError) and "has 64 bits" in str(actual)
    ):
        return Finding(Kind.UNDECIDED, f"compiled code has a documented limit: {actual}")
    if actual and (place := _place_in_compiler(actual)):
        return Finding(Kind.BROKEN, f"{actual!r} in {place}", f"{got} in {place}")
    said = f"{got} ({actual})" if actual else got
    return Finding(Kind.DIFFERENT, f"it raises {said} where Python raises {want}", f"{got} {want}")


def _place_in_compiler(error: Exception) -> str | None:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename.startswith(_PACKAGE)]
    if isinstance(error, InternalError) or any(frame.name == "specialise" for frame in own):
        return f"{own[-1].filename.removeprefix(_PACKAGE)}:{own[-1].name}"
    return None
