"""Translates a whole program, again whenever an attempt learns something that it had needed."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import NoReturn

from tilery.abi.models.choices import ChoiceSig
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.objects import Unusable
from tilery.abi.references import Capture, Lookup, Reference, Watch
from tilery.abi.signature import Sig, slots_of
from tilery.dialect import PYTHON, Dialect
from tilery.errors import CompileError
from tilery.frontend.core import boundary
from tilery.frontend.core.builder import Builder, Mode
from tilery.frontend.core.captures import capture
from tilery.frontend.core.drafts import Draft
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.size_versions import assuming, gives_up_too_late, in_versions
from tilery.frontend.core.survey import UnknownValueError
from tilery.frontend.core.translation import LapackCalls, Restart, VaryingLengthError
from tilery.frontend.core.values import UNKNOWN, Value
from tilery.frontend.interpreter.callees import ProgramTranslation, captured_slots, finish_function
from tilery.frontend.interpreter.calls import inlining_key
from tilery.frontend.interpreter.crossing import may_give_way, plan_crossing
from tilery.frontend.interpreter.frame import Frame, Routine
from tilery.frontend.interpreter.inlining import Inliner, Inlining
from tilery.frontend.interpreter.signatures import apply_signatures
from tilery.frontend.interpreter.statements import run_function
from tilery.frontend.objects.field_paths import at_path, review_paths
from tilery.frontend.objects.on_demand import review_laziness
from tilery.frontend.objects.outer_variables import check_captures
from tilery.ir.expressions import Expr, Var
from tilery.ir.statements import Program, Return, Role
from tilery.location import Location
from tilery.options import FloatErrors, LocalTypes
from tilery.syntax.limits import MAX_OPERATIONS
from tilery.syntax.names import parameters
from tilery.syntax.symbols import symbols
from tilery.types import Signature

MAX_ATTEMPTS = 200
_MAX_REVISIONS = 2  # These are attempts that only improve the choice of what to inline.


def translate(
    function: FunctionType,
    arguments: tuple[Sig, ...],
    *,
    fastmath: bool,
    debug: bool = False,
    has_device: bool = False,
    error_model: str = "python",
    dialect: Dialect = PYTHON,
    trusts_prange: bool = False,
    signatures: tuple[Signature, ...] = (),
    local_types: LocalTypes = (),
    inlining: Inlining = Inlining.ALL,
    handled_errors: FloatErrors = FloatErrors.NONE,
    rare_orders: bool = False,
    varying_texts: tuple[str, ...] = (),
    loads_on_demand: bool = True,
    undo: bool = False,
    cold_branches: tuple[tuple[str, int, int], ...] = (),
    sees_threads: bool = True,
    parallel: bool = False,
    lapack_calls: LapackCalls = LapackCalls.ANYWHERE,
) -> Program:
    """Return the unoptimised program. Raise CompileError if it cannot be compiled.

    `arguments` has one entry for each parameter, in the order of the code object's variables.
    Unless it `sees_threads`, no loop waits for another thread.
    """
    routine = replace(Routine.of(function, None), local_types=local_types)
    loc = Location(routine.source.file, routine.node.lineno, function=routine.name)
    if lazy := symbols(routine.node).first_yield:
        raise CompileError(
            "a generator cannot leave compiled code",
            routine.source.locate(lazy, routine.name, None),
            "Compile the function that consumes it, or fill a list and return that.",
        )
    translation = ProgramTranslation(
        debug, has_device, lapack_calls, name=routine.name, inliner=Inliner(inlining)
    )
    # A saved schedule, a GPU or a halo needs the same plain nests whatever the body's size.
    translation.tuple_loops.unrolls_all = inlining is Inlining.ALL
    translation.needs_plain_nests = inlining is Inlining.ALL
    translation.uses_threads = parallel and not translation.needs_plain_nests
    translation.assumes_sizes = not rare_orders
    translation.may_give_up = not rare_orders and (undo or not has_device)
    translation.can_undo = undo
    translation.shadows.may_be_lazy = loads_on_demand and not (has_device or trusts_prange)
    translation.watched.is_enabled = sees_threads
    translation.cold_branches = cold_branches
    translation.texts.add(arguments)
    if has_device:
        translation.texts.compile_in_all()
    else:
        translation.texts.varying = varying_texts
    handled_errors = handled_errors if dialect.obeys_errstate else FloatErrors.NONE
    mode = Mode(fastmath, error_model == "numpy", handled_errors, dialect, False, trusts_prange)
    attempt = partial(_attempt, routine=routine, arguments=arguments, signatures=signatures)
    settle = partial(_settled, translation, loc, mode, attempt, len(slots_of(arguments)))
    for name, sig in zip(parameters(routine.node), arguments, strict=True):
        if isinstance(sig, Unusable):
            start = Location(function.__code__.co_filename, function.__code__.co_firstlineno)
            message = f"argument '{name}' is {sig.description}"
            translation.survey.record(CompileError(message, start, sig.hint))
    try:
        program = settle()
    except CompileError as error:
        # `jit` goes on to offer each part of the function, and so finds the other obstacles itself.
        raise (error if undo else _with_other_obstacles(translation, error, settle)) from None
    if translation.survey.errors:
        raise translation.survey.report()
    for where, message in translation.warnings.items():
        warnings.warn_explicit(message, UserWarning, where.file, where.line)
    return program


def _with_other_obstacles(
    translation: ProgramTranslation, error: CompileError, settle: Callable[[], Program]
) -> CompileError:
    while translation.survey.add(error) and not translation.attempt.passed_limit:
        try:
            settle()
            break
        except CompileError as another:
            error = another
    return translation.survey.report()


def _settled(
    translation: ProgramTranslation,
    loc: Location,
    mode: Mode,
    attempt: Callable[[Builder], Program],
    slots: int,
) -> Program:
    """Make attempts until one has needed nothing that it learnt."""
    revisions = 0
    for _ in range(MAX_ATTEMPTS):
        translation.begin_attempt()
        b = Builder(translation, loc, mode)
        translation.watched.begin_attempt(slots)
        try:
            program = attempt(b)
        except Restart:
            continue
        except CompileError as error:
            translation.attempt.passed_limit |= b.mark() > MAX_OPERATIONS
            if translation.is_stale or _finds_another_way(translation, error):
                continue
            raise
        if translation.survey.errors:
            return program
        if translation.may_give_up and not translation.can_undo and gives_up_too_late(program):
            translation.may_give_up = False
            continue
        if translation.watched.is_outdated:
            continue
        if translation.attempt.is_outdated and (revisions := revisions + 1) <= _MAX_REVISIONS:
            continue
        return program
    raise CompileError(
        f"the types in '{translation.name}' never settle",
        loc,
        "Give each list one type of element, and each recursive function one type of result.",
    )


def _finds_another_way(translation: ProgramTranslation, error: CompileError) -> bool:
    """Take back one choice that may have led to a refusal. Return whether there was any."""
    if translation.attempt.passed_limit or isinstance(error, UnknownValueError):
        return False
    if translation.open_tuples:  # With more constants, their lengths may be known.
        translation.open_tuples.clear()
        translation.forget_types()
    return (
        # A result that is no longer constant may be needed at compile time.
        (translation.attempt.dropped_constants and translation.inliner.keep_all_constants())
        or translation.tuple_loops.unroll_all()
        or translation.delegation.take_over(error)
        or (isinstance(error, VaryingLengthError) and translation.let_length_vary(error.loc))
        or translation.forbid_rare_types()
        or translation.watched.fold_constant_tests()
        or translation.compile_in_globals()
        or translation.texts.try_other_values()
        or translation.drop_dead_branches()
    )


def _attempt(
    b: Builder, routine: Routine, arguments: tuple[Sig, ...], signatures: tuple[Signature, ...]
) -> Program:
    """Return the program.

    Raise Restart if something was learnt that changes code already emitted.
    """
    translation, captures_before = b.translation, list(b.translation.captures)
    rules = b.rules  # Their models must be there for the arguments.
    params: list[Var] = []
    values: dict[str, Value] = {}
    for name, sig in zip(parameters(routine.node), arguments, strict=True):
        if isinstance(sig, Unusable):
            values[name] = UNKNOWN
            continue
        values[name], variables = boundary.receive(b, sig, name)
        given = Reference(routine.function, Lookup.ARGUMENT, name)
        is_pinned = given in translation.captures
        values[name] = capture(b, given) if is_pinned else at_path(values[name], given)
        b.arguments[given] = values[name]
        params += variables
    for reference in captures_before:
        capture(b, reference)
    capture(b, Reference(routine.function, Lookup.CODE))

    returns: list[tuple[Draft, Location, Sig, tuple[Expr, ...]]] = []

    def leave(value: Value) -> NoReturn:
        translation.result = result = b.rules.result(b, convert_result(value))
        translation.shadows.flattened = []
        try:
            sig, exprs = boundary.send(b, result, exact=routine.source.is_region)
        finally:
            translation.result = None
        with b.inside(b.placeholder()) as place:
            b.emit(Return(exprs))  # It is completed once every result's type is known.
        returns.append((place, b.loc, sig, exprs))
        raise Unreachable

    with suppress(Unreachable):
        routine = routine.returning(b.rules.declared_result(signatures, values))
        b.rules.check_arguments(b, signatures, values)
        values, convert_result = apply_signatures(
            b, routine.name, signatures, values, dialect=b.mode.dialect
        )
        b.inlining.append(inlining_key(routine, values.values()))
        with assuming(b):
            in_versions(b, lambda: run_function(Frame(b, routine, leave), values))
    rules.finish(b)
    review_paths(b)
    review_laziness(b)
    if translation.is_stale:
        raise Restart
    check_captures(b)
    needs_all = translation.function_names or translation.debug
    if needs_all and list(translation.captures) != captures_before:
        raise Restart  # A recursive function is handed every capture, and a stop shows them all.

    returns = [found for found in returns if found[0].is_kept]
    sigs = tuple(dict.fromkeys(sig for _, _, sig, _ in returns)) or (ConstantSig(None),)
    result = ChoiceSig(sigs) if len(sigs) > 1 else sigs[0]
    for place, loc, sig, exprs in returns:
        chosen = boundary.choice(sigs, sig, exprs) if len(sigs) > 1 else exprs
        place.items[:] = [Return(chosen, loc=loc)]

    params += captured_slots(b, translation.captures)
    crossing, functions = plan_crossing(b, params)
    entry = finish_function(b, routine.name, tuple(params), result.slots, Role.ENTRY)
    gives_way = may_give_way(b, (entry, *translation.functions), crossing)
    crossing = replace(crossing, may_give_way=gives_way)
    watched = translation.watched
    captures = tuple(
        Capture(reference, sig, watched.captures.get(reference, Watch.NEVER))
        for reference, sig in translation.captures.items()
    )
    arguments = tuple(map(translation.texts.assumed, arguments))
    if not translation.knows_short_axes:
        arguments = tuple(sig.generalised() for sig in arguments)
    return Program(
        (entry, *translation.functions, *functions), arguments, captures, result, crossing
    )
