"""Lists the passes that lead from a Python function to IR that a back end can emit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, wraps
from types import FunctionType
from typing import NamedTuple

from tilery import frontend, progress
from tilery.abi.crossing import UnexpectedItemError
from tilery.abi.signature import Sig
from tilery.errors import (
    CompileError,
    FloatLimitError,
    InternalError,
    RareOrderError,
)
from tilery.ir.statements import Call, Check, Function, Program, Role
from tilery.ir.verifier import verify
from tilery.ir.visit import statements
from tilery.options import Options
from tilery.passes.arrays.assume_no_broadcast import assume_no_broadcast
from tilery.passes.arrays.blocked_sums import blocked_sums
from tilery.passes.arrays.free_early import free_early
from tilery.passes.arrays.fusion.fuse_loops import fuse_loops
from tilery.passes.arrays.fusion.inline_producers import inline_producers
from tilery.passes.arrays.hoist_arrays import hoist_arrays
from tilery.passes.arrays.hoist_list_views import hoist_list_views
from tilery.passes.arrays.keep_lists_local import keep_lists_local
from tilery.passes.arrays.lift_stored_arrays import lift_stored_arrays
from tilery.passes.arrays.rebinding import fix_rebound_arrays
from tilery.passes.arrays.remove_dead_allocations import remove_dead_allocations
from tilery.passes.arrays.scalarise_arrays import scalarise_arrays
from tilery.passes.arrays.settle_sums import settle_sums
from tilery.passes.arrays.share_with_python import share_with_python
from tilery.passes.calls.summarise_calls import summarise_calls
from tilery.passes.calls.unroll_recursion import unroll_recursion
from tilery.passes.find_outputs import Outputs, find_outputs
from tilery.passes.save_for_undo import save_for_undo
from tilery.passes.scalar.bound_loop_variables import bound_loop_variables
from tilery.passes.scalar.branch_on_argmin import branch_on_argmin
from tilery.passes.scalar.branch_on_flags import branch_on_flags
from tilery.passes.scalar.defer_checks import defer_checks
from tilery.passes.scalar.flatten_branches import flatten_branches
from tilery.passes.scalar.forward_stores import forward_stores
from tilery.passes.scalar.group_iterations import group_iterations
from tilery.passes.scalar.hoist_invariants import hoist_invariants
from tilery.passes.scalar.prepare_divisors import prepare_divisors
from tilery.passes.scalar.prove_signs import prove_signs
from tilery.passes.scalar.reduce_flags import derive_flags, reduce_flags
from tilery.passes.scalar.relax_extrema import relax_extrema
from tilery.passes.scalar.run_serially import run_serially
from tilery.passes.scalar.simplify import simplify
from tilery.passes.scalar.split_boundaries import split_boundaries
from tilery.passes.scalar.substitute_inductions import substitute_inductions
from tilery.passes.scalar.uniquify_names import uniquify_names
from tilery.passes.scalar.unroll_short_loops import unroll_short_loops
from tilery.passes.vector.emulate_masks import emulate_masks
from tilery.passes.vector.expand_integers import expand_integers
from tilery.passes.vector.expand_math import expand_math
from tilery.passes.vector.expand_searches import expand_searches
from tilery.passes.vector.expand_sums import expand_sums
from tilery.passes.vector.join_rows import join_rows
from tilery.passes.vector.narrow_integers import narrow_integers
from tilery.passes.vector.prefetch_lookups import prefetch_lookups
from tilery.passes.vector.screen_overflow import screen_overflow
from tilery.passes.vector.share_loads import share_loads
from tilery.passes.vector.share_math import share_math
from tilery.passes.vector.vectorise import vectorise
from tilery.remarks import Remark
from tilery.syntax.schedules import JscopFile

# The back ends cannot do without these, so `Tuning.pass_limit` never leaves them out.
_REQUIRED = (
    *("uniquify_names", "start_grids", "expand_sums", "save_for_undo", "expand_math"),
    "share_with_python",
)
_ALWAYS_UNDONE = (FloatLimitError, RareOrderError, UnexpectedItemError)
# The crossing function waits on Python, so it gets only these.
_FOR_CROSSING = (*_REQUIRED, "hoist_list_views")


class Pass(NamedTuple):
    """One step of the pipeline. `explain` shows its result under its name."""

    name: str
    run: Callable[[Program], Program]


def passes(options: Options, remarks: list[Remark]) -> Iterator[Pass]:
    """Yield the passes in the order in which they run."""
    cpu, target = options.cpu, options.target
    saves = options.undo and not target.has_device  # A device's session undoes its calls.
    outputs: Outputs = {}
    yield _each(uniquify_names)
    if saves:
        yield _whole_program(find_outputs, outputs)
    if options.debug:
        yield from _debuggable_passes(options, remarks)
    elif options.tuning.optimise or target.has_device:
        if not (target.has_device or _uses_files(options)):  # A list cannot go to a GPU.
            yield _each(hoist_list_views)
            yield _each(lift_stored_arrays)
        yield _each(simplify)
        yield _whole_program(summarise_calls, remarks)
        yield _simplified(unroll_recursion)
        yield _simplified(reduce_flags)
        yield _simplified(derive_flags)

        # Remove temporary arrays.
        yield _each(remove_dead_allocations, remarks)
        yield _simplified(fix_rebound_arrays, remarks)
        yield _simplified(assume_no_broadcast, remarks)
        is_plain = target.has_device or bool(options.schedule) or _uses_files(options)
        if not is_plain:
            yield _simplified(hoist_arrays, remarks)
        yield _simplified(inline_producers, remarks, _uses_files(options), not is_plain)
        yield _simplified(fuse_loops, remarks, target.keeps_fused)

        # Bring loops into the form that the scheduler understands.
        yield _simplified(hoist_invariants)
        yield _simplified(settle_sums)
        yield _simplified(unroll_short_loops, remarks)
        yield _simplified(scalarise_arrays)
        yield _simplified(substitute_inductions, remarks)
        yield _simplified(split_boundaries, remarks)
        # A user's schedule names the loops as they are written.
        if not (target.has_device or options.schedule or _uses_files(options)):
            yield _simplified(group_iterations, remarks)
        yield _each(relax_extrema)
        if not _uses_files(options):  # A check may be one of a saved file's statements.
            yield _simplified(prove_signs)
            yield _simplified(bound_loop_variables)

        # Schedule the loops, and tidy up.
        yield from schedule_passes(options, remarks)
        yield _each(uniquify_names)
        yield _each(simplify)
        yield _each(free_early)
        yield _each(keep_lists_local)

    if saves:
        yield _whole_program(save_for_undo, outputs, remarks)

    yield _whole_program(share_with_python)

    # Lower to what the processor has.
    if options.tuning.optimise and not options.debug:
        yield _each(join_rows, cpu, remarks)
    yield _each(expand_sums, options.tuning)
    yield _each(blocked_sums)
    if options.tuning.optimise:
        if not options.debug:  # A debugger stops in every iteration.
            yield _each(expand_searches, cpu, remarks)
        yield _each(vectorise, cpu)
        yield _each(flatten_branches)
        yield _each(branch_on_argmin)
        yield _each(branch_on_flags)
        yield _each(prefetch_lookups, cpu)
        yield _each(narrow_integers)
        yield _each(prepare_divisors)
        yield _each(screen_overflow)
        yield _each(expand_integers, cpu)
        yield _each(emulate_masks, cpu)
        yield _each(forward_stores)
        yield _each(share_loads)
        yield _each(defer_checks)
        if not (options.debug or target.has_device):
            yield _whole_program(share_math, cpu)
    yield _each(expand_math, cpu)


def _debuggable_passes(options: Options, remarks: list[Remark]) -> Iterator[Pass]:
    """Yield the passes that keep each line's work at its stop, and every array in memory."""
    yield _each(simplify)
    yield _simplified(fix_rebound_arrays, remarks, False)
    yield _simplified(assume_no_broadcast, remarks)
    yield _simplified(hoist_invariants)
    yield _simplified(settle_sums)
    yield _simplified(unroll_short_loops, remarks)
    yield _simplified(split_boundaries, remarks)
    yield from schedule_passes(options, remarks)
    yield _each(run_serially, remarks)
    yield _each(uniquify_names)
    yield _each(simplify)


