"""The whole compiler: from a Python function to IR that a back end can emit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from types import FunctionType

from tilery import frontend
from tilery.errors import InternalError
from tilery.ir.statements import Function, Program
from tilery.ir.verifier import verify
from tilery.options import Options
from tilery.passes.expand_math import expand_math
from tilery.passes.remove_dead_allocations import remove_dead_allocations
from tilery.passes.simplify import simplify
from tilery.passes.uniquify_names import uniquify_names
from tilery.passes.vectorise import vectorise
from tilery.remarks import Remark
from tilery.signature import Sig

Pass = Callable[[Function], Function]


def passes(options: Options, remarks: list[Remark]) -> Iterator[Pass]:
    yield uniquify_names
    if options.tuning.optimise:
        yield simplify
        yield partial(remove_dead_allocations, remarks=remarks)
        yield partial(vectorise, cpu=options.cpu)
    yield partial(expand_math, cpu=options.cpu)


def lower(
    function: FunctionType, arguments: tuple[Sig, ...], options: Options
) -> tuple[Program, list[Remark]]:
    program = frontend.translate(function, arguments, fastmath=options.fastmath)
    remarks: list[Remark] = []
    if options.tuning.verify:
        verify(program)
    for step in passes(options, remarks):
        program = replace(program, functions=tuple(map(step, program.functions)))
        if options.tuning.verify:
            try:
                verify(program)
            except InternalError as error:
                error.add_note(f"after {getattr(step, 'func', step).__name__}")
                raise
    return program, remarks
