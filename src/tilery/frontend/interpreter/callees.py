"""Translates a routine into a function of the IR, and emits calls of it.

Values cross a call as the slots of their type sets. A recursive function's sets are widened until
they settle, since its calls are emitted before its body is finished. Any other function is finished
first, so it keeps the constants on which its callers agree, and takes only the captures it reads.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

from tilery.abi.references import Reference
from tilery.analysis.effects import reads_memory
from tilery.errors import CompileError, LimitError
from tilery.frontend.core.bindings import PRESENCE, Variable
from tilery.frontend.core.builder import Builder, Mode
from tilery.frontend.core.captures import capture
from tilery.frontend.core.drafts import Draft, finish
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.latest import can_watch, latest
from tilery.frontend.core.texts import Text
from tilery.frontend.core.translation import Restart, Translation
from tilery.frontend.core.type_sets import RecordType, TypeSet
from tilery.frontend.core.values import Scalar, Static, Tuple, Value, alternatives
from tilery.frontend.core.variables import assigned, value_of
from tilery.frontend.interpreter.failed_calls import returning_failures, unless_failed
from tilery.frontend.interpreter.frame import Frame, Routine
from tilery.frontend.interpreter.inlining import CallGroup, Inliner, leaves
from tilery.frontend.interpreter.namespaces import share_with_recursion
from tilery.frontend.interpreter.statements import run_function
from tilery.frontend.interpreter.watching import watch_waits
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.heap_structs import InBlock
from tilery.frontend.objects.run_time_failures import check_depth
from tilery.frontend.objects.structs import Struct
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Load, Math, Op, Var, Wide
from tilery.ir.statements import Call, Check, Function, Let, Return, Role, Store
from tilery.ir.types import OWNER, Type
from tilery.ir.visit import free_vars, walk
from tilery.syntax.limits import MAX_OPERATIONS, too_large
from tilery.syntax.names import parameters

_FITS = (Op.ADD_FITS, Op.SUB_FITS, Op.MUL_FITS)
_PLAIN = (Scalar, Static, Text)
_Folded = frozenset[frozenset[int]]  # Each set holds positions of parameters.


@dataclass(frozen=True)
class BoundCall:
    """A call of a routine. An inner function's enclosing variables travel with its arguments."""

    routine: Routine
    types: Hashable  # It is equal for calls that must not be inlined into each other.
    mode: Mode
    arguments: dict[str, Value]
    enclosing: tuple[Variable, ...]
    watched: tuple[type, ...]  # The function returns these exceptions to its caller.

    @property
    def key(self) -> Hashable:
        """What calls of one function have in common."""
        return self.types, self.enclosing, self.mode, self.watched

    def inputs(self, b: Builder) -> Tuple:
        """Return the arguments in order, and then the values of the enclosing variables."""
        arguments = (self.arguments[name] for name in parameters(self.routine.node))
        return Tuple((*arguments, *(value_of(b, b.bindings.get(v)) for v in self.enclosing)))


@dataclass(frozen=True)
class _Callee:
    """What a caller must know of a function."""

    name: str
    inputs: TypeSet
    result: TypeSet
    captures: tuple[Reference, ...]
    returned_input: int | None = None  # If it always returns this argument, it has no result.
    carries_flags: bool = False


@dataclass
class Attempt:
    """What one attempt at a program has done about its helpers."""

    callees: dict[Hashable, list[_Callee]] = field(default_factory=dict)
    unfinished: set[Hashable] = field(default_factory=set)
    inlined: set[CallGroup] = field(default_factory=set)
    called: list[tuple[CallGroup, TypeSet]] = field(default_factory=list)
    # These are the sizes of the inlined copies of each helper that cannot be called.
    forced_copies: dict[Hashable, list[int]] = field(default_factory=dict)
    folded: dict[str, _Folded] = field(default_factory=dict)  # See `_folded_params`.
    dropped_constants: bool = False  # Some call passes a constant at run time.
    functions: int = 0
    operations: int = 0  # This counts those of all functions but the one being translated.
    passed_limit: bool = False  # Inlining would not cure the error at hand.
    loop_floor: int = 0  # Code is in a loop of its own function where `loop_depth` is greater.

    @property
    def is_outdated(self) -> bool:
        """Whether a call would be treated otherwise, now that all the calls are known."""
        return any(group.is_called for group in self.inlined) or any(
            group.inputs != inputs for group, inputs in self.called
        )

    def new_name(self, routine: Routine) -> str:
        self.functions += 1
        return f"{routine.name}.{self.functions}"


@dataclass(kw_only=True)
class ProgramTranslation(Translation):
    """A translation, with the interpreter's own state."""

    name: str
    inliner: Inliner
    attempt: Attempt = field(default_factory=Attempt)

    def begin_attempt(self) -> None:
        super().begin_attempt()
        self.attempt = Attempt()

    def forget_types(self) -> None:
        super().forget_types()
        self.inliner.forget_calls()


