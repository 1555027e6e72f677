"""Runs an undone region in the interpreter, where other threads have built on what it stored.

    for i in range(n):                  for i in range(n):
        `job.count` += f(i)     ->          holders[0].count += f(i)

Such a place cannot be given its old value back. So the loop at first works on a stand-in for the
holder, to which the other threads' values come as they did before. Once the loop has made the last
assignment that the kernel stored, it has caught up, and goes on with the holder itself.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

from tilery.api import numpy_errors
from tilery.api.interpreted import interpreted
from tilery.fallback.links import History
from tilery.fallback.outlining import JOURNAL_NAME, MISSING_NAME, NOTE_NAME, OutlinedRegion, define
from tilery.fallback.places import MISSING, Place
from tilery.fallback.region_summary import RegionSummary
from tilery.options import Options
from tilery.syntax.names import COMPREHENSIONS, bound_names
from tilery.syntax.recompile import with_constants

_HOLDERS, _KEYS = "<holders>", "<keys>"


def resume(
    summary: RegionSummary,
    outlined: OutlinedRegion,
    options: Options,
    arguments: Sequence[Any],
    places: Mapping[str, Place],
    histories: Sequence[History],
) -> Any:
    """Return the region's outcome, as its kernel would. `places` has all the shared ones."""
    local = set(outlined.outputs).difference(outlined.linked)
    found = {name for name, place in places.items() if place.value is not MISSING} - local
    steps = {name: places[name].steps[-1] for name in found.union(outlined.linked)}
    holders, keys = [holder for holder, _, _ in steps.values()], [x for _, _, x in steps.values()]
    accesses: dict[str, ast.expr] = {}
    for number, (name, (_, is_attribute, key)) in enumerate(steps.items()):
        holder = _item(_HOLDERS, number)
        by_key = ast.Subscript(holder, _item(_KEYS, number), ast.Load())
        accesses[name] = ast.Attribute(holder, key, ast.Load()) if is_attribute else by_key
    advances: dict[str, Callable[[int], None]] = {}
    for name, history in zip(outlined.linked, histories, strict=True):
        number = list(steps).index(name)
        if len(history.values) > 1:
            on_arrival = partial(holders.__setitem__, number, holders[number])
            holders[number], advances[name] = _stand_in(history, on_arrival)
    accesses |= {name: _replaced(test, accesses) for name, test in outlined.expressions.items()}

    body = [*outlined.prologue, *_replaced(list(outlined.statements), accesses)]
    constants: dict[str, object] = {}
    if options.error_model == "numpy":
        body = numpy_errors.rewrite_code(body, constants)
    extra = MISSING_NAME, NOTE_NAME, JOURNAL_NAME, _HOLDERS, _KEYS
    function = define(summary, (*outlined.parameters, *extra), body)
    function.__code__ = with_constants(function.__code__, constants)
    noted: dict[str, object] = {}
    counts = itertools.count(1)

    def note(journal: None, index: int, name: str, value: object) -> None:
        noted[name], count = value, next(counts)
        if name in advances:
            advances[name](count)

    try:
        return interpreted(function, options)(*arguments, MISSING, note, None, holders, keys)
    except BaseException as error:
        return error, *(noted.get(x, MISSING) if x in local else MISSING for x in outlined.outputs)


def _item(name: str, index: int) -> ast.expr:
    return ast.Subscript(ast.Name(name, ast.Load()), ast.Constant(index), ast.Load())


def _replaced(node: Any, accesses: Mapping[str, ast.expr]) -> Any:
    """Return a copy of some code, with expressions in place of variables."""
    match node:
        case list():
            return [_replaced(item, accesses) for item in node]
        case ast.Name(name, context) if name in accesses:
            new: Any = ast.copy_location(copy(accesses[name]), node)
            new.ctx = context
            return new
        case ast.FunctionDef() | ast.Lambda():
            own = {x.arg for x in ast.walk(node.args) if isinstance(x, ast.arg)}
            own.update(bound_names(*node.body) if isinstance(node.body, list) else ())
        case _ if isinstance(node, COMPREHENSIONS):
            own = set(bound_names(*(loop.target for loop in node.generators)))
        case ast.AST():
            own = set()
        case _:
            return node
    inside = {name: x for name, x in accesses.items() if name not in own}
    new = copy(node)
    for field, value in ast.iter_fields(node):
        setattr(new, field, _replaced(value, inside))
    return new


def _stand_in(
    history: History, on_arrival: Callable[[], None]
) -> tuple[object, Callable[[int], None]]:
    """Return a holder of one value, under any key, and a function that takes each note's number."""
    value, turn = history.values[0], 0

    def get(self: object, key: object) -> object:
        return value

    def put(self: object, key: object, new: Any) -> None:
        nonlocal value
        value = new

    def advance(count: int) -> None:
        nonlocal value, turn
        if count == history.counts[-1]:
            on_arrival()
        elif count == history.counts[turn]:
            turn += 1
            value = history.values[2 * turn]

    methods = {"__getattribute__": get, "__getitem__": get, "__setattr__": put, "__setitem__": put}
    return type("StandIn", (), methods)(), advance
