"""Checks each call that a program makes of any kernel, just ahead of the call itself."""

from __future__ import annotations

import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

from tilery.api.kernel import Kernel
from tilery.fallback.splitting_kernel import SplittingKernel
from tilery.tools.checking.arguments import map_leaves
from tilery.tools.checking.findings import Finding, Kind
from tilery.tools.checking.outcome import KernelCall
from tilery.tools.checking.reach import is_library
from tilery.tools.checking.trial import trial


class Audit:
    """Checks calls, and counts the findings of each kernel.

    `report` is told of a kernel's first finding of each kind, other than agreement.
    """

    def __init__(self, seconds: float, report: Callable[[str], None]) -> None:
        self.counts: dict[Kernel, Counter[Kind]] = {}
        self.has_faults = False
        self._seconds = seconds
        self._report = report
        self._too_large: set[tuple[Kernel, str]] = set()
        self._process = os.getpid()
        # Calls within a call that agrees need no check of their own.
        self._in_checked_call = threading.local()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Check every kernel call made within this context.

        A call goes straight to native code through a slot, so the slot is what is wrapped.
        """
        slot = vars(Kernel)["__call__"]

        def target(kernel: Kernel) -> Any:
            native = slot.__get__(kernel)
            is_exempt = os.getpid() != self._process or getattr(self._in_checked_call, "now", False)
            return (
                native if is_exempt or _is_internal(kernel) else partial(self._call, kernel, native)
            )

        with mock.patch.object(Kernel, "__call__", property(target, slot.__set__)):
            yield

    def _call(self, kernel: Kernel, native: Any, /, *args: Any, **keywords: Any) -> Any:
        caller = sys._getframe(1)
        place = f"{caller.f_code.co_filename}:{caller.f_lineno}"
        self._in_checked_call.now = bool(
            self._check(KernelCall(kernel, args, keywords).on_host(), place)
        )
        try:
            return native(*args, **keywords)
        finally:
            self._in_checked_call.now = False

    def _check(self, call: KernelCall, place: str) -> Finding:
        size = (call.kernel, repr(map_leaves(_size, (call.args, *call.keywords.values()))))
        if size in self._too_large:
            finding = Finding(Kind.TOO_LARGE)
        elif (finding := trial(lambda: call, self._seconds)).kind is Kind.TOO_LARGE:
            self._too_large.add(size)
        counts = self.counts.setdefault(call.kernel, Counter())
        counts[finding.kind] += 1
        self.has_faults |= finding.is_fault
        if not finding and counts[finding.kind] == 1:
            self._report(f"{place}: {call.kernel.py_func.__qualname__} {finding}")
        return finding


def _is_internal(kernel: Kernel) -> bool:
    """Return whether Tilery made this kernel, as a part of a `jit` function or for a ufunc."""
    return type(kernel) not in (Kernel, SplittingKernel) or is_library(kernel.py_func)


def _size(value: object) -> object:
    """Return the part of an argument that most likely decides the amount of work."""
    if isinstance(value, np.ndarray):
        return value.shape
    return value if isinstance(value, int | np.integer) else None