def translation_of(b: Builder) -> ProgramTranslation:
    assert isinstance(b.translation, ProgramTranslation)
    return b.translation


def captured_slots(b: Builder, references: Iterable[Reference]) -> tuple[Var, ...]:
    """Capture the references, and return the parameters that hold their values."""
    slots: list[Var] = []
    for reference in list(references):
        capture(b, reference)
        slots += b.captured[reference][1]
    return tuple(slots)


def _latest_slots(b: Builder, reference: Reference) -> tuple[Expr, ...]:
    """Return a capture's slots for a call, whose result may end a loop that waits."""
    slots = captured_slots(b, [reference])
    value = latest(b, reference) if can_watch(b, reference) else None
    return value.exprs if isinstance(value, Scalar) else slots


def finish_function(
    b: Builder, name: str, params: tuple[Var, ...], results: tuple[Type, ...], role: Role
) -> Function:
    for home in b.homes:
        home.allocate(b.start)
    function = Function(name, params, results, finish(b.root), frozenset(b.extents), b.start, role)
    return watch_waits(b, function)


# Recursive functions


def call_recursive(b: Builder, call: BoundCall) -> Value:
    """Emit a call of a routine that is being translated, and return its result."""
    translation, key, inputs = translation_of(b), call.key, call.inputs(b)
    if b.inherited_depth is not None:
        TypeSet.of(inputs).check_lifetime(b.inherited_depth)
    translation.widen((key, "inputs"), TypeSet.of(inputs))
    if key not in translation.function_names:
        translation.function_names[key] = translation.attempt.new_name(call.routine)
        _translate_recursive(Builder(translation, b.loc, call.mode), call)
    types, result = (translation.type_set((key, part)) for part in ("inputs", "result"))
    name, captures = translation.function_names[key], tuple(translation.captures)
    callee = _Callee(name, types, result, captures)
    check_depth(b)
    return unless_failed(b, call.routine, _emit_call(b, callee, inputs, types.pack_all(inputs)))


def _translate_recursive(b: Builder, call: BoundCall) -> None:
    translation, key = b.translation, call.key
    name, b.is_callee = translation.function_names[key], True
    params, inputs = _receive(b, call, name, translation.type_set((key, "inputs")))

    def return_(value: Value) -> None:
        translation.widen((key, "result"), TypeSet.of(value).unified(b.rules.unifier))
        b.emit(Return(translation.type_set((key, "result")).pack_all(value)))

    b.inlining.append(call.types)
    _run(b, call, key, inputs, return_, repeats=True)
    results = tuple(translation.type_set((key, "result")).slots().values())
    params += captured_slots(b, translation.captures)
    translation.functions.append(finish_function(b, name, params, results, Role.RECURSIVE))


# Other functions


def call_helper(b: Builder, call: BoundCall, inputs: Tuple, group: CallGroup) -> Value | None:
    """Emit a call of the group's function, and return its result.

    Return None, and emit nothing, if one function cannot serve all the calls of the group.
    """
    attempt = translation_of(b).attempt
    known = attempt.callees.setdefault(group.key, [])
    callee = next((callee for callee in known if callee.inputs == group.inputs), None)
    if callee is None:
        if (callee := _try_to_translate(b, call, inputs, group)) is None:
            return None
        known.append(callee)
    args = callee.inputs.pack_all(inputs)
    constant = {n for n, arg in enumerate(args) if isinstance(arg, Const)}
    folded = attempt.folded[callee.name] if translation_of(b).inliner.folds_constants else ()
    if any(used <= constant for used in folded):
        return None
    attempt.dropped_constants |= bool(constant)
    attempt.called.append((group, callee.inputs))
    b.carries_flags |= callee.carries_flags
    result = unless_failed(b, call.routine, _emit_call(b, callee, inputs, args))
    return result if callee.returned_input is None else inputs.items[callee.returned_input]


