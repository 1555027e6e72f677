"""The objects that `kernel.scops` returns."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path

from tilery.api.specialise import COMPILER_LOCK, room_to_recur
from tilery.ir.names import Names
from tilery.ir.statements import Block
from tilery.polyhedral.jscop import Jscop
from tilery.schedule.scheduled import choice_for, kernel_name, nest_of
from tilery.schedule.site import Nest, Site
from tilery.schedule.transforms.detach import detach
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
    with COMPILER_LOCK, room_to_recur(compilation.function):
        for scop in compilation.scops:
            names = Names(compilation.planned.functions[0])
            site = Site(
                compilation.options,
                names,
                [],
                lambda body, _: Block(tuple(body)),
                scop.around,
                False,
            )
            nests = (nest_of(stmt, site.after(scop.body)) for stmt in scop.body)
            found += [_exported(detach(nest) or nest) for nest in nests if nest]
    return found


def _exported(nest: Nest) -> ExportedScop:
    document = Jscop(nest.dependences).document(kernel_name(nest), choice_for(nest).times)
    listing = f"SCoP at {nest.loop.loc}\n{nest.scop}"
    return ExportedScop(listing, json.dumps(document, indent=2) + "\n")
