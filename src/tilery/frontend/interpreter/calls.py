"""Translates a call of a Python function: binds its arguments, and inlines it or calls it."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Hashable, Iterable
from dataclasses import replace
from enum import Enum, EnumType
from functools import partial
from itertools import takewhile
from types import FunctionType
from typing import NoReturn

import numpy as np

from tilery.abi.decorated import Decorated
from tilery.abi.function_caches import CACHED
from tilery.abi.introspection import is_fixed, is_library
from tilery.abi.references import Lookup, Reference
from tilery.dialect import PYTHON
from tilery.errors import CompileError
from tilery.frontend.core import registry
from tilery.frontend.core.builder import Builder, Mode
from tilery.frontend.core.captures import capture, current
from tilery.frontend.core.control import Leave, exitable_block
from tilery.frontend.core.iteration import Iterator
from tilery.frontend.core.open_tuples import OpenTuple
from tilery.frontend.core.operations import OPERATIONS
from tilery.frontend.core.registry import SEE_DOCS, implements, name_of
from tilery.frontend.core.rules import rules_of
from tilery.frontend.core.single_use import Ticket
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.values import (
    IN_MEMORY,
    NONE,
    PY_FLOAT,
    PY_INT,
    UNBOUND,
    Scalar,
    Static,
    Tuple,
    Value,
    alternatives,
    constant,
)
from tilery.frontend.core.variables import value_of
from tilery.frontend.interpreter.callees import (
    BoundCall,
    call_helper,
    call_recursive,
    translation_of,
)
from tilery.frontend.interpreter.context_generators import WRAPPER_CODE, GeneratorManager
from tilery.frontend.interpreter.enclosing import enclosing_variables
from tilery.frontend.interpreter.frame import Frame, Keywords, Routine, open_calls
from tilery.frontend.interpreter.generators import call_generator
from tilery.frontend.interpreter.inlining import leaves
from tilery.frontend.interpreter.signatures import apply_signatures
from tilery.frontend.interpreter.starred_arguments import Rest
from tilery.frontend.interpreter.statements import run_function
from tilery.frontend.interpreter.vectorized import UfuncInfo, call_ufunc
from tilery.frontend.library.arrays.delegated_functions import polynomial_delegate
from tilery.frontend.library.arrays.other_ufuncs import call_other_ufunc
from tilery.frontend.library.enum_lookups import call_enum
from tilery.frontend.library.function_tools import REMADE, call_remade
from tilery.frontend.library.scipy.calls import call_function, is_delegated
from tilery.frontend.library.tables.caches import call_cached
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.classes import can_instantiate, instantiate
from tilery.frontend.objects.exception_objects import new_exception
from tilery.frontend.objects.object_attributes import or_else
from tilery.frontend.objects.raising import watched_classes
from tilery.frontend.objects.structs import Struct
from tilery.frontend.objects.tuples import make_named_tuple
from tilery.location import Location
from tilery.options import NumberTypes
from tilery.syntax.symbols import symbols

MAX_CALL_DEPTH = 64
_MAX_SELF_NESTING = 4  # Beyond this, each level is taken to make closures or iterators anew.
_Kind = inspect.Parameter


@implements(operator.call, unions=True)
def _call(b: Builder, callee: Value, /, *args: Value, **kwargs: Value) -> Value:
    if isinstance(callee, Routine):
        mode = callee.mode if callee.mode and callee.mode.dialect != b.mode.dialect else b.mode
        return _call_routine(b, callee, mode, _bind(b, callee, args, kwargs))
    function = callee.value if isinstance(callee, Static) else None
    if not callable(function):
        b.fail(TypeError, f"'{callee.describe()}' object is not callable")
    if isinstance(function, type) and issubclass(function, BaseException):
        return new_exception(b, function, args, kwargs)
    if isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_fields"):
        return make_named_tuple(b, function, args, kwargs)
    if is_delegated(function):
        return registry.call(b, call_function, callee, *args, **kwargs)
    if isinstance(function, EnumType):
        return call_enum(b, function, args, kwargs)
    if type(function) is CACHED:
        return call_cached(b, function, args, kwargs)
    if isinstance(function, type) and can_instantiate(function):
        return instantiate(b, function, *args, **kwargs)
    if type(function) in REMADE:
        return call_remade(b, function, args, kwargs)
    if isinstance(function, np.ufunc):
        return call_other_ufunc(b, function, args, kwargs)

    mode = b.mode
    layout = function.layout if isinstance(function, Decorated) else None
    signatures = function.options.signatures if isinstance(function, Decorated) else ()
    local_types = function.options.local_types if isinstance(function, Decorated) else ()
    if isinstance(function, Decorated):
        mode = mode.of_callee(function.options)
        function = function.py_func
    module = getattr(function, "__module__", "") or ""
    if delegate := polynomial_delegate(function):
        return b.share(delegate(b, function, *args, **kwargs))
    is_foreign = is_fixed(module) and not is_library(module)
    if not isinstance(function, FunctionType) or is_foreign:
        b.refuse(f"{name_of(function)}() cannot be compiled", SEE_DOCS)
    if function.__code__ is WRAPPER_CODE:
        return _generator_manager(b, function, args, kwargs)
    routine = replace(Routine.of(function, b.loc), local_types=local_types)
    if routine.is_library:
        mode = mode._replace(fastmath=False)
    else:
        capture(b, Reference(function, Lookup.CODE))
    if layout:
        parameters = list(_signature(b, routine).parameters)
        run = partial(_call_for_each, b, routine, mode)
        return call_ufunc(
            b, UfuncInfo(routine.name, parameters, signatures, layout, run), args, kwargs
        )
    arguments = _bind(b, routine, args, kwargs)
    routine = routine.returning(rules_of(mode.dialect).declared_result(signatures, arguments))
    arguments, convert_result = apply_signatures(
        b, routine.name, signatures, arguments, dialect=mode.dialect
    )
    result = convert_result(_call_routine(b, routine, mode, arguments))
    return rules_of(mode.dialect).for_python(b, result) if b.mode.dialect == PYTHON else result


def _generator_manager(
    b: Builder, wrapper: FunctionType, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> Value:
    wrapped = capture(b, Reference(wrapper, Lookup.CELL, "func"))
    if not (isinstance(wrapped, Static) and inspect.isgeneratorfunction(wrapped.value)):
        b.refuse("`contextmanager` must be applied to a plain generator function", SEE_DOCS)
    routine = Routine.of(wrapped.value, b.loc)
    capture(b, Reference(routine.function, Lookup.CODE))
    arguments = _bind(b, routine, args, kwargs)
    return GeneratorManager(
        routine, inlining_key(routine, arguments.values()), arguments, Ticket(b)
    )


def inlining_key(routine: Routine, arguments: Iterable[Value]) -> Hashable:
    """Return a key that two calls share if inlining one into the other would never end."""

    def type_of(value: Value) -> Hashable:
        if value.is_single_use:
            return id(value)
        if routine.is_library and isinstance(value, Static):  # A string may choose what it does.
            return value
        if isinstance(value, Tuple):
            return tuple(map(type_of, value.items))
        return frozenset(key for case in alternatives(value) for key in TypeSet.of(case).members)

    return routine, tuple(map(type_of, arguments))


def _key_of_open_call(b: Builder, routine: Routine, types: Hashable) -> Hashable:
    """Return the key of an open call that differs only in Python's numbers, None or enums' members.

    A recursion that alternates between those would otherwise get a copy for each combination.
    """
    depth = open_calls(b, routine) + (b.inherited_depth is not None)
    if routine.is_library or depth < 2 or types in b.inlining:
        return types
    return next((key for key in reversed(b.inlining) if _loosened(key) == _loosened(types)), types)


def _open_in_library(b: Builder) -> list[Hashable]:
    """Return the open calls since the user's latest. A recursion through that is cut there."""

    def is_ours(key: Hashable) -> bool:
        return not (isinstance(key, tuple) and isinstance(key[0], Routine)) or key[0].is_library

    return list(takewhile(is_ours, reversed(b.inlining)))


