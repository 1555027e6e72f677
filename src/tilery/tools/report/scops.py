"""The objects that `kernel.scops` returns."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

from tilery.api.specialise import compiling
from tilery.polyhedral.jscop import Jscop
from tilery.schedule.applier import preview
from tilery.schedule.cpu.scheduler import cpu_scheduler
from tilery.schedule.directives import Isolate
from tilery.schedule.nest import Nest, nest_of
from tilery.schedule.planner import outermost_context
from tilery.schedule.user import kernel_name, request_for
from tilery.targets.policy import CpuPolicy
from tilery.tools.report.compilation import Compilation


@dataclass(frozen=True, repr=False)
class ExportedScop:
    """One loop nest. Printing it lists its statements and their accesses."""

    _listing: str
    _jscop: str

    def __repr__(self) -> str:
        return self._listing

    def to_jscop(self) -> str:
        return self._jscop

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self._jscop, "ascii")


def scops_of(compilation: Compilation) -> list[ExportedScop]:
    found = []
    with compiling(compilation.function):
        options = compilation.options
        function, scheduler = compilation.planned.functions[0], cpu_scheduler(options, CpuPolicy())
        context = outermost_context(function, options, [], scheduler)
        for scop in compilation.scops:
            inside = replace(context, around=scop.around).after(scop.body)
            nests = (nest_of(stmt, inside) for stmt in scop.body)
            found += [_exported(preview(nest, Isolate()) or nest) for nest in nests if nest]
    return found


def _exported(nest: Nest) -> ExportedScop:
    document = Jscop(nest.dependences).document(kernel_name(nest), request_for(nest).order.times)
    listing = f"SCoP at {nest.loop.loc}\n{nest.scop}"
    return ExportedScop(listing, json.dumps(document, indent=2) + "\n")