def schedule_passes(options: Options, remarks: list[Remark]) -> Iterator[Pass]:
    """Yield the target's own passes, which schedule the loops."""
    return map(_each, options.target.schedule_passes(options, remarks))


def lower(
    function: FunctionType,
    arguments: tuple[Sig, ...],
    options: Options,
    watch: Callable[[str, Program], None] = lambda name, program: None,
) -> tuple[Program, list[Remark]]:
    """Return the optimised program, and what the passes remarked on it.

    `watch` is shown the program after the frontend and after each pass. Raise CompileError if the
    function cannot be compiled.
    """
    program = _translate(function, arguments, options, frontend.LapackCalls.ANYWHERE)
    try:
        return _optimise(program, options, watch)
    except CompileError:
        code = statements(*(f.body for f in program.functions))
        if not (options.schedule and any(isinstance(x, Call) and x.inner_loop for x in code)):
            raise
    # The user's schedule may be for a loop that solves small systems, and no call may stand in it.
    program = _translate(function, arguments, options, frontend.LapackCalls.OUTSIDE_LOOPS)
    return _optimise(program, options, watch)


def _translate(
    function: FunctionType,
    arguments: tuple[Sig, ...],
    options: Options,
    lapack_calls: frontend.LapackCalls,
) -> Program:
    progress.begin_stage("translating the source")
    return frontend.translate(
        function,
        arguments,
        fastmath=options.fastmath,
        debug=options.debug,
        error_model=options.error_model,
        dialect=options.dialect,
        trusts_prange=options.trusts_prange,
        signatures=options.signatures,
        local_types=options.local_types,
        inlining=_inlining(options),
        has_device=options.target.has_device,
        handled_errors=options.handled_errors,
        rare_orders=options.rare_orders,
        varying_texts=options.varying_texts,
        loads_on_demand=options.loads_on_demand,
        undo=options.undo,
        cold_branches=options.cold_branches,
        parallel=options.parallel,
        lapack_calls=lapack_calls,
    )