def _loosened(key: Hashable) -> Hashable:
    if type(key) is tuple:
        return tuple(map(_loosened, key))
    if type(key) is frozenset:
        return frozenset(map(_loosened, key - {NONE} or key))
    if isinstance(key, Static) and isinstance(key.value, Enum):
        return key.cls
    return PY_FLOAT if key == PY_INT else key


def _call_routine(b: Builder, routine: Routine, mode: Mode, arguments: dict[str, Value]) -> Value:
    """Inline the routine or call it, and return its result."""
    mode = mode._replace(in_library=routine.is_library and mode.dialect != PYTHON)
    types = _key_of_open_call(b, routine, inlining_key(routine, arguments.values()))
    recurs = types in (_open_in_library(b) if routine.is_library else b.inlining)
    if not recurs and len(b.inlining) > MAX_CALL_DEPTH:
        translation_of(b).attempt.passed_limit = True
        b.refuse(
            f"calls are nested too deeply: the limit is {MAX_CALL_DEPTH}",
            "A recursive function must call itself with the types that it was given.",
        )
    if not (recurs or routine.is_library) and open_calls(b, routine) > _MAX_SELF_NESTING:
        _make_storable(arguments.values())
    if symbols(routine.node).first_yield:
        return call_generator(b, routine, types, mode, arguments)
    max_copies = None if routine.enclosing else OPERATIONS.get(routine.function)
    has_iterator = any(part.is_single_use for x in arguments.values() for part in leaves(x))
    if not recurs and (has_iterator or (routine.is_library and max_copies is None)):
        return _inline(b, routine, types, mode, arguments)
    try:
        enclosing = enclosing_variables(b, (routine, *arguments.values()))
    except CompileError:  # A closure uses a value that has no slots, such as a context manager.
        if recurs:
            raise
        return _inline(b, routine, types, mode, arguments)
    call = BoundCall(routine, types, mode, arguments, enclosing, watched=watched_classes(b))
    if recurs:
        return call_recursive(b, call)

    inliner, attempt = translation_of(b).inliner, translation_of(b).attempt
    in_loop, group = b.loop_depth > attempt.loop_floor, None
    while inliner.may_call(call.key) and call.key not in attempt.unfinished:
        inputs = call.inputs(b)
        group = inliner.group(b, call.key, inputs, in_loop=in_loop, max_copies=max_copies)
        if not group.is_called:
            break
        if result := call_helper(b, call, inputs, group):
            return result
        inliner.share_less(call.key)
        group = None
    if group is None:
        return _inline_perforce(b, call)
    attempt.inlined.add(group)
    first_item, first_name, first_call = len(b.draft.items), b.mark(), len(attempt.called)
    try:
        return _inline(b, routine, types, mode, arguments)
    finally:
        has_calls = len(attempt.called) > first_call
        group.measure(b.draft.items[first_item:], b.mark() - first_name, has_calls=has_calls)


