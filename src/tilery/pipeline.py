"""The whole compiler: from a Python function to IR that a back end can emit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, wraps
from types import FunctionType
from typing import Any, NamedTuple

from tilery import frontend
from tilery.abi.signature import Sig
from tilery.errors import InternalError
from tilery.ir.statements import Function, Program
from tilery.ir.verifier import verify
from tilery.options import Options
from tilery.passes.arrays.assume_no_broadcast import assume_no_broadcast
from tilery.passes.arrays.blocked_sums import blocked_sums
from tilery.passes.arrays.free_early import free_early
from tilery.passes.arrays.fusion.fuse_loops import fuse_loops
from tilery.passes.arrays.fusion.inline_producers import inline_producers
from tilery.passes.arrays.hoist_list_views import hoist_list_views
from tilery.passes.arrays.rebinding import fix_rebound_arrays
from tilery.passes.arrays.remove_dead_allocations import remove_dead_allocations
from tilery.passes.arrays.scalarise_arrays import scalarise_arrays
from tilery.passes.calls.summarise_calls import summarise_calls
from tilery.passes.scalar.branch_on_argmin import branch_on_records
from tilery.passes.scalar.close_counters import close_counters
from tilery.passes.scalar.defer_checks import defer_checks
from tilery.passes.scalar.flatten_branches import flatten_branches
from tilery.passes.scalar.hoist_invariants import hoist_invariants
from tilery.passes.scalar.relax_extrema import relax_extrema
from tilery.passes.scalar.run_serially import run_serially
from tilery.passes.scalar.simplify import simplify
from tilery.passes.scalar.split_boundaries import split_boundaries
from tilery.passes.scalar.uniquify_names import uniquify_names
from tilery.passes.scalar.unroll_short_loops import unroll_short_loops
from tilery.passes.vector.emulate_masks import emulate_masks
from tilery.passes.vector.expand_integers import expand_integers
from tilery.passes.vector.expand_math import expand_math
from tilery.passes.vector.narrow_integers import narrow_integers
from tilery.passes.vector.prefetch_lookups import prefetch_lookups
from tilery.passes.vector.vectorise import vectorise
from tilery.remarks import Remark
from tilery.schedule.user import check_followed


class ProgramPass(NamedTuple):
    """A pass that sees all the functions at once."""

    func: Callable[[Program], Program]


Pass = Callable[[Function], Function] | ProgramPass
_INDISPENSABLE = ("uniquify_names", "start_grids", "expand_math")


def passes(options: Options, remarks: list[Remark]) -> Iterator[Pass]:
    yield uniquify_names
    if options.debug:
        yield from _debuggable_passes(options, remarks)
    elif options.tuning.optimise or options.target.has_device:
        if not options.target.has_device:  # A list cannot go to a GPU.
            yield hoist_list_views
        yield simplify
        yield ProgramPass(partial(summarise_calls, remarks=remarks))
        yield partial(remove_dead_allocations, remarks=remarks)
        yield _then_simplify(fix_rebound_arrays, remarks)
        yield _then_simplify(assume_no_broadcast, remarks)
        yield _then_simplify(inline_producers, remarks)
        if options.target.fuses_loops:
            yield _then_simplify(fuse_loops, remarks)
        yield _then_simplify(hoist_invariants)
        yield _then_simplify(unroll_short_loops, remarks)
        yield _then_simplify(scalarise_arrays)
        yield _then_simplify(close_counters, remarks)
        yield _then_simplify(split_boundaries, remarks)
        yield relax_extrema
        yield from options.target.schedule_passes(options, remarks)
        yield uniquify_names
        yield simplify
        yield free_early
    yield blocked_sums
    if options.tuning.optimise:
        yield partial(vectorise, cpu=options.cpu)
        yield flatten_branches
        yield branch_on_records
        yield partial(prefetch_lookups, cpu=options.cpu)
        yield narrow_integers
        yield partial(expand_integers, cpu=options.cpu)
        yield partial(emulate_masks, cpu=options.cpu)
        yield defer_checks
    yield partial(expand_math, cpu=options.cpu)


def _debuggable_passes(options: Options, remarks: list[Remark]) -> Iterator[Pass]:
    """Those that keep each line's work at its stop, and every array in memory."""
    yield simplify
    yield _then_simplify(fix_rebound_arrays, remarks, False)
    yield _then_simplify(assume_no_broadcast, remarks)
    yield _then_simplify(hoist_invariants)
    yield _then_simplify(unroll_short_loops, remarks)
    yield _then_simplify(split_boundaries, remarks)
    yield from options.target.schedule_passes(options, remarks)
    yield partial(run_serially, remarks=remarks)
    yield uniquify_names
    yield simplify


def _then_simplify(step: Callable[..., Function], *arguments: object) -> Pass:
    @wraps(step)
    def run(function: Function) -> Function:
        result = step(function, *arguments)
        return function if result is function else simplify(result)

    return run


def _inlining(options: Options) -> frontend.Inlining:
    if options.debug or options.schedule or options.target.has_device:
        return frontend.Inlining.ALL  # These need to see every loop in one function.
    pays, needed = frontend.Inlining.WHERE_IT_PAYS, frontend.Inlining.WHERE_NEEDED
    return pays if options.tuning.inline_helpers else needed


def name_of(step: Any) -> str:
    return name_of(step.func) if hasattr(step, "func") else str(step.__name__)


def lower(
    function: FunctionType,
    arguments: tuple[Sig, ...],
    options: Options,
    watch: Callable[[str, Program], None] = lambda name, program: None,
) -> tuple[Program, list[Remark]]:
    """`watch` is shown the program after each pass."""
    program = frontend.translate(
        function,
        arguments,
        fastmath=options.fastmath,
        debug=options.debug,
        error_model=options.error_model,
        signatures=options.signatures,
        inlining=_inlining(options),
    )
    watch("frontend", program)
    remarks: list[Remark] = []
    if options.tuning.verify:
        verify(program)
    limit = options.tuning.pass_limit
    for number, step in enumerate(passes(options, remarks)):
        name = name_of(step)
        if limit is not None and number >= limit and name not in _INDISPENSABLE:
            continue
        if isinstance(step, ProgramPass):
            program = step.func(program)
        else:
            program = replace(program, functions=tuple(map(step, program.functions)))
        watch(name, program)
        if options.tuning.verify:
            try:
                verify(program)
            except InternalError as error:
                error.add_note(f"after {name}")
                raise
    check_followed(options.schedule, remarks, program.functions[0].loc)
    return program, remarks
