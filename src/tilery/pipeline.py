"""The whole compiler: from a Python function to IR that a back end can emit."""

from __future__ import annotations

from types import FunctionType

from tilery import frontend
from tilery.ir.statements import Program
from tilery.options import Options
from tilery.remarks import Remark
from tilery.signature import Sig


def lower(
    function: FunctionType, arguments: tuple[Sig, ...], options: Options
) -> tuple[Program, list[Remark]]:
    return frontend.translate(function, arguments, fastmath=options.fastmath), []