def _inline_perforce(b: Builder, call: BoundCall) -> Value:
    """Inline a helper that cannot be called, perhaps because it assigns to a local struct's field.

    Once its copies are too many, raise Restart to put such a struct on the heap.
    """
    before, first_name = {x: b.bindings.get(x) for x in call.enclosing}, b.mark()
    result = _inline(b, call.routine, call.types, call.mode, call.arguments)
    changed = {x.frame for x, binding in before.items() if b.bindings.get(x) is not binding}
    sizes = translation_of(b).attempt.forced_copies.setdefault(call.key, [])
    sizes.append(b.mark() - first_name)
    if changed and translation_of(b).inliner.are_too_many(call.key, sizes):
        held = (binding.type_set for binding in before.values() if binding)
        for types in (*map(TypeSet.of, call.arguments.values()), *held):
            for fixed in types.singleton_types():
                if fixed.frame in changed and isinstance(fixed.value, Struct):
                    fixed.value.address()
    return result


def _make_storable(values: Iterable[Value]) -> None:
    """Raise Restart if a closure or an iterator has a type that is only its own."""
    for part in (leaf for value in values for leaf in leaves(value)):
        if isinstance(part, Routine):
            part.value_type().check_lifetime(IN_MEMORY)
        elif isinstance(part, Iterator):
            part.value_type().general()


def _call_for_each(
    b: Builder, routine: Routine, mode: Mode, arguments: dict[str, Value], result: NumberTypes
) -> Value:
    """Call a ufunc's function. The nest around it is no loop of the source, but counts as one."""
    b.loop_depth += 1
    try:
        return _call_routine(b, routine.returning(result), mode, arguments)
    finally:
        b.loop_depth -= 1


