"""Implements `tilery.check`, which compares one call of a kernel with its function."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from types import MethodType
from typing import Any

from tilery.abi.binding import binder
from tilery.api.kernel import Kernel
from tilery.errors import CompileError
from tilery.tools.checking.findings import Finding, Kind
from tilery.tools.checking.outcome import KernelCall
from tilery.tools.checking.trial import SECONDS, trial


class MismatchError(AssertionError):
    """Compiled code does not do what Python does."""

    __module__ = "tilery"


def check(kernel: object, /, *args: Any, time_limit: float = SECONDS, **keywords: Any) -> Finding:
    """Call a kernel compiled and as plain Python, on copies, and compare all that they do.

    Raises `MismatchError` with the first difference. The result is true if they agree. It is false,
    with a warning, if there is no telling: say, if Python needs more than `time_limit` seconds.
    """
    __tracebackhide__ = True
    call = call_of(kernel, args, keywords, time_limit)
    finding = trial(lambda: call, time_limit)
    message = f"{title_of(call.kernel)} {finding}"
    if finding.is_fault:
        raise MismatchError(f"{message}\ntilery.reduce, given the same call, writes a bug report.")
    if finding.kind is Kind.REFUSED:
        raise CompileError(finding.detail)
    if not finding:
        warnings.warn(message, stacklevel=2)
    return finding


def title_of(kernel: Kernel) -> str:
    """Return the file and the line where a kernel is defined, and its name."""
    function = kernel.py_func
    code = function.__code__
    return f"{code.co_filename}:{code.co_firstlineno}: {function.__qualname__}"


def call_of(
    kernel: object, args: tuple[Any, ...], keywords: Mapping[str, Any], time_limit: float
) -> KernelCall:
    """Return the call to check. Raise TypeError or ValueError if the caller made a mistake."""
    if isinstance(kernel, MethodType):
        args, kernel = (kernel.__self__, *args), kernel.__func__
    if not isinstance(kernel, Kernel):
        raise TypeError(f"expected a function decorated with tilery.njit or jit, not {kernel!r}")
    if not 0 < time_limit <= 1e6:
        raise ValueError(f"time_limit must be above 0 and at most 1e6 seconds, not {time_limit}")
    binder(kernel.py_func)(*args, **keywords)
    return KernelCall(kernel, args, keywords).on_host()
