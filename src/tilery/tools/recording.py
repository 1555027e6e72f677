"""Watches a program, to report on every kernel that it calls."""

from __future__ import annotations

from tilery.api.kernel import WATCHERS, Kernel
from tilery.fallback.splitting_kernel import SplittingKernel
from tilery.tools.report.compilation import Compilation
from tilery.tools.report.report import Report
from tilery.tools.report.section import FunctionReport


class Recording:
    """Keeps each kernel's first call with each kind of arguments."""

    def __init__(self) -> None:
        self._calls: dict[Kernel, list[Compilation]] = {}

    def __enter__(self) -> Recording:
        WATCHERS.append(self._see)
        return self

    def __exit__(self, *_: object) -> None:
        WATCHERS.remove(self._see)

    def _see(self, kernel: Kernel, values: tuple[object, ...] | None) -> None:
        known = self._calls.setdefault(kernel, [])
        if values is not None:
            known.append(kernel._compilation(values))

    def report(self) -> Report:
        calls, sections = dict(self._calls), []
        for kernel in self._calls:
            sections += [
                FunctionReport.of(kernel.py_func, [found]) for found in calls.pop(kernel, [])
            ]
            if isinstance(kernel, SplittingKernel) and kernel._residual:
                sections.append(kernel._split_section(lambda part: calls.pop(part, [])))
        return Report(sections)
