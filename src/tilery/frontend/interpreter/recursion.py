"""Recursive functions, which become functions of the IR: one for each set of argument types."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import NoReturn

from tilery.frontend.core.bindings import Variable
from tilery.frontend.core.builder import Builder, Mode
from tilery.frontend.core.captures import capture, captured_slots
from tilery.frontend.core.drafts import finish
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.values import Tuple, Value
from tilery.frontend.core.variables import assigned, value_of
from tilery.frontend.interpreter.frame import Frame, Routine
from tilery.frontend.interpreter.statements import run_function
from tilery.ir.expressions import Var
from tilery.ir.statements import Call, Function, Return
from tilery.ir.types import Type
from tilery.syntax.names import free_names, parameters


def finish_function(
    b: Builder, name: str, params: tuple[Var, ...], results: tuple[Type, ...]
) -> Function:
    for home in b.homes:
        home.allocate(b.start)
    return Function(name, params, results, finish(b.root), frozenset(b.extents), b.start)


def call_recursive(
    b: Builder, routine: Routine, key: Hashable, arguments: dict[str, Value], mode: Mode
) -> Value:
    translation = b.translation
    # An inner function's view of the variables around it travels with its arguments.
    outer = _enclosing_variables(b, (routine, *arguments.values()))
    inputs = Tuple(
        (
            *(arguments[name] for name in parameters(routine.node)),
            *(value_of(b, b.bindings[variable]) for variable in outer),
        )
    )
    if b.inherited_depth is not None:
        TypeSet.of(inputs).check_lasts(b.inherited_depth)
    key = key, outer, mode
    translation.widen((key, "inputs"), TypeSet.of(inputs))
    if key not in translation.function_names:
        translation.function_names[key] = f"{routine.name}.{len(translation.function_names) + 1}"
        _translate(Builder(translation, b.loc, mode), routine, key, outer)

    type_set = translation.type_set((key, "result"))
    results = tuple(b.fresh("result", type_) for type_ in type_set.slots().values())
    args = (*translation.type_set((key, "inputs")).pack_all(inputs), *captured_slots(b))
    b.emit(Call(results, translation.function_names[key], args))
    if not type_set.members:
        b.fail(RecursionError, "maximum recursion depth exceeded")  # no path has returned
    return type_set.unpack_all(b, results, "result")


def _enclosing_variables(b: Builder, values: Iterable[Value]) -> tuple[Variable, ...]:
    """Those that the closures among these values can read, themselves or through other closures."""
    found: set[Variable] = set()
    pending = [fixed for value in values for fixed in TypeSet.of(value).singletons()]
    for routine in pending:
        if isinstance(routine, Routine) and routine.enclosing:
            seen = map(routine.enclosing.find, sorted(free_names(routine.node)))
            for variable in (*seen, *(default for _, default in routine.defaults)):
                if variable and variable in b.bindings and variable not in found:
                    found.add(variable)
                    pending += b.bindings[variable].type_set.singletons()
    return tuple(sorted(found))


def _translate(b: Builder, routine: Routine, key: Hashable, outer: tuple[Variable, ...]) -> None:
    translation, names = b.translation, parameters(routine.node)
    type_set = translation.type_set((key, "inputs"))
    params = tuple(b.fresh("argument", type_, lasting=True) for type_ in type_set.slots().values())
    for reference in list(translation.captures):
        capture(b, reference)
    inputs = type_set.unpack_all(b, params, "argument")
    assert isinstance(inputs, Tuple)
    values = zip(outer, inputs.items[len(names) :], strict=True)
    around = {variable: assigned(b, value) for variable, value in values}
    b.bindings |= around

    def return_(value: Value) -> NoReturn:
        if changed := [v.name for v in outer if b.bindings.get(v) is not around[v]]:
            b.refuse(
                f"a recursive function cannot assign to the nonlocal '{changed[0]}'",
                "Return the new value, or keep it in an array of one element.",
            )
        TypeSet.of(value).check_lasts(inherited)
        translation.widen((key, "result"), TypeSet.of(value))
        b.emit(Return(translation.type_set((key, "result")).pack_all(value)))
        raise Unreachable

    assert isinstance(key, tuple)
    b.inlining.append(key[0])
    # Each call makes its variables anew, as an iteration would.
    inherited = max((value.loop_depth for value in type_set.singletons()), default=0)
    b.inherited_depth, b.loop_depth = inherited, inherited + 1
    with b.within(key), suppress(Unreachable):
        run_function(Frame(b, routine, return_), dict(zip(names, inputs.items, strict=False)))
    results = tuple(translation.type_set((key, "result")).slots().values())
    name, params = translation.function_names[key], (*params, *captured_slots(b))
    function = finish_function(b, name, params, results)
    translation.functions.append(function)
