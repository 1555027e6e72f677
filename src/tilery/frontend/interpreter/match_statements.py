"""Translates `match` as a chain of `if`s.

A pattern gives None, or a tuple of what it captures, in the order of the names. Tests of types and
of a tuple's length are decided at compile time, so only the cases that may match are translated.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tilery.abi.classes import has_type_flag, match_args_of
from tilery.frontend.core.captures import query
from tilery.frontend.core.control import Leave, Path, branch
from tilery.frontend.core.convert import truth
from tilery.frontend.core.landings import with_landings
from tilery.frontend.core.registry import call
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    NONE,
    Static,
    Tuple,
    Value,
    boolean,
    cases,
    constant,
    python_object,
)
from tilery.frontend.interpreter.expressions import condition, evaluate
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.interpreter.try_statements import Block, unwinding
from tilery.frontend.objects.attributes import get_attribute
from tilery.frontend.objects.enums import operate
from tilery.frontend.objects.raising import Clause, handling
from tilery.ir.build import FALSE, TRUE
from tilery.syntax.names import bound_names

# These are bits of `type.__flags__`. With the last, a lone subpattern is matched with the subject.
_SEQUENCE, _MAPPING, _MATCHES_SELF = 1 << 5, 1 << 6, 1 << 22

# This is a subpattern or a name to capture, and how to get its subject.
Part = tuple[ast.pattern | str, Callable[[], Value]]


def translate_match(frame: Frame, stmt: ast.Match, block: Block) -> None:
    b, subject, live = frame.b, evaluate(frame, stmt.subject), frame.liveness.after[stmt]

    def from_case(position: int) -> None:
        if position == len(stmt.cases):
            frame.keep(live)
            return
        case = stmt.cases[position]

        def accepts(captured: Tuple) -> Value:
            for name, value in zip(_names(case.pattern), captured.items, strict=True):
                frame.write(name, value)
            return boolean(condition(frame, case.guard) if case.guard else TRUE)

        def run(captured: Tuple | None = None) -> None:
            if captured:
                accepts(captured)
            block(frame, case.body)
            frame.keep(live)

        result, further = _match(frame, case.pattern, subject), partial(from_case, position + 1)
        if case.guard:
            holds = _if_matched(frame, result, accepts, lambda: boolean(FALSE))
            branch(b, truth(b, holds), run, further)
        else:
            _if_matched(frame, result, run, further)

    from_case(0)


def _names(pattern: ast.pattern) -> list[str]:
    return sorted(bound_names(pattern))


def _if_matched(
    frame: Frame,
    result: Value,
    then: Callable[[Tuple], Value | None],
    otherwise: Path = lambda: None,
) -> Value:
    for when, case in cases(result):
        if isinstance(case, Tuple):
            return branch(frame.b, when, partial(then, case), otherwise)
    return otherwise() or NONE


def _match(frame: Frame, pattern: ast.pattern, subject: Value) -> Value:
    b = frame.b
    frame.move_to(pattern)
    with b.within(pattern):
        match pattern:
            case ast.MatchValue(node):
                return _only_if(frame, operate(b, operator.eq, subject, evaluate(frame, node)), [])
            case ast.MatchSingleton(value):
                return _only_if(frame, call(b, operator.is_, subject, constant(value)), [])
            case ast.MatchAs(None, name) | ast.MatchStar(name):
                return Tuple((subject,) if name else ())
            case ast.MatchAs(ast.pattern() as inner, str(name)):
                return _all(frame, [(inner, lambda: subject), (name, lambda: subject)])
            case ast.MatchOr(options):
                return _any(frame, options, subject)
            case ast.MatchSequence(items):
                return each(b, partial(_sequence, frame, items), subject)
            case ast.MatchMapping():
                return each(b, partial(_mapping, frame, pattern), subject)
    assert isinstance(pattern, ast.MatchClass)
    with b.within(pattern):
        return each(b, partial(_instance, frame, pattern), evaluate(frame, pattern.cls), subject)


def _all(frame: Frame, parts: Sequence[Part], found: Mapping[str, Value] = {}) -> Value:
    if not parts:
        return Tuple(tuple(found[name] for name in sorted(found)))
    pattern, subject = parts[0]
    if isinstance(pattern, str):
        return _all(frame, parts[1:], {**found, pattern: subject()})

    def rest(captured: Tuple) -> Value:
        more = zip(_names(pattern), captured.items, strict=True)
        return _all(frame, parts[1:], {**found, **dict(more)})

    return _if_matched(frame, _match(frame, pattern, subject()), rest)


def _only_if(frame: Frame, test: Value, parts: Sequence[Part]) -> Value:
    return branch(frame.b, truth(frame.b, test), partial(_all, frame, parts))


def _any(frame: Frame, options: Sequence[ast.pattern], subject: Value) -> Value:
    first = _match(frame, options[0], subject)
    if len(options) == 1:
        return first
    return _if_matched(frame, first, lambda x: x, partial(_any, frame, options[1:], subject))


def _has_flag(frame: Frame, cls: type, flag: int) -> bool:
    return query(frame.b, has_type_flag, cls, flag) == constant(True)


def _sequence(frame: Frame, items: Sequence[ast.pattern], subject: Value) -> Value:
    b, count = frame.b, len(items)
    if not _has_flag(frame, subject.cls, _SEQUENCE):
        return NONE
    star = next((n for n, item in enumerate(items) if isinstance(item, ast.MatchStar)), count)
    length = call(b, len, subject)

    def item_at(n: int) -> Value:
        if not bound_names(items[n]) and isinstance(items[n], ast.MatchStar):
            return NONE
        index = constant(n) if n <= star else call(b, operator.sub, length, constant(count - n))
        if n != star:
            return call(b, operator.getitem, subject, index)
        stop = call(b, operator.sub, length, constant(count - n - 1))
        return call(b, _items_between, subject, index, stop)

    if star == count:
        fits = call(b, operator.eq, length, constant(count))
    else:
        fits = call(b, operator.ge, length, constant(count - 1))
    return _only_if(frame, fits, [(item, partial(item_at, n)) for n, item in enumerate(items)])


def _items_between(sequence: Any, start: int, stop: int) -> list[Any]:
    if isinstance(sequence, (tuple, list)):
        return list(sequence[start:stop])
    return [sequence[k] for k in range(start, stop)]


def _mapping(frame: Frame, pattern: ast.MatchMapping, subject: Value) -> Value:
    b = frame.b
    if not _has_flag(frame, subject.cls, _MAPPING):
        return NONE
    keys = Tuple(tuple(evaluate(frame, key) for key in pattern.keys))
    values = (partial(call, b, operator.getitem, subject, key) for key in keys.items)
    parts: list[Part] = list(zip(pattern.patterns, values, strict=True))
    if pattern.rest:
        parts.append((pattern.rest, partial(call, b, _without, subject, keys)))
    return _only_if(frame, call(b, _has_keys, subject, keys), parts)


def _has_keys(mapping: Any, keys: tuple[Any, ...]) -> bool:
    for key in keys:  # noqa: SIM110
        if key not in mapping:
            return False
    return True


def _without(mapping: Any, keys: tuple[Any, ...]) -> dict[Any, Any]:
    rest = dict(mapping)
    for key in keys:
        del rest[key]
    return rest


def _instance(frame: Frame, pattern: ast.MatchClass, wanted: Value, subject: Value) -> Value:
    b = frame.b
    if not (isinstance(wanted, Static) and isinstance(cls := wanted.value, type)):
        b.fail(TypeError, "called match pattern must be a class")

    def attributes() -> Value:
        count = len(pattern.patterns)
        declared = query(b, match_args_of, cls) if count else Tuple(())
        if declared == NONE and count == 1 and _has_flag(frame, cls, _MATCHES_SELF):
            names: list[str | None] = [None]
        else:
            names = list(python_object(declared) or ())[:count]
        if len(names) < count:
            b.fail(TypeError, f"{cls.__name__}() accepts {len(names)} positional sub-patterns")
        names += pattern.kwd_attrs
        if len(set(names)) < len(names):
            b.fail(TypeError, f"{cls.__name__}() got multiple sub-patterns for an attribute")
        return _if_matched(frame, _attributes(frame, subject, names), subpatterns)

    def subpatterns(values: Tuple) -> Value:
        pairs = zip((*pattern.patterns, *pattern.kwd_patterns), values.items, strict=True)
        return _all(frame, [(inner, partial(lambda x: x, value)) for inner, value in pairs])

    return branch(b, truth(b, call(b, isinstance, subject, wanted)), attributes)


def _attributes(frame: Frame, subject: Value, names: Sequence[str | None]) -> Value:
    """Return the attributes as a tuple, or None if one is missing. No name means the subject."""
    b, entry = frame.b, dict(frame.b.bindings)

    def read(jumps: Sequence[Leave]) -> Value:
        missing = unwinding(frame, entry, frame.namespace.names, jumps[0])
        with handling(b, [Clause((AttributeError,), missing)]):
            return Tuple(tuple(get_attribute(b, subject, x) if x else subject for x in names))

    return with_landings(b, read, [lambda exception: NONE])
