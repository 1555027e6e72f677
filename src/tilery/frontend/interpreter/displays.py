"""Translates the displays of dicts and sets: `{key: value, **more}` and `{key, *more}`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from types import CodeType
from typing import Any

from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Tuple, Value, constant, is_constant, python_object
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.library.tables import dicts
from tilery.frontend.library.tables.record_dicts import RecordValue
from tilery.frontend.library.tables.set_layouts import set_like
from tilery.frontend.library.tables.sets import Set
from tilery.syntax.source import FunctionNode

Evaluate = Callable[[Frame, ast.expr], Value]
_FEWEST_FOLDED = 3  # CPython makes a frozen set of so many literals when it compiles them.


def dict_display(frame: Frame, node: ast.Dict, evaluate: Evaluate) -> Value:
    b, table = frame.b, None
    pairs: list[tuple[Value, Value]] = []
    for key, item in zip(node.keys, node.values, strict=True):
        if key:
            pairs.append((evaluate(frame, key), evaluate(frame, item)))
            continue
        more = evaluate(frame, item)
        if isinstance(more, RecordValue):
            pairs += dicts.pairs_of(b, more)
            continue
        with b.within((item, "unpacked")):
            table = table or call(b, dicts.Dict)
            dicts.add_items(b, table, pairs)
            call(b, dicts.unpack_into, table, more)
        pairs = []
    with b.within(node):
        if table is None and (own := b.rules.dict_display(b, pairs)):
            return own
        if not (node.keys or frame.is_library or _stores_by_name(frame.routine.node)):
            return call(b, dicts.Dict)  # As a record it would only cost another attempt.
        if table is None:
            return dicts.new_dict(b, pairs)
        dicts.add_items(b, table, pairs)
    return table


@lru_cache(maxsize=256)
def _stores_by_name(function: FunctionNode) -> bool:
    """Return whether a function may give an empty dict constant keys, and so make it a record."""

    def does(node: ast.AST) -> bool:
        match node:
            case ast.Subscript(_, ast.Constant(str()), ast.Store()):
                return True
            case ast.Attribute(_, "update") | ast.keyword(None):
                return True
        return False

    return any(map(does, ast.walk(function)))


def set_display(frame: Frame, node: ast.Set, evaluate: Evaluate) -> Value:
    b = frame.b
    result: Value | None = None
    for is_starred, group in groupby(node.elts, lambda item: isinstance(item, ast.Starred)):
        nodes = list(group)
        items = [] if is_starred else [evaluate(frame, item) for item in nodes]
        with b.within((nodes[0], "added")):
            if len(items) == len(node.elts) and (folded := _folded(frame, node, items)):
                return folded
            result = result or call(b, Set)
            if items:
                call(b, Set.update, result, dicts.rolled(b, items))
        for starred in (item for item in nodes if isinstance(item, ast.Starred)):
            more = evaluate(frame, starred.value)
            with b.within(starred):
                call(b, Set.update, result, more)
    assert result
    return result


def _folded(frame: Frame, node: ast.Set, items: Sequence[Value]) -> Value | None:
    """Return a set of literal numbers, whose order follows from a constant in the function's code.

    A loop runs over that constant itself, and any other display copies it.
    """
    if not all(map(is_constant, items)) or any(isinstance(x, ast.Name) for x in ast.walk(node)):
        return None
    keys = [python_object(item) for item in items]
    if not all(map(_is_numeric, keys)):
        return None
    wanted = set(map(repr, set(keys)))
    frozen = (x for x in _constants(frame.routine.function.__code__) if type(x) is frozenset)
    found = next((x for x in frozen if set(map(repr, x)) == wanted), None)
    if found and any(getattr(x, "iter", None) is node for x in ast.walk(frame.routine.node)):
        return Tuple(tuple(map(constant, found)))
    return set_like(frame.b, set(found)) if found and len(keys) >= _FEWEST_FOLDED else None


def _is_numeric(key: object) -> bool:
    return (
        all(map(_is_numeric, key))
        if isinstance(key, tuple)
        else isinstance(key, int | float | complex)
    )


def _constants(code: CodeType) -> Iterator[Any]:
    for value in code.co_consts:
        yield from _constants(value) if isinstance(value, CodeType) else (value,)