def _inline(
    b: Builder, routine: Routine, types: Hashable, mode: Mode, arguments: dict[str, Value]
) -> Value:
    def body(leave: Leave) -> NoReturn:
        def return_(value: Value) -> NoReturn:
            # A closure of the library's can outlive its frame only as the result.
            is_data = all(isinstance(x, Scalar | Array) or x == NONE for x in leaves(value))
            frame.finish(has_closures=not (routine.is_library and is_data))
            leave(value)

        frame = Frame(b, routine, return_, caller)
        run_function(frame, arguments)

    caller, outer_mode, b.mode = b.loc, b.mode, mode
    b.fresh("call")  # It counts towards the limit on size, even if the body does nothing.
    b.inlining.append(types)
    try:
        with b.within((routine.node, len(b.inlining))):
            return exitable_block(b, "return", body)
    finally:
        b.inlining.pop()
        b.mode = outer_mode


def _public_name(routine: Routine, args: tuple[Value, ...]) -> str:
    """Return what the user has called, where a routine of the library's stands for it."""
    return args[0].describe() if routine.name == "__init__" else name_of(routine.function)


def _bind(
    b: Builder, routine: Routine, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> dict[str, Value]:
    """Return the value of each parameter, defaults included."""
    signature = _signature(b, routine)
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        if routine.is_library:  # NumPy's own function may well take these arguments.
            b.refuse(f"{_public_name(routine, args)}(): {error}", SEE_DOCS)
        b.fail(TypeError, f"{routine.name}(): {error}")
    arguments: dict[str, Value] = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is _Kind.VAR_POSITIONAL:
            rest = given.get(name, ())
            is_open = rest and isinstance(rest[0], Rest)
            arguments[name] = OpenTuple(rest[0].items) if is_open else Tuple(rest)
        elif parameter.kind is _Kind.VAR_KEYWORD:
            pairs = given.get(name, {}).items()
            arguments[name] = Keywords(
                tuple(x for key, value in pairs for x in (Static(key), value))
            )
        else:  # A keyword that comes from a hash table may be missing.
            default = partial(_default, b, routine, parameter)
            arguments[name] = or_else(b, given.get(name, UNBOUND), default)
    return arguments


def _signature(b: Builder, routine: Routine) -> inspect.Signature:
    """Return the code's own signature. `inspect` would follow `__wrapped__` and `__signature__`."""
    a, function = routine.node.args, routine.function
    if routine.enclosing:
        optional = set(dict(routine.defaults))
    else:
        positional = [*a.posonlyargs, *a.args][::-1][: len(function.__defaults__ or ())]
        optional = {*(parameter.arg for parameter in positional), *(function.__kwdefaults__ or ())}
    groups = {
        _Kind.POSITIONAL_ONLY: a.posonlyargs,
        _Kind.POSITIONAL_OR_KEYWORD: a.args,
        _Kind.VAR_POSITIONAL: [a.vararg] if a.vararg else [],
        _Kind.KEYWORD_ONLY: a.kwonlyargs,
        _Kind.VAR_KEYWORD: [a.kwarg] if a.kwarg else [],
    }
    return inspect.Signature(
        [
            inspect.Parameter(p.arg, kind, default=None if p.arg in optional else _Kind.empty)
            for kind, group in groups.items()
            for p in group
        ]
    )


def _default(b: Builder, routine: Routine, parameter: inspect.Parameter) -> Value:
    name = parameter.name
    if parameter.default is _Kind.empty:
        b.fail(TypeError, f"{routine.name}(): missing a required argument: '{name}'")
    if routine.enclosing:
        return value_of(b, b.bindings[dict(routine.defaults)[name]])
    reference = Reference(routine.function, Lookup.DEFAULT, name)
    try:
        return constant(current(b, reference)) if routine.is_library else capture(b, reference)
    except CompileError as error:  # The obstacle is in the definition, which may be a library's.
        where = Location(routine.source.file, routine.node.lineno, 0, 0, routine.name, b.loc)
        raise CompileError(error.message, where, error.hint) from None