def _try_to_translate(
    caller: Builder, call: BoundCall, given: Tuple, group: CallGroup
) -> _Callee | None:
    """Return the function, or None if the routine compiles only with more knowledge."""
    translation, attempt = translation_of(caller), translation_of(caller).attempt
    if attempt.operations + caller.mark() > MAX_OPERATIONS:
        attempt.passed_limit = True
        raise too_large(translation.name, caller.loc, expanded=True)
    b = Builder(translation, caller.loc, call.mode)
    b.inlining, b.is_callee = [*caller.inlining, call.types], True
    recursive, knew_short_axes = len(translation.function_names), translation.knows_short_axes
    attempt.unfinished.add(call.key)
    attempt.operations += caller.mark()
    try:
        callee = _translate_helper(b, caller, call, given, group)
    except CompileError:
        if translation.is_stale:
            raise Restart from None
        attempt.passed_limit |= b.mark() > MAX_OPERATIONS
        if attempt.passed_limit:
            raise
        if len(translation.function_names) == recursive:
            return None
        translation.inliner.share_less(call.key)
        raise Restart from None  # A recursive function may have been left unfinished.
    finally:
        attempt.unfinished.discard(call.key)
        attempt.operations -= caller.mark()
    attempt.operations += b.mark() + 1
    if translation.knows_short_axes != knew_short_axes:
        raise Restart  # The callee saw only some of the arrays that this concerns.
    return callee


def _translate_helper(
    b: Builder, caller: Builder, call: BoundCall, given: Tuple, group: CallGroup
) -> _Callee | None:
    translation, types = translation_of(b), group.inputs
    name = translation.attempt.new_name(call.routine)
    params, inputs = _receive(b, call, name, types)
    for outside, inside in zip(leaves(given), leaves(inputs), strict=True):
        if isinstance(outside, Array) and isinstance(inside, Array):
            extents = [x for x in zip(outside.shape, inside.shape, strict=True) if x[1] in params]
            b.is_short |= {m: caller.is_short[n] for n, m in extents if n in caller.is_short}

    found: list[tuple[Draft, Value]] = []

    def return_(value: Value) -> None:
        with b.inside(b.placeholder()) as place:
            b.emit(Return())  # It is completed once every result's type is known.
        found.append((place, value))

    _run(b, call, group.key, inputs, return_, repeats=False)
    returns = [(place, value) for place, value in found if place.is_kept]
    returned_input = _returned_input([value for _, value in returns], inputs)
    if returned_input is not None:
        returns = [(place, Static(None)) for place, _ in returns]
    outer = [*inputs.items, *(value for value, _ in b.captured.values())]
    if not all(_can_be_returned(value, outer) for _, value in returns):
        return None
    result = TypeSet.of(*(value for _, value in returns)).unified(b.rules.unifier)
    result = result.restrict(lambda x: isinstance(x, Const))
    for place, value in returns:
        (placeholder,) = place.items
        assert isinstance(placeholder, Return)
        place.items[:] = [Return(result.pack_all(value), loc=placeholder.loc)]

    role = Role.OPERATION if call.routine.is_library else Role.HELPER
    captures = tuple(reference for reference, (_, slots) in b.captured.items() if slots)
    params += captured_slots(b, captures)
    function = finish_function(b, name, params, tuple(result.slots().values()), role)
    translation.functions.append(function)
    translation.attempt.folded[name] = _folded_params(function, translation.attempt.folded)
    return _Callee(name, types, result, captures, returned_input, b.carries_flags)


def _returned_input(results: Sequence[Value], inputs: Tuple) -> int | None:
    """Return the position of the argument that is all of these results, if there is one."""
    for position, value in enumerate(inputs.items):
        if results and all(result is value for result in results):
            return position
    return None


def _can_be_returned(result: Value, outer: Iterable[Value]) -> bool:
    """Return whether the caller loses nothing by getting this value as slots.

    It would no longer know what a view is a view of, and callers would share one type of list.
    """
    viewed = {array.buffer for value in outer for array in _arrays(value)}

    def is_whole(part: Value) -> bool:
        if isinstance(part, Struct):
            return isinstance(part.storage, InBlock)
        return part.buffer not in viewed if isinstance(part, Array) else isinstance(part, _PLAIN)

    return all(map(is_whole, _parts(result)))


def _folded_params(function: Function, callees: Mapping[str, _Folded]) -> _Folded:
    """Return the sets of parameters that give another answer if they are all constant.

    Python's ints are unbounded where they are folded, and a constant exponent picks an algorithm.
    """
    sources = {param.name: frozenset({n}) for n, param in enumerate(function.params)}

    def sources_of(*values: Expr) -> frozenset[int]:
        """Return the parameters that decide the values alone, or else none."""
        names = free_vars(*values).keys()
        is_decided = names <= sources.keys() and not reads_memory(*values)
        return frozenset().union(*(sources[name] for name in names if is_decided))

    found = set()
    cells: dict[Buffer, frozenset[int]] = {}  # A branch on constants would have needed no cell.
    for item in walk(function.body):
        match item:
            case Store(cell, (), value):
                cells[cell] = cells.get(cell, frozenset()) | sources_of(value)
            case Let(var, Load(cell, ())) if cells.get(cell):
                sources[var.name] = cells[cell]
            case Let(var, value) if used := sources_of(value):
                sources[var.name] = used
            case Check(Binary(op)) if op in _FITS:
                pass
            case Check(Wide(outcome)) if outcome.tested <= {operator.mul}:
                pass
            case Check(condition, exception) if issubclass(exception, OverflowError | LimitError):
                used = sources_of(condition)
                if all(function.params[n].type.is_integer for n in used):
                    found.add(used)
            case Math("pow", (_, exponent)):
                found.add(sources_of(exponent))
            case Call(_, name, args):
                found |= {sources_of(*(args[n] for n in used)) for used in callees.get(name, ())}
    return frozenset(found - {frozenset()})