def _optimise(
    program: Program, options: Options, watch: Callable[[str, Program], None]
) -> tuple[Program, list[Remark]]:
    checks = (x for f in program.functions for x in statements(f.body) if isinstance(x, Check))
    if program.crossing.may_give_way or any(x.exception in _ALWAYS_UNDONE for x in checks):
        options = replace(options, undo=True)

    sound: Program | None = None

    def finish(name: str) -> None:
        nonlocal sound
        watch(name, program)
        if options.tuning.verify:
            _verify_after(name, program, sound)
            sound = program

    finish("frontend")
    remarks: list[Remark] = []
    limit = options.tuning.pass_limit
    for number, step in enumerate(passes(options, remarks)):
        if limit is None or number < limit or step.name in _REQUIRED:
            progress.begin_stage(f"optimising ({step.name})")
            program = step.run(program)
            finish(step.name)
    if options.schedule:
        from tilery.schedule.user_parts import check_followed  # Most processes never need it.

        check_followed(options.schedule, remarks, program)
    return program, remarks


def _uses_files(options: Options) -> bool:
    """Return whether JSCoP is written or read. In version 1, a nest holds no use of a list."""
    return options.inline_all or any(isinstance(part, JscopFile) for part in options.schedule)


def _inlining(options: Options) -> frontend.Inlining:
    if options.inline_all or options.debug or options.schedule or options.target.has_device:
        return frontend.Inlining.ALL  # These need to see every loop in one function.
    pays, needed = frontend.Inlining.WHERE_IT_PAYS, frontend.Inlining.WHERE_NEEDED
    return pays if options.tuning.inline_helpers else needed


def _verify_after(name: str, program: Program, sound: Program | None) -> None:
    try:
        verify(program, sound)
    except InternalError as error:
        error.add_note(f"after {name}")
        raise


def _whole_program(step: Callable[..., Program], *arguments: object) -> Pass:
    """Return a pass that sees all the functions at once."""
    return Pass(step.__name__, lambda program: step(program, *arguments))


def _each(step: Callable[..., Function], *arguments: object) -> Pass:
    """Return a pass that calls `step(function, *arguments)` for each function."""

    name = (step.func if isinstance(step, partial) else step).__name__

    def apply(function: Function) -> Function:
        is_worth_it = function.role is not Role.CROSSING or name in _FOR_CROSSING
        return step(function, *arguments) if is_worth_it else function

    def run(program: Program) -> Program:
        return replace(program, functions=tuple(map(apply, program.functions)))

    return Pass(name, run)


def _simplified(step: Callable[..., Function], *arguments: object) -> Pass:
    """Return a pass like that of `_each`, which also simplifies each function that it changes."""

    @wraps(step)
    def run(function: Function) -> Function:
        result = step(function, *arguments)
        return function if result is function else simplify(result, since=function)

    return _each(run)