# Both kinds of function


def _receive(
    b: Builder, call: BoundCall, function: str, types: TypeSet
) -> tuple[tuple[Var, ...], Tuple]:
    """Return the parameters for some inputs, and the values that they make up.

    A parameter's name starts with its function's, so that a report can tell whose it is.
    """
    (record,) = types.members.values()
    assert isinstance(record, RecordType)
    names = (*parameters(call.routine.node), *(variable.name for variable in call.enclosing))
    params: list[Var] = []
    values = []
    for name, item in zip(names, record.items, strict=True):
        own = [b.fresh(f"{function}.{name}", x, lasting=True) for x in item.slots().values()]
        params += own
        values.append(item.unpack_all(b, own, name))
    inputs = Tuple(tuple(values))
    arrays = (part for part in leaves(inputs) if isinstance(part, Array))
    b.extents.update(n for array in arrays for n in array.shape if isinstance(n, Var))
    return tuple(params), inputs


def _run(
    b: Builder,
    call: BoundCall,
    key: Hashable,
    inputs: Tuple,
    emit_return: Callable[[Value], None],
    *,
    repeats: bool,
) -> None:
    """Translate the body of a function. If it `repeats`, all of it counts as being in a loop."""
    names, attempt = parameters(call.routine.node), translation_of(b).attempt
    values = zip(call.enclosing, inputs.items[len(names) :], strict=True)
    around = {variable: assigned(b, value) for variable, value in values}
    b.bindings |= around

    def return_(value: Value) -> NoReturn:
        added = (v for v in b.bindings if Variable(v.frame, PRESENCE) in around)
        if changed := [v.name for v in (*around, *added) if b.bindings.get(v) is not around.get(v)]:
            if repeats:
                share_with_recursion(b.translation, changed[0])
            b.refuse(
                f"a recursive function cannot assign to the nonlocal '{changed[0]}'",
                "Return the new value, or keep it in an array of one element.",
            )
        TypeSet.of(value).check_lifetime(inherited)
        emit_return(value)
        raise Unreachable

    # Each call makes its variables anew, as an iteration would.
    inherited = max((value.loop_depth for value in TypeSet.of(inputs).singletons()), default=0)
    b.loop_depth = inherited + 1
    b.inherited_depth = inherited if repeats else None
    outer_floor, attempt.loop_floor = attempt.loop_floor, b.loop_depth - repeats
    arguments = dict(zip(names, inputs.items, strict=False))
    try:
        with b.within(key), suppress(Unreachable):
            frame = Frame(b, call.routine, return_)
            returning_failures(
                frame, call.watched, lambda: run_function(frame, arguments), is_recursive=repeats
            )
    finally:
        attempt.loop_floor = outer_floor


def _emit_call(b: Builder, callee: _Callee, inputs: Tuple, args: tuple[Expr, ...]) -> Value:
    """Emit a call, given the slots of its inputs, and return its result."""
    sections = [
        array.section(position)
        for array in dict.fromkeys(x for x in leaves(inputs) if isinstance(x, Array))
        for position in range(len(args))
        if args[position] == array.owner and args[position + 1 : position + 2] == (array.address,)
    ]
    for reference in callee.captures:
        slots = _latest_slots(b, reference)
        owners = [n for n, slot in enumerate(slots, len(args)) if slot.type == OWNER]
        arrays = [x for x in leaves(b.captured[reference][0]) if isinstance(x, Array)]
        sections += map(Array.section, arrays, owners) if len(arrays) == len(owners) else ()
        args += slots
    results = tuple(b.fresh("result", type_) for type_ in callee.result.slots().values())
    b.emit(Call(results, callee.name, args, tuple(sections)))
    if not callee.result.members:
        b.fail(RecursionError, "maximum recursion depth exceeded")  # No path has returned.
    return callee.result.unpack_all(b, results, "result")


def _parts(value: Value) -> Iterator[Value]:
    """Yield all that a value may hold, through records and unions."""
    for leaf in leaves(value):
        cases = alternatives(leaf)
        yield from cases if len(cases) == 1 else (part for case in cases for part in _parts(case))


def _arrays(value: Value) -> Iterator[Array]:
    return (part for part in _parts(value) if isinstance(part, Array))
